"""One-hop tests: can a knowledge service find an edge that it is known to hold?"""
