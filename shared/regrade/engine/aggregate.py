"""Aggregate: fix the totals and the verdict, write the reports, and only then finish the run."""

from collections.abc import Collection
from datetime import timedelta

from msgspec.structs import replace

from regrade.engine import gate
from regrade.engine.model import Tally
from regrade.engine.plan import sample_folder
from regrade.engine.run import Closing, Run, Stop, now
from regrade.engine.services import Services
from regrade.engine.start import change_run, stop
from regrade.engine.view import RunView, Summary
from regrade.errors import StorageError, UsageError


def aggregate(services: Services, run_id: str) -> RunView | None:
    """Finish the run if it is due, and return it. Safe to call at any time, twice, or at once."""
    run = services.store.run(run_id)
    if run is None or run.finished or not _due(services, run):
        return None
    attempt = run.attempt
    if run.closing is None:
        closing = _count(services, run)
        run = change_run(
            services,
            run_id,
            lambda run: (
                replace(run, status="reporting", closing=closing)
                if run.attempt == attempt and run.closing is None
                else None
            ),
        )
    if run.attempt != attempt:
        return None
    view = open_view(services, run)
    whole = run.plan is not None and not view.closing.gaps
    ending = replace(run, closing=view.closing, status="completed" if whole else "incomplete")
    view.run = ending
    ending.reports = _write_reports(services, view)
    run = change_run(services, run_id, lambda run: ending if run.attempt == attempt else None)
    if run.status == "completed":
        # The sample holds every student's work, and only resuming needs it.
        services.files.delete(sample_folder(run))
    return view if run.attempt == attempt else None


def open_view(services: Services, run: Run) -> RunView:
    if run.closing is None:
        raise UsageError(f"Run {run.id} has not finished; see `regrade resume --help`.")
    view = RunView(run, run.closing, services.suite_of(run), services.store)
    if run.plan:
        try:
            view.summary = view.suite.summarise(view)
        except StorageError:
            raise
        except Exception as error:
            failure = f"The run could not be summarised: {type(error).__name__}: {error}"
            view.summary = Summary([failure], unchecked=failure)
    # A suite can only take a green away.
    if view.closing.verdict == "passed" and view.summary.veto:
        view.closing = replace(view.closing, verdict="failed", reason=view.summary.veto)
    elif view.closing.verdict == "passed" and view.summary.unchecked:
        view.closing = replace(view.closing, verdict="no_verdict", reason=view.summary.unchecked)
    return view


def sweep(
    services: Services, patience: timedelta, triggers: Collection[str] | None = None
) -> list[str]:
    """Stop each run that has made no progress for so long, so that it gets closed."""
    overdue = []
    for run in list(services.store.runs(open_only=True)):
        if triggers is not None and run.trigger not in triggers:
            continue
        last_commit = services.store.progress(run.id).last_commit_at or run.updated_at
        if now() - max(run.updated_at, last_commit) >= patience:
            why = Stop("overdue", "The run stopped making progress; it can be resumed.")
            stop(services, run.id, why, run.attempt)
            overdue.append(run.id)
    return overdue


def _due(services: Services, run: Run) -> bool:
    if run.stop:
        return True
    return run.plan is not None and services.store.progress(run.id).tally.jobs >= run.plan.jobs


def _count(services: Services, run: Run) -> Closing:
    """Totals come from the outcomes themselves, not from the counters that track progress."""
    jobs, sampled = (run.plan.jobs, run.plan.records) if run.plan else (0, 0)
    tally, gaps, reached, overlap = Tally(), [], 0, False
    for commit in services.store.commits(run.id):
        overlap = overlap or commit.first < reached
        if commit.first > reached:
            gaps.append((reached, commit.first))
        reached = commit.first + len(commit.results)
        tally.add(Tally.of(commit.results))
    if reached < jobs:
        gaps.append((reached, jobs))
    not_run = sampled - tally.records
    if overlap or reached > jobs or not_run < 0 or bool(gaps) != bool(not_run):
        return Closing(tally, max(0, not_run), "no_verdict", gate.MISMATCH, gaps)
    threshold = run.settings["pass_threshold"] if services.suite_type(run.suite).gated else None
    verdict, reason = gate.decide(tally, sampled, threshold, run.stop)
    return Closing(tally, not_run, verdict, reason, gaps)


def _write_reports(services: Services, view: RunView) -> list[str]:
    names = []
    for name, content in view.suite.files(view) if view.run.plan else ():
        with services.files.write(f"{view.run.folder}/{name}") as stream:
            stream.write(content)
        names.append(name)
    for name, report in services.reports.items():
        with services.files.write(f"{view.run.folder}/{name}") as stream:
            report(view, stream)
    # A suite's own files can number thousands, so the run lists only their top folders.
    return [*services.reports, *dict.fromkeys(name.partition("/")[0] for name in names)]
