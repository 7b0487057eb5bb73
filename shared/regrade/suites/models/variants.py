"""What a run compares side by side: each SUT, with each system prompt."""

from typing import NamedTuple

from regrade.engine.model import Outcome
from regrade.suites.models.jobs import digest
from regrade.suites.models.settings import ModelSettings
from regrade.suites.models.stored import StoredItem


class Variant(NamedTuple):
    name: str
    """The `source` of its records."""
    sut: str
    system_prompt: str | None


def variants(settings: ModelSettings) -> list[Variant]:
    """In the order given. System prompts are numbered only where there are several."""
    prompts = settings.system_prompts
    if len(prompts) < 2:
        return [Variant(sut, sut, next(iter(prompts), None)) for sut in settings.sut]
    return [
        Variant(f"{sut}+system{number}", sut, prompt)
        for sut in settings.sut
        for number, prompt in enumerate(prompts, 1)
    ]


def record_id(item: str, variant: str, repeat: int) -> str:
    """`variant` is empty where a run has only one, so that two models' runs have the same ids."""
    name = f"{item}@{variant}" if variant else item
    return f"{name}#{repeat + 1}" if repeat else name


def match_id(outcome: Outcome[StoredItem], ours: ModelSettings, theirs: ModelSettings) -> str:
    """The record's id, naming its SUT and its system prompt only if either run has several."""
    by_sut = max(len(ours.sut), len(theirs.sut)) > 1
    by_prompt = max(len(ours.system_prompts), len(theirs.system_prompts)) > 1
    if not (by_sut or by_prompt) or ours.pytest_name or outcome.expected is None:
        return outcome.id
    variant = next(each for each in variants(ours) if each.name == outcome.source)
    item = outcome.expected.item
    repeat = outcome.id.removeprefix(item).removeprefix(f"@{variant.name}")
    parts = []
    if by_sut:
        parts.append(variant.sut)
    if by_prompt:
        # Its number may differ between the runs.
        parts.append(f"system-{digest(variant.system_prompt)[:6]}")
    return f"{item}@{'+'.join(parts)}{repeat}"
