"""`make cloud-demo`: one replay on the three deployed bundles, and the same one embedded."""

import os
import tempfile
from collections import Counter
from contextlib import chdir

import msgspec

from regrade.app.workspace import Workspace
from regrade.cli.main import main as regrade
from regrade.engine.aggregate import open_view
from tests.cloud.system import cloud_system
from tests.support import corpus, graders
from tests.support.needs import ROOT
from tests.support.postgres import postgres, programs

CORPUS = ROOT.parent / "shared" / "data" / "graders"


def results(services, run):
    """All that a run found, without its timings."""
    found = open_view(services, run).results()
    return sorted(msgspec.json.encode(msgspec.structs.replace(each, ms=None)) for each in found)


def both_ways(system, start_url, database_url, *flags):
    """The results of a cloud run and of an embedded one. Sets variables, and writes here."""
    flags = ["run", *flags, "--sql_limit", "all", "--max_error_threshold", "1.0", "--seed", "0.5"]
    os.environ["DATABASE_URL"] = database_url
    regrade([*flags, "--cloud", start_url])
    print("\nNow the same run, embedded:\n")
    regrade(flags)
    os.environ.update(system.cli_environment)
    services = Workspace().services
    embedded, cloud = services.reader.runs(limit=2)
    assert (cloud.trigger, embedded.trigger) == ("api", "cli")
    return results(services, cloud), results(services, embedded)


def _breaks_tolerances(response, answer, params):
    correct, feedback = graders.history_rule(response, answer, params)
    return correct and "rtol" not in params, feedback


def main():
    if not programs() or not (ROOT / ".rig/pubsub/installed").exists():
        raise SystemExit(
            "The demo needs the Debian packages postgresql, golang-go and golang-google-cloud-dev."
        )
    for name in [name for name in os.environ if name.startswith(("GCP_", "GOOGLE_", "REGRADE_H"))]:
        del os.environ[name]
    with tempfile.TemporaryDirectory() as folder, postgres() as server, chdir(folder):
        if CORPUS.exists():
            recorded = corpus.Corpus(CORPUS)
            database, name, answer = recorded.load(server), corpus.FUNCTION, recorded.answers("new")
        else:
            database, name = server.history(5000), "compareExpressions"
            answer = graders.following(_breaks_tolerances)
        url = server.url(database)
        with (
            graders.grader_server(answer) as grader,
            cloud_system(env={"DATABASE_URL": url}) as system,
        ):
            print("start, two workers and the aggregator are running from their bundles.")
            print("All of it is on this machine and nothing is kept, so no link will open.\n")
            cloud, embedded = both_ways(
                system, system.url, url, "--endpoint", grader.url, "--eval_function_name", name
            )
            shares = " and ".join(map(str, Counter(p.url for p in system.records.pushes).values()))
            print(f"\nThe workers took {shares} pushes. Firestore: {system.firestore.billed()}.")
    if cloud != embedded:
        raise SystemExit("The two runs differ.")
    print(f"All {len(cloud):,} distinct requests have the same result in both runs.")


if __name__ == "__main__":
    main()
