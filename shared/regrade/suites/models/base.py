"""The classes that authors of tests, SUTs and annotators extend."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from regrade.suites.models.aggregations import mean_of_measurement
from regrade.suites.models.items import (
    AnsweredItem,
    Completion,
    MeasuredTestItem,
    Prompt,
    PromptWithContext,
    Response,
    TestItem,
)

if TYPE_CHECKING:
    from regrade.suites.models.data import DependencyHelper, ExternalData

AcceptsTextPrompt = "AcceptsTextPrompt"
AcceptsChatPrompt = "AcceptsChatPrompt"
ProducesPerTokenLogProbabilities = "ProducesPerTokenLogProbabilities"

Answer = str | Sequence[str] | Response


class SUT(ABC):
    """A system under test, written in Python."""

    capabilities: Collection[str] = (AcceptsTextPrompt,)

    @abstractmethod
    def complete(self, prompt: Prompt) -> Answer | Awaitable[Answer]:
        """May be `async`. If it is not, several threads call it at once."""


class Annotator(ABC):
    """Expensive analysis of one completion."""

    @abstractmethod
    def annotate(self, prompt: PromptWithContext, completion: Completion) -> Any:
        """JSON-like data, a Pydantic model or a dataclass. May be `async`."""


class ModelAnnotator(ABC):
    """An annotator that asks a SUT, with the run's retries, cache and token count."""

    sut: str

    @abstractmethod
    def question(self, prompt: PromptWithContext, completion: Completion) -> Prompt: ...

    @abstractmethod
    def annotation(self, reply: Completion) -> Any:
        """Raise an exception for a reply that cannot be understood."""


class PromptResponseTest(ABC):
    """Makes items, measures each item's responses, and aggregates the measurements."""

    requires_sut_capabilities: Collection[str] = ()
    takes_uid = False
    """Whether the test is made with its key as the first argument, as ModelGauge makes one."""

    def __init__(self, uid: str = "") -> None:
        self.uid = uid

    def get_dependencies(self) -> Mapping[str, "ExternalData"]:
        return {}

    def get_annotators(self) -> Mapping[str, Annotator | ModelAnnotator | str]:
        """Each annotator, or its registered key, under the name that `get_annotation` takes."""
        return {}

    @abstractmethod
    def make_test_items(self, dependency_helper: "DependencyHelper") -> Iterable[TestItem]: ...

    @abstractmethod
    def measure_quality(self, item: AnsweredItem) -> Mapping[str, float]: ...

    def passed(self, measurements: Mapping[str, float]) -> bool:
        """Whether an item passes. With no rule at all, a test is measured but gets no verdict."""
        raise NotImplementedError

    def aggregate_measurements(self, items: Sequence[MeasuredTestItem]) -> Any:
        """The test's result for one SUT. The default is the mean of each measurement."""
        names = dict.fromkeys(name for item in items for name in item.measurements)
        return {name: mean_of_measurement(name, items) for name in names}
