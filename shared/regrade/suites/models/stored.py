"""Requests, expectations and replies as the engine stores them."""

from pkgutil import resolve_name
from typing import Any

import msgspec
from msgspec import Struct

from regrade.suites.models.items import Prompt, PromptWithContext, Response, SourceId, TestItem

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder().decode
_PLAIN = (str, int, bool, type(None))


class StoredValue(Struct, omit_defaults=True):
    """A context or an annotation. Its class is named beside the data, so data cannot name one."""

    value: Any = None
    kind: str = ""

    @classmethod
    def of(cls, value: Any) -> "StoredValue":
        """Raise `ValueError` unless the value comes back from storage equal to what it was."""
        if type(value) in _PLAIN:
            return cls(value)
        kind = type(value)
        name = f"{kind.__module__}:{kind.__qualname__}"
        try:
            if hasattr(value, "model_dump_json"):
                stored = cls(_decode(value.model_dump_json(round_trip=True, by_alias=True)), name)
            else:
                typed = hasattr(value, "__dataclass_fields__") or isinstance(value, Struct)
                stored = cls(_decode(_encode(value)), name if typed else "")
            if stored.open() == value:
                return stored
        except (TypeError, ValueError, AttributeError, ImportError):
            pass
        raise ValueError(
            f"{value!r:.80} would not survive being stored; use text, numbers, lists and dicts"
            " with text keys, or a Pydantic model or dataclass declared at the top of a module"
        )

    def open(self) -> Any:
        if not self.kind:
            return self.value
        kind = resolve_name(self.kind)
        if hasattr(kind, "model_validate_json"):
            return kind.model_validate_json(_encode(self.value))
        return msgspec.convert(self.value, kind)


class SutRequest(Struct, omit_defaults=True):
    sut: str
    prompts: list[Prompt]
    draw: str = ""
    """Tells apart requests that are alike but must each be sent: repeats, and those that sample."""


class StoredItem(Struct, omit_defaults=True):
    item: str
    contexts: list[StoredValue]
    """One for each prompt."""
    context: StoredValue | None = None
    source_ids: list[SourceId] = []
    """One for each prompt, if any has one."""

    def test_item(self, request: SutRequest) -> TestItem:
        """The item as its test made it."""
        pairs = zip(request.prompts, self.contexts, strict=True)
        prompts = [PromptWithContext(prompt, stored.open()) for prompt, stored in pairs]
        for prompt, source_id in zip(prompts, self.source_ids, strict=False):
            prompt.source_id = source_id
        return TestItem(prompts, self.context and self.context.open(), self.item)


class Annotated(Struct, omit_defaults=True):
    annotations: list[list[dict[str, StoredValue]]] = []
    """By prompt, then by completion, then by name."""
    error: str = ""


class Transcript(Struct, omit_defaults=True):
    responses: list[Response]
    annotated: dict[str, Annotated] = {}
    """By record id, because an annotator sees the record's context."""
    annotator_responses: list[Response] = []
