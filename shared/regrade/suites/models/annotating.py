"""Runs a test's annotators on each completion."""

from collections.abc import Mapping
from typing import Any

from regrade.engine.model import Record
from regrade.errors import TargetError
from regrade.host import python
from regrade.suites.models.asker import Asker
from regrade.suites.models.base import Annotator, ModelAnnotator
from regrade.suites.models.items import Completion, PromptWithContext
from regrade.suites.models.jobs import with_options
from regrade.suites.models.stored import Annotated, StoredItem, StoredValue, SutRequest, Transcript


class Annotators:
    def __init__(
        self, by_name: Mapping[str, Annotator | ModelAnnotator], asker: Asker, seconds: float
    ) -> None:
        self._by_name = by_name
        self._asker = asker
        self._seconds = seconds

    async def annotate(
        self, request: SutRequest, record: Record[StoredItem], transcript: Transcript
    ) -> None:
        """Add a record's annotations to the transcript. A fault is noted there, and not raised."""
        if not self._by_name:
            return
        responses = transcript.responses
        annotated = Annotated([[{} for _ in response.completions] for response in responses])
        for name, annotator in self._by_name.items():
            try:
                for row, prompt in enumerate(record.expected.test_item(request).prompts):
                    for column, completion in enumerate(responses[row].completions):
                        draw = f"{record.id}/{row}/{column}"
                        value = await self._one(annotator, prompt, completion, draw, transcript)
                        annotated.annotations[row][column][name] = StoredValue.of(value)
            except (Exception, SystemExit) as error:
                annotated = Annotated(error=f"{name}: {_explain(error)}")
                break
        transcript.annotated[record.id] = annotated

    async def _one(
        self,
        annotator: Annotator | ModelAnnotator,
        prompt: PromptWithContext,
        completion: Completion,
        draw: str,
        transcript: Transcript,
    ) -> Any:
        if not isinstance(annotator, ModelAnnotator):
            return await python.call(annotator.annotate, prompt, completion, seconds=self._seconds)
        question = with_options(annotator.question(prompt, completion), {})
        response, _ = await self._asker.ask(annotator.sut, question, draw)
        transcript.annotator_responses.append(response)
        try:
            return annotator.annotation(response.completions[0])
        except Exception:
            self._asker.forget(annotator.sut, question, draw)
            raise


def _explain(error: BaseException) -> str:
    if isinstance(error, TargetError):
        return f"{error} {error.details.get('response_text', '')}".strip()
    return python.explain(error)
