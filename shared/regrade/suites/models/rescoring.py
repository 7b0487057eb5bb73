"""Judges a stored run's replies anew. The items are made again, and the model is not asked."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from regrade.engine.access import redact
from regrade.engine.model import CONTINUES, Job
from regrade.engine.run import Run
from regrade.engine.suite import Sampling
from regrade.errors import UsageError
from regrade.suites.models import chat
from regrade.suites.models.stored import Transcript

NEVER_ASKED = "the run that is rescored never sent this request"
_ASKED_IN_PARTS = "asked_in_parts"
_HOW_ASKED = (
    "sut",
    "has_own_server",
    "system_prompt",
    "temperature",
    "max_tokens",
    "params",
    "repeat",
)
# Settings that are not taken from the stored run once this one is given.
_REPLACES = {"judge": ("ignore_case", "rubric", "judge_model"), "answer_field": ("same_answer",)}


def inherited(stored: Run, given: dict[str, Any]) -> dict[str, Any]:
    """The stored run's settings that stand. Other items keep only how they were asked."""
    if stored.suite != "models" or stored.settings.get("pytest_name"):
        raise UsageError(f"rescore: run {stored.id} is not a run of `regrade eval`")
    server = stored.endpoints.get("target")
    settings = dict(stored.settings)
    if server:
        settings["has_own_server"] = server.url != redact(chat.OPENAI_URL)
    if "dataset" in given or "test" in given:
        # Without its repeats or its rules, a run that failed could pass on the same replies.
        kept = (*_HOW_ASKED, *(["require"] if given.get("test") == settings.get("test") else []))
        return {name: value for name, value in settings.items() if name in kept}
    replaced = {name for flag in given for name in _REPLACES.get(flag, ())}
    return {name: value for name, value in settings.items() if name not in replaced}


def asked_in_parts(run: Run) -> bool:
    """Whether the run's replies were fetched at different times."""
    return run.attempt > 1 or CONTINUES in run.notes or _ASKED_IN_PARTS in run.notes


def with_stored_replies(jobs: Iterable[Job], run_id: str, sampling: Sampling) -> Iterator[Job]:
    """Give each job the reply that the same request got in that run."""
    stored = sampling.store.run(run_id)
    if stored and asked_in_parts(stored):
        sampling.notes[_ASKED_IN_PARTS] = True
    sampling.caveats.append(f"The replies are those of run {run_id}; the model was not asked.")
    replies = _replies(run_id, sampling)
    found_any, unused = False, set(replies)
    for job in jobs:
        unused.discard(job.key)
        if job.key not in replies:
            job.skip = NEVER_ASKED
        elif replies[job.key] is None:
            job.fault = f"Run {run_id} got no reply to this request."
        else:
            job.earlier_reply, found_any = replies[job.key], True
        yield job
    if not found_any:
        raise UsageError(
            f"rescore: run {run_id} has no reply to any of these requests; the prompts, SUTs and"
            " completion parameters must be the same"
        )
    if unused:
        sampling.caveats.append(f"{len(unused):,} of its {len(replies):,} requests are left out.")


def _replies(run_id: str, sampling: Sampling) -> dict[str, Transcript | None]:
    replies: dict[str, Transcript | None] = {}
    for commit in sampling.store.commits(run_id):
        for result in commit.results:
            if result.reply is not None:
                responses = msgspec.convert(result.reply, Transcript).responses
                for response in responses:
                    response.cached = True
                replies[result.key] = Transcript(responses)
            elif result.has("errored"):
                replies.setdefault(result.key, None)
    return replies
