"""How a run is carried out, whatever its suite."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from regrade.app import orders, report_dir
from regrade.app.project import Project, find_project
from regrade.app.watching import Watcher
from regrade.app.workspace import Workspace
from regrade.engine.suite import Sampler
from regrade.errors import UsageError
from regrade.inputs.paths import absolute


@dataclass
class Options:
    cloud: str | None = None
    """The URL of a deployment's start function."""
    use_ceiling: bool | None = None
    report_dir: str | Path | None = None
    """Also copy the reports here."""
    run_id: str | None = None
    allow_new_endpoint: bool = False
    retry_errors: bool = False
    """For `resume`: ask again what errored, in a new run that keeps the other results."""
    home: str | Path | None = None
    """In place of `REGRADE_HOME`."""
    stay_local: bool = False
    """Read no `.env`, and use no Firestore."""
    only_flags: bool = False
    """Take no endpoint, header or setting from a variable or from regrade.toml."""
    sample: Sampler | None = None
    """A ready sample, such as `draw` gives, in place of the suite's own."""
    watcher: Watcher = field(default_factory=Watcher)

    @classmethod
    def take_from(cls, keywords: dict[str, Any]) -> "Options":
        """Remove these options from a caller's keywords."""
        given = {each.name: keywords.pop(each.name, None) for each in fields(cls)}
        return cls(**{name: value for name, value in given.items() if value is not None})

    @property
    def report_folder(self) -> Path | None:
        return absolute(self.report_dir) if self.report_dir else None

    @property
    def variables(self) -> Mapping[str, str]:
        return {} if self.only_flags else os.environ

    def project(self, may_leave_machine: bool = True) -> Project:
        """A suite that stays on the machine runs in folders that others wrote, so it reads none."""
        return find_project() if may_leave_machine and not self.only_flags else Project()

    def complete_from(self, project: Project, suite: str) -> None:
        """Take from regrade.toml the options that were not given."""
        table = project.table(suite)
        for name, kind in (("cloud", str), ("use_ceiling", bool), ("report_dir", str)):
            if name in table and getattr(self, name) is None:
                if not isinstance(table[name], kind):
                    raise UsageError(f"regrade.toml: {name}: expected a {kind.__name__}")
                setattr(
                    self, name, project.path(table[name]) if name == "report_dir" else table[name]
                )

    def begin(self) -> None:
        """Clear earlier reports before anything can fail, and refuse an empty option."""
        if self.report_folder:
            report_dir.clear(self.report_folder)
        for name in ("cloud", "report_dir", "run_id", "home"):
            orders.refuse_empty(name, getattr(self, name))

    def workspace(self, may_leave_machine: bool = True) -> Workspace:
        home = absolute(self.home) if self.home else None
        return Workspace(home, self.stay_local or not may_leave_machine)
