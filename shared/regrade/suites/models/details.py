"""One outcome, as a person reads it."""

from regrade.engine.model import Outcome, Result
from regrade.engine.view import Detail
from regrade.inputs.jsontext import as_text
from regrade.suites.models.settings import ModelSettings
from regrade.suites.models.stored import StoredItem, SutRequest, Transcript


def describe(settings: ModelSettings, result: Result, outcome: Outcome) -> Detail:
    request: SutRequest | None = result.request
    expected: StoredItem | None = outcome.expected
    assert request and expected
    transcript: Transcript = result.reply or Transcript([])
    replies = ["\n---\n".join(c.text for c in each.completions) for each in transcript.responses]
    contexts = ["" if box.value is None else as_text(box.value) for box in expected.contexts]
    fields = {
        "Prompt": _numbered([prompt.as_text() for prompt in request.prompts]),
        "Reply": _numbered(replies),
    }
    if not settings.pytest_name:
        fields["Context" if settings.test else "Answer"] = _numbered(contexts)
    if expected.context:
        fields["Item's context"] = as_text(expected.context.value)
    if annotated := transcript.annotated.get(outcome.id):
        fields["Annotations"] = "\n".join(
            f"{name}: {as_text(box.value)}"
            for completions in annotated.annotations
            for boxes in completions
            for name, box in boxes.items()
        )
    options = [prompt.options.items() for prompt in request.prompts]
    fields["Parameters"] = _numbered(
        [", ".join(f"{k} {as_text(v)}" for k, v in o) for o in options]
    )
    differs = settings.dataset and settings.judge == "exact" and outcome.status == "failed"
    return Detail(fields, diff=(contexts[0], replies[0]) if differs else None)


def _numbered(texts: list[str]) -> str:
    if len(texts) == 1 or not any(texts):
        return "".join(texts)
    return "\n".join(f"{number}. {text}" for number, text in enumerate(texts, 1))
