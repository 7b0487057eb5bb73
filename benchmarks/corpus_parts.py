"""The recorded corpus in two parts: the areas used for tuning, and a third that was set aside."""

import hashlib
import sys

from tests.support.corpus import Corpus
from tests.support.needs import ROOT

PARTS = ("tuning", "set aside")


def load():
    folder = ROOT.parent / "shared" / "data" / "graders"
    if not folder.exists():
        print("Not measured without the recorded corpus.")
        sys.exit()
    return Corpus(folder), folder


def part_of(area):
    return "set aside" if hashlib.sha256(str(area).encode()).digest()[0] % 3 == 0 else "tuning"


def params_of(area):
    return {**area["grade_params"], "symbols": area["symbols"], "cases": area["cases"]}


def verdict(reply):
    """True, False, or None for an exception."""
    return reply["body"].get("result", {}).get("is_correct")


def is_changed(entry):
    """Whether a run fails this request. A crash that became "incorrect" keeps its mark."""
    old, new = verdict(entry["old"]), verdict(entry["new"])
    if new is None:
        return old is not None
    return new != bool(old)
