from tests.replay.conftest import grader, replay

__all__ = ["grader", "replay"]
