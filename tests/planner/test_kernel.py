"""Known fixes of the lab's real crash, through `kfcctl fix` with no model configured. The validator is scripted."""

import pytest

from kfc_history.cases import Case, Fix
from kfc_history.presence import FILE_NAME
from kfc_history.sqlite import SqliteStore
from tests.history.bugs import crowd, report
from tests.support import lab
from tests.validator.scripted import scripted_kfcctl, small_target

# The first test may have to unpack Linux.
pytestmark = pytest.mark.timeout(lab.KERNEL_TIMEOUT)


def planted_bug():
    """As another version would have it: other lines in the report, and other context in the diff."""
    diff = lab.patch("right-fix").decode().replace("In-kernel users must not", "Nobody may").replace("@@ -", "@@ -1")
    fix = Fix(commit="1" * 40, subject="eventfd: drop the reference last", diff=diff)
    return Case(id="planted", report=report("eventfd", "release", freed_in="ctx_put"), fixes=(fix,))


def look_alike():
    fix = Fix(commit="2" * 40, subject="eventfd: mend something else", diff=lab.patch("no-op").decode())
    return Case(id="look-alike", report=report("eventfd", "release", freed_in="free"), fixes=(fix,))


def test_only_the_bugs_own_fix_ends_fixed(tmp_path):
    kfcctl, target = scripted_kfcctl(tmp_path), small_target(tmp_path)
    with SqliteStore(kfcctl.home / FILE_NAME) as store:
        store.add([*crowd(300), look_alike()])
        missed = kfcctl("fix", *target, "--json")
        assert (missed.status, missed.json["verdict"]) == (1, "no-patch"), missed.err
        assert "only the history's known fixes are tried" in missed.err
        assert [event["verdict"] for event in kfcctl.events("last", "ValidationDone")] == ["same-crash"]
        store.add([planted_bug()])
    mended = kfcctl.ok("fix", *target, "--json", "--exclude-fix", "look-alike", "--output", tmp_path / "patch")
    assert (mended.json["verdict"], mended.json["flags"]) == ("fixed", [])
    assert "Backport of commit 111111111111" in mended.json["explanation"]
    assert "+\teventfd_ctx_put(ctx);" in (tmp_path / "patch").read_text()
    assert not kfcctl.events("last", "ModelRequested")
