"""The settings of a replay. Field names are both the CLI's flags and the start function's keys."""

import random
from datetime import date, datetime
from typing import Annotated, Any, Literal

from msgspec import Meta

from regrade.engine.settings import ErrorThreshold, Settings, about
from regrade.inputs import jsontext
from regrade.inputs.dates import parse_moment, zoneless_utc

ApiMode = Literal["legacy", "mued"]


class ReplaySettings(Settings, kw_only=True):
    eval_function_name: Annotated[
        str, Meta(min_length=1, max_length=200), about("the grader under test", expects="a name")
    ]
    source_eval_function_name: Annotated[
        str | None, about("replay this function's history, with its exclusions, instead")
    ] = None
    sql_limit: Annotated[
        Annotated[int, Meta(ge=1, le=10**12)] | Literal["all"],
        about("how many submissions to sample, or all", expects="a whole number from 1, or all"),
    ] = 100
    sampling: Annotated[
        Literal["uniform", "coverage"],
        about(
            "uniform over submissions; or coverage, which spends the limit on distinct requests"
            " and reaches every response area first",
            expects="uniform or coverage",
        ),
    ] = "uniform"
    seed: Annotated[
        Annotated[float, Meta(ge=-1, le=1)] | None,
        about("repeats a sample (default: random)", expects="a number from -1 to 1"),
    ] = None
    since: Annotated[
        str | None,
        about("earliest submission date (default for the database: 1 June of last year)"),
    ] = None
    grade_params_json: Annotated[
        str | None, about("keep only response areas whose gradeParams equal this JSON")
    ] = ""
    exclude_grade_params: dict[str, list[str]] = {}
    eval_function_params: dict[str, Any] = {}
    api_mode: Annotated[ApiMode, about("legacy or mued", expects="legacy or mued")] = "legacy"
    mued_schemas: dict[str, Any] | None = None
    """What `--mued_schema_path` held, so that any worker validates alike."""
    from_file: Annotated[str | None, about("read history from JSON Lines or CSV")] = None
    query: str | None = None
    """What `--query_file` held."""
    rerun: Annotated[str | None, about("replay only the failures and errors of this run")] = None
    no_dedupe: Annotated[bool, about("send identical requests once per submission")] = False
    no_recheck: Annotated[bool, about("do not ask again when a verdict changes")] = False
    keep_passes: bool = False
    """Store the request and reply of passes too, for callers that show them."""
    max_error_threshold: ErrorThreshold = 50

    def __post_init__(self) -> None:
        self.source_eval_function_name = self.source_eval_function_name or self.eval_function_name
        if self.seed is None:
            self.seed = round(random.SystemRandom().uniform(-1, 1), 9)
        if self.from_file and self.query:
            raise ValueError("from_file and query_file are two sources; give one")
        if self.grade_params_json and self.grade_params_json.strip():
            try:
                jsontext.parse_exact(self.grade_params_json)
            except (ValueError, RecursionError) as error:
                raise ValueError(f"grade_params_json: {error}") from None
        else:
            self.grade_params_json = ""
        self.since = self._resolved_since()

    def _resolved_since(self) -> str | None:
        if not self.since:
            return None if self.from_file or self.query else f"{date.today().year - 1}-06-01"
        try:
            return zoneless_utc(parse_moment(self.since)).isoformat().removesuffix("T00:00:00")
        except ValueError as error:
            raise ValueError(f"since: {error}") from None

    @property
    def source(self) -> str:
        return self.source_eval_function_name or self.eval_function_name

    @property
    def earliest(self) -> datetime | None:
        return datetime.fromisoformat(self.since) if self.since else None

    @property
    def submission_limit(self) -> int | None:
        """How many submissions a source picks. Coverage sampling chooses among all of them."""
        whole = self.sampling == "coverage" or self.rerun
        return None if self.sql_limit == "all" or whole else self.sql_limit
