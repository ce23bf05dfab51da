"""What the flag rules make of each of the suite's patches, given the report that the bug's kernel really printed."""

from pathlib import Path

import pytest

from kfc_bench import planted as suite
from kfc_bench.planted import edits
from kfc_crash.parser import parse
from kfc_validator.kernel.flags.review import review
from kfc_validator.kernel.flags.source import ChangedFile
from tests.support import lab

# The first test may have to unpack Linux.
pytestmark = pytest.mark.timeout(lab.KERNEL_TIMEOUT)

EXPECTED = Path(__file__).with_name("flags.txt").read_text().splitlines()
"""A patch that is not there gets nothing. No right fix is, and a mask that is not is left to the runs."""


@pytest.mark.parametrize(
    ("bug", "which"),
    [pytest.param(bug, which, id=f"{bug.name}-{which}") for bug in suite.bugs() for which in bug.patches],
)
def test_each_patch_has_its_flags(tree, bug, which):
    (report,) = parse((bug.folder / "report.txt").read_bytes())
    assert report.title == bug.title
    edited = edits.edited(tree, bug.edits(which))
    files = [ChangedFile(path, (tree / path).read_text(), text) for path, text in edited.items()]
    found = review(files, report.titles, report, bug.repro.read_text())
    said = {"flag": found.flags, "flag-unless-scanned": found.unless_scanned, "doubt": found.doubts}
    patch = f"{bug.name} {which} "
    lines = [f"{patch}{kind} {text}" for kind, texts in said.items() for text in texts]
    assert lines == [line for line in EXPECTED if line.startswith(patch)]
    assert which != "fix" or not lines
