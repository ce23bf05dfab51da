import pytest

from kfc_schemas import events as ev
from kfc_schemas.address import Address, Entry, admitted, cancellation_of, end_of, start_of
from kfc_schemas.fold import fold
from kfc_schemas.spec import Limits
from kfc_schemas.summary import summarize
from kfc_schemas.values import Blob, Usage, Verdict
from tests.support.memory import MemoryBlobs, MemoryLog, submission

DIFF = Blob("d" * 64, 10)
ASK = Entry(Address("model", "model", "e0-a1-s1"), ev.ModelRequested(attempt=1, step=1))
PAID = Usage(input_tokens=5, dollars=0.5)
REPLY = Entry(ASK.address.reply, ev.ModelReplied(attempt=1, step=1, model="m", usage=PAID, seconds=2))
FAILURE = Entry(ASK.address.reply, ev.WorkFailed(kind="infrastructure", message="down"))
ENDED = Entry(Address("agent", "attempt", "e0-a1"), ev.AttemptEnded(attempt=1, reason="spent"))
FINISH = Entry(end_of(0), ev.JobFinished(verdict=Verdict.NO_PATCH, reason="spent"))
CANCEL = Entry(cancellation_of(0), ev.JobCancelled())
RESUME = Entry(start_of(1), ev.JobResumed())
UNKNOWN = Entry(Address("agent", "new", "e0"), ev.UnknownEvent(original_type="New", problem="too new"))


def log_of(*entries):
    log = MemoryLog(submission(MemoryBlobs()))
    for entry in entries:
        log.append(entry)
    return log


# Status, whether the request is awaited, steps, failures and dollars.
CASES = {
    "asked": ([ASK], ("running", True, 0, 0, 0)),
    "answered": ([ASK, REPLY], ("running", False, 1, 0, 0.5)),
    "failed": ([ASK, FAILURE], ("running", False, 0, 1, 0)),
    "a rival outcome": ([ASK, REPLY, FAILURE], ("running", False, 1, 0, 0.5)),
    "a rival ending": ([ASK, CANCEL, FINISH], ("cancelled", False, 0, 0, 0)),
    "a cancellation that comes too late": ([FINISH, CANCEL], ("finished", False, 0, 0, 0)),
    "a cancellation at the job's own end": ([Entry(end_of(0), CANCEL.event)], ("cancelled", False, 0, 0, 0)),
    "an ending of an old epoch": ([CANCEL, RESUME, FINISH], ("running", False, 0, 0, 0)),
    "resuming forgets failures": ([ASK, FAILURE, CANCEL, RESUME], ("running", False, 0, 0, 0)),
    "a late reply is only paid for": ([ASK, CANCEL, RESUME, REPLY], ("running", False, 0, 0, 0.5)),
    "a request of an old epoch": ([CANCEL, RESUME, ASK], ("running", False, 0, 0, 0)),
    "a request of an ended attempt": ([ENDED, ASK], ("running", False, 0, 0, 0)),
    "an unknown event": ([ASK, UNKNOWN, REPLY, FINISH], ("finished", False, 1, 0, 0.5)),
}


@pytest.mark.parametrize(("entries", "expected"), CASES.values(), ids=list(CASES))
def test_fold(entries, expected):
    log = log_of(*entries)
    job = log.job
    assert (job.status, job.awaits(ASK.address), job.steps, len(job.failures), job.usage.dollars) == expected
    summary = None
    for cut, record in enumerate(log.records, 1):
        assert fold(log.records, fold(log.records[:cut])) == job
        summary = summarize(summary, record)
    assert (summary.status, summary.usage) == (job.status, job.usage)


@pytest.mark.parametrize(("second", "expected"), [(None, DIFF), (Blob("e" * 64, 0), None)])
def test_a_workspace_is_the_last_recorded_diff(second, expected):
    entries = []
    for index, diff in enumerate([DIFF, second]):
        where, which = Address("sandbox", "tool", f"e0-c{index}"), {"attempt": 1, "step": 1, "index": index}
        entries.append(Entry(where, ev.ToolCall(**which, name="bash", arguments="{}")))
        entries.append(Entry(where.reply, ev.ToolResult(**which, output="", diff=diff, seconds=1)))
    attempt = log_of(ASK, REPLY, *entries).job.attempt(1)
    assert (attempt.diff, attempt.seconds) == (expected, 4)


def test_events_without_a_submission_are_no_job():
    assert fold(log_of(ASK).records[1:]) is None


def test_one_unknown_price_makes_the_total_unknown():
    assert PAID + Usage(output_tokens=1, dollars=None) == Usage(input_tokens=5, output_tokens=1, dollars=None)


FORGERIES = [
    ev.JobFinished(verdict=Verdict.FIXED, reason="said so"),
    ev.ValidationDone(attempt=1, round=1, verdict=Verdict.FIXED, reason="said so"),
    ev.PatchSubmitted(attempt=1, round=1, diff=DIFF),
    ev.ReviewDone(attempt=1, round=1),
]
OPEN_TO_CLIENTS = "client.end bench.end bench.validate bench.validate-done memory.forget agent.resume agent.model-done"


@pytest.mark.parametrize("place", OPEN_TO_CLIENTS.split())
def test_nothing_that_makes_a_verdict_counts_where_a_client_may_write(place):
    read = {type(admitted(Address(*place.split("."), "e0"), event)) for event in FORGERIES}
    assert read == {ev.UnknownEvent}


def test_a_reply_without_a_price_lifts_no_cap_from_codex():
    spent = [ev.CodexEvent(attempt=1, step=1, kind="model_reply", usage=each) for each in (PAID, Usage(dollars=None))]
    job = fold(log_of(*(Entry(Address("codex", "event", f"e0-n{n}"), each) for n, each in enumerate(spent))).records)
    assert job.cap_reached(Limits(dollars=0.5)) == "the cost cap of $0.50 was reached"
    assert job.cap_reached(Limits(dollars=0.6)) is None
