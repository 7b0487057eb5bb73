"""Makes responses that no student sent, from the questions themselves."""

from regrade.probes.diffs import words_in
from regrade.probes.kinds import KINDS, Probe, Question
from regrade.probes.shapes import shape
from regrade.probes.spread import make

__all__ = ["KINDS", "Probe", "Question", "make", "shape", "words_in"]
