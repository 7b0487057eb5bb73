"""The test that needs no code: a table of prompts and answers, and a judge."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from regrade.errors import UsageError
from regrade.inputs import jsontext
from regrade.inputs.jsontext import exact_text
from regrade.inputs.tables import Row, read_rows
from regrade.suites.models.items import Prompt, PromptWithContext, TestItem
from regrade.suites.models.judges import check_for
from regrade.suites.models.settings import ModelSettings

# Firestore holds 1 MiB in a document, and the rows travel in the run's.
MAX_CLOUD_BYTES = 500_000


def items(settings: ModelSettings) -> Iterator[TestItem]:
    """Each prompt's context is its answer."""
    for where, values in _rows(settings):
        prompt = _prompt(settings, where, values[settings.prompt_field])
        answer = settings.same_answer or values[settings.answer_field]
        try:
            if isinstance(answer, list | dict) and settings.judge != "json-schema":
                raise ValueError("it is not text or a number")
            answer = exact_text(answer)
            check_for(settings.judge, answer, settings.ignore_case)
        except ValueError as error:
            place = "same_answer" if settings.same_answer else f"{where}, {settings.answer_field}"
            raise UsageError(
                f"{place}: the {settings.judge} judge cannot use it: {error}"
            ) from None
        item_id = exact_text(values[settings.id_field]).strip() if settings.id_field else None
        if item_id == "":
            raise UsageError(f"{where}, {settings.id_field}: it is empty")
        yield TestItem([PromptWithContext(prompt, answer)], id=item_id)


def portable_rows(settings: ModelSettings) -> list[dict[str, Any]]:
    """Only the columns in use, for a run that cannot read the file."""
    rows, size = [], 0
    for _, values in _rows(settings):
        row = {name: _plain(values[name]) for name in _columns(settings)}
        rows.append(row)
        size += len(msgspec.json.encode(row))
        if size > MAX_CLOUD_BYTES:
            raise UsageError(
                f"dataset: a cloud run takes up to {MAX_CLOUD_BYTES:,} bytes of rows, and only"
                f" the first {len(rows) - 1:,} fit; split the file, or run it here"
            )
    return rows


def _columns(settings: ModelSettings) -> list[str]:
    answer_field = None if settings.same_answer else settings.answer_field
    return [name for name in (settings.prompt_field, answer_field, settings.id_field) if name]


def _rows(settings: ModelSettings) -> Iterable[Row]:
    columns = _columns(settings)
    if settings.rows is None:
        yield from read_rows(Path(settings.dataset or ""), columns, parse_line=_parse)
    for number, values in enumerate(settings.rows or (), 1):
        if missing := [name for name in columns if name not in values]:
            raise UsageError(f"row {number} has no {missing[0]!r}")
        yield Row(f"row {number}", values)


def _parse(line: str) -> Any:
    row = jsontext.parse_exact(line)
    jsontext.check_depth(row)
    return row


def _plain(value: Any) -> Any:
    """Ordinary JSON, in which a lone number is text so that 1.10 keeps its spelling."""
    return (
        jsontext.parse(exact_text(value)) if isinstance(value, list | dict) else exact_text(value)
    )


def _prompt(settings: ModelSettings, where: str, value: Any) -> Prompt:
    try:
        prompt = Prompt.of(_plain(value))
        if not prompt.as_text().strip():
            raise ValueError("it is empty")
    except ValueError as error:
        raise UsageError(f"{where}, {settings.prompt_field}: {error}") from None
    if not settings.system_prompt:
        return prompt
    system = {"role": "system", "content": settings.system_prompt}
    return Prompt(messages=[system, *prompt.as_messages()])
