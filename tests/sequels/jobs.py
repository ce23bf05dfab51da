"""The events of made-up backports of a kernel fix."""

from msgspec.structs import replace

from kfc_schemas import events as ev
from kfc_schemas.address import SUBMISSION, Entry, Record, end_of
from kfc_schemas.earlier import Backport, Original, Sighting
from kfc_schemas.evidence import KernelBaseline, KernelEvidence, Run
from kfc_schemas.fold import fold
from kfc_schemas.spec import Repair
from kfc_schemas.values import Verdict
from tests.dashboard.jobs import exchange
from tests.support.memory import submission

DIFF = b"--- a/fs/foo.c\n+++ b/fs/foo.c\n@@ -1,2 +1,2 @@\n int a;\n-int b;\n+long b;\n"
CLEAN, CRASH = Run(outcome="clean", seconds=30, exit_status=0), Run(outcome="crash", seconds=1, title="KASAN: foo")
QUIET = KernelBaseline(
    runs=(CLEAN,) * 6,
    run_seconds=5,
    watch_seconds=30,
    runs_needed=None,
    accelerator="tcg",
    build_id="b",
    build_cached=True,
)
CRASHING = replace(QUIET, runs=(CRASH,) * 6, runs_needed=3)
SEEN = Sighting(runs=3, watch_seconds=5)


def submitted(blobs, name="6.1", *, fit="conflict", mail=DIFF, source=None, siblings=(), original=None, **backport):
    diff = blobs.add(DIFF)
    original = Original(
        diff=diff, mail=blobs.add(mail), subject="foo: widen b", **{"sighting": SEEN, **(original or {})}
    )
    start = diff if fit in ("clean", "moved") else None
    earlier = Backport(original=original, name=name, label="6.1.y", siblings=siblings, fit=fit, start=start, **backport)
    return [Entry(SUBMISSION, submission(blobs, source=source, task=Repair(earlier=earlier, endpoint_checked=True)))]


def measured(evidence):
    verdict = None if evidence.crashes else Verdict.NOT_REPRODUCED
    reason = f"{evidence.crashes} of {len(evidence.runs)} runs crashed"
    done = ev.BaselineDone(verdict=verdict, reason=reason, title="KASAN: foo", evidence=evidence)
    end = [Entry(end_of(0), ev.JobFinished(verdict=verdict, reason=reason))] if verdict else []
    return [*exchange("validator", "baseline", "e0", ev.BaselineRequested(), done), *end]


def judged(blobs, verdict=Verdict.FIXED, attempt=0, flags=(), **submit):
    """The last entry ends the job."""
    where, diff = {"attempt": attempt, "round": 1}, blobs.add(DIFF)
    outcome = {"verdict": verdict, "reason": "3 of 3 runs clean, against 6 crashes in 6 unpatched", "flags": flags}
    patch = ev.PatchSubmitted(**where, diff=diff, **submit)
    done = ev.ValidationDone(**where, **outcome, evidence=KernelEvidence())
    end = Entry(end_of(0), ev.JobFinished(**where, **outcome, patch=diff))
    return [*exchange("validator", "validate", "e0-p", patch, done), end]


def failed(message):
    return [Entry(end_of(0), ev.JobFailed(kind="input", message=message))]


def state(entries, job="j1"):
    return fold(Record(job=job, seq=seq, at=seq, address=e.address, event=e.event) for seq, e in enumerate(entries, 1))
