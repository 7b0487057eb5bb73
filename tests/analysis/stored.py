"""Runs written straight to a store: very large ones, and ones with any outcomes a test likes."""

from itertools import count, islice

import msgspec

from regrade import wiring
from regrade.engine.aggregate import aggregate
from regrade.engine.model import Commit, Tally
from regrade.engine.run import FORMAT_VERSION, Plan, Run, new_run_id, now


def store_results(services, suite, results, not_run=0, **fields):
    """Returns the id of a run that has its results, and is ready to be aggregated."""
    run_id, total, results = new_run_id(), Tally(), iter(results)
    for first in count(0, 100):
        if not (some := list(islice(results, 100))):
            break
        tally = Tally.of(some)
        total.add(tally)
        services.store.commit(Commit(run_id, first, 0, some, tally))
    run = Run(
        id=run_id,
        suite=suite.name,
        subject=suite.subject,
        created_at=now(),
        updated_at=now(),
        settings=msgspec.to_builtins(suite.settings),
        status="running",
        plan=Plan("", total.jobs + not_run, total.records + not_run, 1),
        format_version=FORMAT_VERSION,
        **fields,
    )
    services.store.create_run(run)
    return run_id


def finished_run(suite, results, **fields):
    services = wiring.local().services
    return aggregate(services, store_results(services, suite, results, **fields))


def report_path(view, name):
    return wiring.home() / view.run.folder / name
