"""The folder to which a run's reports are copied."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from regrade.errors import StorageError, UsageError
from regrade.host.files import keep_out_of_git, private_folder, storage_errors, write_whole
from regrade.reports import REPORTS


def clear(folder: Path) -> None:
    """Remove an earlier run's copies, which must not stand for a run that ends without any."""
    try:
        private_folder(folder)
        with storage_errors(folder):
            for name in REPORTS:
                (folder / name).unlink(missing_ok=True)
    except StorageError as error:
        raise UsageError(f"report_dir: cannot use {folder} as a folder: {error}") from None


def prepare(folder: Path, own_names: Iterable[str], inputs: Iterable[Path]) -> None:
    """Make way for a suite's own reports too, unless one would replace what the run reads."""
    paths = [folder / name for name in own_names]
    read = {path.resolve() for path in inputs}
    for path in paths:
        if path.resolve() in read:
            raise UsageError(f"report_dir: the report {path} would replace the run's own input")
    with storage_errors(folder):
        for path in paths:
            path.unlink(missing_ok=True)
    keep_out_of_git(folder, [*REPORTS, *own_names])


def copy(source: Path, destination: Path) -> None:
    """Copy a report, or a folder of them, for the user's eyes only."""
    if source.is_dir():
        for each in source.iterdir():
            copy(each, destination / each.name)
        return
    with write_whole(destination) as stream, source.open("rb") as content:
        shutil.copyfileobj(content, stream)
