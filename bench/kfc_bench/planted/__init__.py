"""Bugs of our own in Linux 6.1, each with the programs and patches that put a validator or an agent to the test."""

from kfc_bench.planted.catalog import HELD_OUT, PATCHES, Bug, Which, bugs
from kfc_bench.planted.tree import CONFIG, prepare

__all__ = ["CONFIG", "HELD_OUT", "PATCHES", "Bug", "Which", "bugs", "prepare"]
