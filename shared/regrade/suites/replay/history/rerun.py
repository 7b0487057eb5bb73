"""History made of an earlier run's failures and errors."""

from collections.abc import Collection, Iterator

from regrade.engine.ports import Store
from regrade.errors import UsageError
from regrade.inputs import jsontext
from regrade.suites.replay import wire
from regrade.suites.replay.history.model import Group, Params
from regrade.suites.replay.judge import Expected
from regrade.suites.replay.settings import ReplaySettings


class RerunHistory:
    def __init__(self, settings: ReplaySettings, excluded: Collection[str], store: Store) -> None:
        self._settings = settings
        self._excluded = excluded
        self._store = store
        self.areas: dict[str, str] = {}

    def groups(self) -> Iterator[Group]:
        run = self._store.run(self._settings.rerun or "")
        if run is None or run.suite != "replay":
            raise UsageError(f"rerun: there is no replay run {self._settings.rerun!r}")
        for commit in self._store.commits(run.id):
            for result in commit.results:
                outcomes = [
                    outcome
                    for outcome in result.outcomes
                    if outcome.status in ("failed", "errored")
                    and outcome.id.lower() not in self._excluded
                ]
                if not outcomes:
                    continue
                if result.request is None or any(each.expected is None for each in outcomes):
                    raise UsageError(f"rerun: run {run.id} did not keep enough to be replayed")
                response, answer, sent = wire.parts(jsontext.parse_exact(result.request))
                params = Params.of({**sent, **self._settings.eval_function_params})
                texts = jsontext.exact(response), jsontext.exact(answer)
                for outcome in outcomes:
                    grade, feedback, error, _ = Expected(*outcome.expected)
                    yield Group(
                        [outcome.id], outcome.source, params, *texts, grade, feedback, error
                    )
