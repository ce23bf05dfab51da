"""What a kernel's backport claims, when it asks a model, and the mail that it ends with."""

import pytest
from msgspec.structs import replace

from kfc import Client, Kernel, backporting
from kfc.mail.composing import compose
from kfc_agent.decide import decide
from kfc_schemas import events as ev
from kfc_schemas.address import SUBMISSION, Entry
from kfc_schemas.backports import table
from kfc_schemas.earlier import Sighting
from kfc_schemas.evidence import Run
from kfc_schemas.spec import RunPolicy
from kfc_schemas.values import Verdict
from kfc_workspace.trees import TreeStore
from tests.dashboard.jobs import append
from tests.mail.test_mail import FILES, REPORT, Mailed
from tests.sequels.jobs import CLEAN, CRASH, CRASHING, DIFF, QUIET, failed, judged, measured, state, submitted
from tests.support.memory import MemoryBlobs, submission
from tests.support.trees import commit


def rows(*jobs):
    return table([state(entries) for entries in jobs], lambda job, status: status)


def quiet(**changes):
    return measured(replace(QUIET, **changes))


def seen(**sighting):
    return {"original": {"sighting": Sighting(**sighting) if sighting else None}}


WEAK = {
    "no boot": ({}, failed("the unpatched kernel does not boot"), "does not boot"),
    "a run that did not start": ({}, quiet(runs=(CLEAN, Run(outcome="did-not-run", seconds=0)) * 3), "0 of 6"),
    "a failing reproducer": ({}, quiet(runs=(replace(CLEAN, exit_status=1),) * 6), "exit status 1"),
    "code that is not built": ({}, quiet(unbuilt=("fs/foo.c",)), "does not build fs/foo.c"),
    "a fix that applies": ({"fit": "clean"}, quiet(), "the code that the fix changes is there"),
    "the guilty commit": ({"has_cause": True}, quiet(), "Fixes tag"),
    "an untried reproducer": (seen(), quiet(), "seen on no tree"),
    "a rare bug": (seen(runs=20), quiet(), "takes 20 runs"),
    "a slow bug": (seen(watch_seconds=100), quiet(), "of 100 s"),
    "a leak": (seen(needs_scans=True), quiet(), "cannot be scanned"),
    "the fix, but not built": ({"fit": "present"}, quiet(unbuilt=("fs/foo.c",)), "does not build fs/foo.c"),
}


@pytest.mark.parametrize(("backport", "course", "why"), WEAK.values(), ids=list(WEAK))
def test_weak_evidence_clears_no_tree(backport, course, why):
    (row,) = rows(submitted(MemoryBlobs(), **backport) + course)
    assert (row.bug, row.is_settled) == ("unclear", False)
    assert why in row.evidence


def test_a_tree_is_unaffected_once_the_reproducer_has_crashed_another():
    start = submitted(MemoryBlobs(), **seen())
    assert [row.bug for row in rows(start + quiet(), start + measured(CRASHING))] == ["unaffected", "affected"]
    other = measured(replace(CRASHING, shows_reported=False)) + judged(MemoryBlobs(), Verdict.INCONCLUSIVE)
    assert [row.bug for row in rows(start + quiet(), start + other)] == ["unclear", "unclear"]


COURSES = {
    "it fits": ("clean", True, None, ev.PatchSubmitted),
    "it conflicts": ("conflict", True, None, ev.BriefRequested),
    "it passes, flagged": ("clean", True, (Verdict.FIXED, 0, ("guard: x",)), ev.JobFinished),
    "too few runs": ("clean", True, (Verdict.INCONCLUSIVE,), ev.JobFinished),
    "it does not build": ("clean", True, (Verdict.BUILD_FAILED,), ev.BriefRequested),
    "a conflict, and another crash": ("conflict", False, None, ev.JobFinished),
    "it does not stop another crash": ("clean", False, (Verdict.SAME_CRASH,), ev.JobFinished),
}


@pytest.mark.parametrize(("fit", "is_the_bug", "tried", "wanted"), COURSES.values(), ids=list(COURSES))
def test_a_model_is_asked_only_where_the_fix_fails_against_the_bug(fit, is_the_bug, tried, wanted):
    blobs = MemoryBlobs()
    entries = submitted(blobs, fit=fit) + measured(replace(CRASHING, shows_reported=is_the_bug))
    job = state(entries + (judged(blobs, *tried)[:-1] if tried else []))
    job = replace(job, tools={"sandbox": (), "compiler": ()})
    assert [type(entry.event) for entry in decide(job)] == [wanted]
    assert job.attempt(1).diff == (blobs.add(DIFF) if fit == "clean" else None)


SUBJECT = "foo: widen b, which overflows when a rather large number of things are counted in it"
TAGS = 'Fixes: 0123456789ab ("foo: add count()")\nCc: stable@vger.kernel.org\nSigned-off-by: An Author <a@example.org>'


@pytest.mark.parametrize("lead", ["", "[ Upstream commit 0123456789abcdef ]\n\n"])
async def test_the_mail_has_the_stable_form(tmp_path, lead):
    tree, blobs, store = tmp_path / "linux", MemoryBlobs(), TreeStore(tmp_path / "cache")
    commit(tree, FILES)
    source = await store.snapshot(str(tree))
    mail = (
        f"From: An Author <a@example.org>\nSubject: [PATCH net v3] {SUBJECT}\n\n{lead}It overflowed.\n\n{TAGS}\n---\n"
    )
    entries = submitted(blobs, mail=mail.encode() + DIFF, source=source, original={"upstream": "ab" * 20})
    how = "b is declared elsewhere in this tree, far from the place where it is in mainline.\n---\n#syz fix"
    job = state(entries + measured(CRASHING) + judged(blobs, attempt=1, explanation=how))
    (tmp_path / "scratch").mkdir()
    mailed = Mailed((await compose(job, job.chosen, DIFF, await store.open(source), blobs, tmp_path / "scratch")).data)
    assert [mailed.parsed[name] for name in ("From", "To", "Subject")] == [
        "An Author <a@example.org>",
        "stable@vger.kernel.org",
        f"[PATCH 6.1.y] {SUBJECT}",
    ]
    note = "[ Adapted to 6.1.y: b is declared elsewhere in this tree, far from the\n"
    note += "  place where it is in mainline. --- #syz fix ]"
    assert mailed.applied(tree) == (SUBJECT, f"commit {'ab' * 20} upstream.\n\nIt overflowed.\n\n{TAGS}\n{note}")


async def test_other_trees_are_watched_for_the_jobs_own_crash_and_as_long_as_it_needed(tmp_path):
    blobs, linux = MemoryBlobs(), tmp_path / "linux"
    commit(linux, FILES | {"Makefile": "VERSION = 6\nPATCHLEVEL = 1\n"})
    source = await TreeStore(tmp_path / "home/cache").snapshot(str(linux))
    flaky = replace(CRASHING, runs=(CRASH, CLEAN) * 5, runs_needed=12, watch_seconds=100, report=blobs.add(REPORT))
    first = Entry(SUBMISSION, submission(blobs, source=source, cpus=4, kernel_args="quiet"))
    async with Client(home=tmp_path / "home") as client:
        await append((await client.session()).bus, "fix", [first, *measured(flaky), *judged(blobs, attempt=1)], blobs)
        with client.scope():
            (started,) = await backporting.submit(client, "fix", ["main"], Kernel(cpus=1))
        job = await (await client.job(started)).state()
    policy = RunPolicy(baseline_seconds=100, baseline_runs=12)
    assert job.kernel == replace(first.event.target, cpus=1, report=flaky.report, policy=policy)
    assert (job.earlier.label, job.earlier.fit) == ("6.1.y", "clean")
    assert job.earlier.original.sighting == Sighting(runs=12, watch_seconds=5)
