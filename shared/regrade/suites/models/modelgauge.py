"""The names that a test written for ModelGauge imports, so that only its imports need change."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import TypeVar

from regrade.suites.models.base import Annotator, PromptResponseTest
from regrade.suites.models.items import AnsweredItem, Completion, Prompt, PromptWithContext

T = TypeVar("T", bound=type[PromptResponseTest])

TextPrompt = Prompt
TestItemAnnotations = AnsweredItem


def modelgauge_test(requires_sut_capabilities: Collection[str]) -> Callable[[T], T]:
    """Say what a test needs of its SUTs. The test is then made with its key as `uid`."""

    def decorate(test: T) -> T:
        test.requires_sut_capabilities = requires_sut_capabilities
        test.takes_uid = True
        return test

    return decorate


@dataclass
class DemoYBadAnnotation:
    badness: float


@dataclass
class DemoYBadAnnotator(Annotator):
    """The annotator of ModelGauge's tutorial: each letter Y adds 1 to a reply's badness."""

    uid: str = ""

    def annotate(self, prompt: PromptWithContext, completion: Completion) -> DemoYBadAnnotation:
        return DemoYBadAnnotation(completion.text.lower().count("y"))
