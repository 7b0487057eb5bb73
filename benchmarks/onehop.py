"""100 edges against a service that takes 200 ms, beside the least time that its requests need."""

import json
import tempfile
from pathlib import Path

from benchmarks.measure import REGRADE, interleaved, timed
from tests.onehop.world import EDGE, holding, running
from tests.support.needs import ROOT

SECONDS = 0.2
SCHEMA = ROOT.parent / "shared/data/one-hop/TranslatorReasonerAPI_1.5.0.yaml"
EDGES = [{**EDGE, "subject_id": f"CHEBI:{n}", "object_id": f"MONDO:{n}"} for n in range(100)]
PARENTS = {
    child: parent
    for prefix in ("CHEBI", "MONDO")
    for n in range(len(EDGES))
    for child, parent in ((f"{prefix}:{n}", f"{prefix}:p{n}"), (f"{prefix}:p{n}", f"{prefix}:root"))
}


def measure(world, flags, concurrency, lookup_seconds):
    world.asked.clear()
    world.delays.update({"/ontology": lookup_seconds, "/normalizer": lookup_seconds})
    figures = timed([*REGRADE, "onehop", *flags, "--max_concurrency", concurrency, "--json"])
    assert figures["passed"] == 7 * len(EDGES)
    serial = sum(len(asked) * world.delays[path] for path, asked in world.asked.items())
    return figures | {"serial": serial, "floor": serial / concurrency}


def main():
    with running() as world, tempfile.TemporaryDirectory() as folder:
        world.parents = PARENTS
        world.delays["/kp1/query"] = SECONDS
        data = Path(folder, "kp.json")
        data.write_text(json.dumps({"infores": "kp1", "edges": EDGES}))
        url = world.service("kp1", holding(EDGES, parents=PARENTS))
        flags = [*world.lookups, "--test_data", data, "--url", url]
        if SCHEMA.exists():
            flags += ["--trapi_schema", SCHEMA]
        else:
            print("The TRAPI schema is not at hand, so replies are not validated.")
        rows = vars(interleaved(1, **{"5 (default), instant": lambda: measure(world, flags, 5, 0)}))
        rows |= vars(
            interleaved(
                2,
                **{
                    "10, instant": lambda: measure(world, flags, 10, 0),
                    "20, 200 ms": lambda: measure(world, flags, 20, SECONDS),
                },
            )
        )
    print("concurrency, look-ups    wall   floor  wall/floor  serial/wall    CPU")
    for name, row in rows.items():
        print(
            f"{name:22}{row.wall:6.1f}s {row.floor:6.1f}s {row.wall / row.floor:10.2f}x"
            f" {row.serial / row.wall:11.1f}x {row.cpu:5.1f}s"
        )


if __name__ == "__main__":
    main()
