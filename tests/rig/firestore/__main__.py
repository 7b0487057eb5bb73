"""Serve the fake on loopback, print its address, and stop when stdin closes."""

import argparse
import sys
from pathlib import Path

from tests.rig.firestore import FakeFirestore, Indexes
from tests.rig.firestore.indexes import DEPLOYED_INDEXES

parser = argparse.ArgumentParser(prog="python -m tests.rig.firestore", description=__doc__)
parser.add_argument("--port", type=int, default=0, help="default: a free one")
parser.add_argument("--indexes", type=Path, default=DEPLOYED_INDEXES, help="index definitions")
arguments = parser.parse_args()

with FakeFirestore(Indexes.load(arguments.indexes), arguments.port) as fake:
    print(fake.address, flush=True)
    sys.stdin.read()
