from collections.abc import Iterator
from pathlib import Path

from regrade.models import (
    DependencyHelper,
    LocalData,
    Prompt,
    PromptWithContext,
    TarPacker,
    TestItem,
)
from regrade.suites.models.examples.simple import SimpleQuestions


class PackedQuestions(SimpleQuestions):
    """Questions and answers from two files in a tar archive."""

    source = LocalData(Path(__file__).with_name("questions.tar.gz"), unpacker=TarPacker())

    def make_test_items(self, dependency_helper: DependencyHelper) -> Iterator[TestItem]:
        folder = dependency_helper.get_local_path("questions")
        questions, answers = (
            (folder / name).read_text("utf-8-sig").strip().splitlines()
            for name in ("questions.txt", "answers.txt")
        )
        for question, answer in zip(questions, answers, strict=True):
            yield TestItem([PromptWithContext(Prompt(question.strip()), answer.strip())])
