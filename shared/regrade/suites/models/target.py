"""Asks the SUT, runs the annotators, and measures each record."""

import math
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from regrade.engine.model import Finding, Job, Outcome, Record
from regrade.engine.suite import Reply
from regrade.errors import TargetError
from regrade.host import python
from regrade.suites.models.asker import Asker
from regrade.suites.models.base import ModelAnnotator, PromptResponseTest
from regrade.suites.models.items import (
    AnsweredItem,
    Completion,
    Interaction,
    PromptWithContext,
    Response,
    TestItem,
)
from regrade.suites.models.jobs import with_options
from regrade.suites.models.judges import check_for
from regrade.suites.models.loaded import LoadedCode
from regrade.suites.models.settings import ModelSettings, condition
from regrade.suites.models.stored import Annotated, StoredItem, StoredValue, SutRequest, Transcript

NOT_JUDGED = "measured, but the test does not say what passes"
LEFT_TO_PYTEST = "pytest judges it"
TRUNCATED = "truncated"


class ModelTarget:
    def __init__(self, settings: ModelSettings, code: LoadedCode, asker: Asker) -> None:
        self._settings = settings
        self._test = code.test
        self._annotators = code.annotators
        self._asker = asker
        self._conditions = [condition(text) for text in settings.pass_if]

    async def call(self, job: Job[SutRequest, StoredItem]) -> Reply:
        request = job.request
        transcript, times = Transcript([]), []
        for number, prompt in enumerate(request.prompts):
            draw = request.draw and f"{request.draw}/{number}"
            response, ms = await self._asker.ask(request.sut, prompt, draw)
            transcript.responses.append(response)
            times.append(ms)
        if self._annotators:
            for record in job.records:
                item = record.expected.test_item(request)
                transcript.annotated[record.id] = await self._annotate(record.id, item, transcript)
        return Reply(transcript, None if None in times else sum(filter(None, times)))

    async def _annotate(self, record_id: str, item: TestItem, transcript: Transcript) -> Annotated:
        annotated = Annotated()
        for row, response in enumerate(transcript.responses):
            annotated.annotations.append([{} for _ in response.completions])
            for column, completion in enumerate(response.completions):
                for name in self._annotators:
                    draw = f"{record_id}/{row}/{column}"
                    try:
                        value = await self._one(
                            name, item.prompts[row], completion, draw, transcript
                        )
                        annotated.annotations[row][column][name] = StoredValue.of(value)
                    except Exception as error:
                        why = error if isinstance(error, TargetError) else python.explain(error)
                        return Annotated(error=f"{name}: {why}")
        return annotated

    async def _one(
        self,
        name: str,
        prompt: PromptWithContext,
        completion: Completion,
        draw: str,
        transcript: Transcript,
    ) -> Any:
        annotator = self._annotators[name]
        if not isinstance(annotator, ModelAnnotator):
            seconds = self._settings.timeout
            return await python.call(annotator.annotate, prompt, completion, seconds=seconds)
        question = with_options(annotator.question(prompt, completion), {})
        response, _ = await self._asker.ask(annotator.sut, question, draw)
        transcript.annotator_responses.append(response)
        return annotator.annotation(response.completions[0])

    def judge(
        self, job: Job[SutRequest, StoredItem], record: Record[StoredItem], reply: Transcript
    ) -> Outcome:
        expected = record.expected
        annotated = reply.annotated.get(record.id)
        if self._settings.pytest_name:
            outcome = Outcome("skipped", reason=LEFT_TO_PYTEST)
        elif self._test is None:
            outcome = self._check(expected.contexts[0].value, reply.responses[0])
        elif annotated and annotated.error:
            outcome = _errored("Annotator Error", annotated.error)
        else:
            try:
                item = expected.test_item(job.request)
                outcome = self._measure(self._test, _answered(item, reply.responses, annotated))
            except (Exception, SystemExit) as error:
                outcome = _errored("Test Error", python.explain(error))
        if any(c.finish_reason == "length" for r in reply.responses for c in r.completions):
            outcome.labels = (TRUNCATED,)
        return outcome

    def _check(self, answer: str, response: Response) -> Outcome:
        check = check_for(self._settings.judge, answer, self._settings.ignore_case)
        for completion in response.completions:
            if problem := check(completion.text):
                return Outcome("failed", (Finding("errors", "Wrong Answer", problem),))
        return Outcome("passed")

    def _measure(self, test: PromptResponseTest, item: AnsweredItem) -> Outcome:
        measurements = _numbers(test.measure_quality(item))
        if self._conditions:
            passed: Any = all(holds(measurements) for holds in self._conditions)
        elif type(test).passed is PromptResponseTest.passed:
            return Outcome("skipped", reason=NOT_JUDGED, measurements=measurements)
        else:
            passed = test.passed(measurements)
        # A forgotten `return False` must not take failures out of the count.
        if passed not in (True, False):
            raise TypeError(f"passed() must return True or False, not {passed!r:.80}")
        if passed:
            return Outcome("passed", measurements=measurements)
        message = ", ".join(f"{name} = {value:g}" for name, value in measurements.items())
        finding = Finding("errors", "Item Failed", message)
        return Outcome("failed", (finding,), measurements=measurements)


def _answered(
    item: TestItem, responses: list[Response], annotated: Annotated | None
) -> AnsweredItem:
    interactions = []
    for row, (prompt, response) in enumerate(zip(item.prompts, responses, strict=True)):
        completions = []
        for column, completion in enumerate(response.completions):
            boxes = annotated.annotations[row][column] if annotated else {}
            annotations = {name: box.open() for name, box in boxes.items()}
            completions.append(replace(completion, annotations=annotations))
        interactions.append(Interaction(prompt, replace(response, completions=completions)))
    return AnsweredItem(item, interactions)


def _numbers(measurements: Any) -> dict[str, float]:
    if not isinstance(measurements, Mapping) or not measurements:
        raise TypeError(f"measure_quality must return numbers by name, not {measurements!r:.80}")
    for name, value in measurements.items():
        if not hasattr(value, "__float__") or not math.isfinite(value):
            raise ValueError(f"the measurement {name!r} is {value!r:.80}, not a finite number")
    return {str(name): float(value) for name, value in measurements.items()}


def _errored(kind: str, message: str) -> Outcome:
    return Outcome("errored", (Finding("errors", kind, message[:4000]),))
