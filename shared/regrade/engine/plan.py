"""Saves a sample as one job a line, and cuts it into the same batches every time."""

import heapq
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import msgspec

from regrade.engine.access import Access
from regrade.engine.model import Job
from regrade.engine.ports import Files
from regrade.engine.run import Batch, Plan, Run
from regrade.errors import StorageError, UsageError

MAX_BATCH_JOBS = 100
MAX_BATCH_BYTES = 256_000
MAX_JOB_BYTES = 64_000_000

_decode_job = msgspec.json.Decoder(Job).decode


class _Cut(NamedTuple):
    first: int
    size: int
    lane: int


def sample_folder(run: Run) -> str:
    return f"{run.folder}/sample"


def save(jobs: Iterable[Job], files: Files, run: Run, lanes: int) -> Plan:
    plan = Plan(f"{sample_folder(run)}/{run.attempt}.jsonl", jobs=0, records=0, lanes=lanes)
    encode = msgspec.json.Encoder().encode
    with files.write(plan.file) as stream:
        for job in jobs:
            if not job.records:
                continue
            line = encode(job)
            if len(line) > MAX_JOB_BYTES:
                raise UsageError(f"record {job.records[0].id} is over {MAX_JOB_BYTES:,} bytes")
            stream.write(line + b"\n")
            plan.jobs += 1
            plan.records += len(job.records)
    return plan


def batches(
    files: Files, run: Run, plan: Plan, access: Access, committed: Mapping[int, int]
) -> Iterator[Batch]:
    """What is left of each batch, given the size of the commit at each `first`."""
    with files.read(plan.file) as stream:
        sizes = array("I", (len(line) for line in stream if line.endswith(b"\n")))
    damaged = StorageError(f"The saved sample of run {run.id} is damaged; start a new run.")
    if len(sizes) != plan.jobs:
        raise damaged
    cuts = list(_cut(sizes, plan.lanes))
    lane_jobs: Counter[int] = Counter()
    for cut in cuts:
        lane_jobs[cut.lane] += cut.size
    with files.read(plan.file) as stream:
        for cut in cuts:
            lines = list(islice(stream, cut.size))
            first, end = cut.first, cut.first + cut.size
            while first < end and first in committed:
                first += committed[first]
            if first < end:
                try:
                    jobs = [_decode_job(line) for line in lines[first - cut.first :]]
                except msgspec.DecodeError:
                    raise damaged from None
                yield Batch(run.id, run.attempt, cut.lane, lane_jobs[cut.lane], first, jobs, access)


def _cut(sizes: Sequence[int], lanes: int) -> Iterator[_Cut]:
    loads = [(0, lane) for lane in range(lanes)]
    first = 0
    while first < len(sizes):
        # Batches shrink towards the end, so that lanes finish together.
        most = min(MAX_BATCH_JOBS, (len(sizes) - first) // (3 * lanes))
        size, weight = 1, sizes[first]
        while size < most and weight + sizes[first + size] <= MAX_BATCH_BYTES:
            weight += sizes[first + size]
            size += 1
        load, lane = loads[0]
        heapq.heapreplace(loads, (load + size, lane))
        yield _Cut(first, size, lane)
        first += size
