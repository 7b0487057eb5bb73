"""How a caller follows a run."""

from regrade.engine.model import Tally


class Watcher:
    """Override what you want to be told. Raising `KeyboardInterrupt` stops the run."""

    def progress(self, run_id: str, sampled: int, tally: Tally) -> None:
        """Called as work begins and ends, and now and then between."""

    def found(self, line: str) -> None:
        """Called with a few words on each failure of a local run, as it is found."""
