import csv
from pathlib import Path

from tests.graders.conftest import history, repo, run

__all__ = ["history", "repo", "run"]


def accepting(*responses):
    """A grader that takes these responses for right, besides the answer."""
    lines = "".join(f"    {each!r},\n" for each in responses)
    code = "def grade(response, answer, params):\n    return response in [answer, *ALSO]\n"
    return {"grader.py": f"ALSO = [\n{lines}]\n{code}"}


def blamed_on(done):
    """The commit of each changed mark, as marks.csv has it."""
    with Path(done.page).with_name("marks.csv").open() as stream:
        return {row["response"]: row["commit"] for row in csv.DictReader(stream)}
