from tests.analysis.replaying import replay  # noqa: F401
