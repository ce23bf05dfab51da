"""A job in memory: the real decisions, fold and model worker, beside a toy sandbox and validator.

The toy shell knows `write TEXT`, which makes TEXT the workspace's diff, and `print N`. The first word of a diff says
how it is judged: a verdict, `flagged`, or `lucky`, which passes only once. After it, `untidy` draws a remark and
`doubtful` an objection. A challenger's program is a word, which finds its fault in each diff that has the word too.
"""

import json

from msgspec.structs import replace

from kfc_agent import challenger_tools
from kfc_agent.decide import decide
from kfc_agent.service import ModelWorker
from kfc_bus.tools import MAX_OUTPUT_CHARS
from kfc_bus.worker import failure_of
from kfc_runtime.home import Home
from kfc_schemas import codec
from kfc_schemas import events as ev
from kfc_schemas.address import Entry, Queue, end_of, start_of
from kfc_schemas.errors import KfcError
from kfc_schemas.evidence import KernelBaseline, KernelEvidence
from kfc_schemas.fold import fold
from kfc_schemas.spec import Repair, RunPolicy
from kfc_schemas.values import Call, Claim, ToolSpec, Usage, Verdict
from kfc_text.showing import clip
from tests.support.memory import MemoryBlobs, MemoryLog, submission

TITLE = "KASAN: use-after-free Read in foo_read"
EVIDENCE = KernelBaseline(runs=(), run_seconds=2, runs_needed=3, accelerator="tcg", build_id="b", build_cached=True)
BASELINE = ev.BaselineDone(reason="crashed", title=TITLE, detail="foo_read+0x10/0x80", evidence=EVIDENCE)
FLAKY = replace(BASELINE, flaky=True)
BASH = ToolSpec(name="bash", description="Run a command.", parameters={"type": "object"})
CLAIMS = {"covered": Claim("coverage", True, "every line ran"), "untested": Claim("selftests", False, "no test ran")}
OUTAGE = ev.WorkFailed(kind="infrastructure", message="out of order")


def called(name, **arguments):
    return Call(name=name, arguments=json.dumps(arguments), id="id")


SUBMIT = called("submit", subject="foo: mend it", explanation="It was broken.")
GIVE_UP = called("give_up", reason="no idea")


def trying(*diffs):
    """One reply for each patch, which writes and submits it."""
    return [(called("bash", command=f"write {diff}"), SUBMIT) for diff in diffs]


FAULTS = {
    "incomplete": {"verdict": Verdict.SAME_CRASH},
    "strict": {"sign": "changed-behaviour"},
    "narrow": {"sign": "fails-on-both"},
}
OBJECT = called("object", reason="The manual allows it.")


def comparing(*programs):
    """One reply for each program, which runs it and objects if that is allowed."""
    return [(called("compare", program=program), OBJECT) for program in programs]


def toy_reply(request, queue, blobs, baseline=BASELINE):
    match request:
        case ev.BaselineRequested():
            return baseline
        case ev.ToolsRequested():
            return ev.ToolsOffered(tools=(BASH,) if queue == Queue.SANDBOX else ())
        case ev.ToolCall():
            verb, _, rest = json.loads(request.arguments).get("command", "").partition(" ")
            output = f"HEAD{'x' * int(rest)}TAIL" if verb == "print" else f"ran {verb} {rest}"
            diff = blobs.add(rest.encode()) if verb == "write" else None
            where = {"attempt": request.attempt, "step": request.step, "index": request.index}
            return ev.ToolResult(**where, output=clip(output, MAX_OUTPUT_CHARS), diff=diff)
        case ev.ComparisonRequested(program=word):
            fault = FAULTS.get(word) if word in blobs.stored[request.diff.digest].decode().split() else None
            found = {"ran": False} if word.startswith("garbled") else fault or {"passes": True}
            program = blobs.add(word.encode())
            return ev.ComparisonDone(
                attempt=request.attempt, program=program, reason=f"ran {word}", detail="its output", seconds=10, **found
            )
        case ev.PatchSubmitted():
            word, *rest = blobs.stored[request.diff.digest].decode().split()
            verdict = {"flagged": "fixed", "lucky": "same-crash" if request.confirmation else "fixed"}.get(word, word)
            return ev.ValidationDone(
                attempt=request.attempt,
                round=request.round,
                verdict=Verdict(verdict),
                reason=f"judged {word}",
                flags=("deleted-warning: foo.c",) if word == "flagged" else (),
                detail=f"console of {word}",
                remarks=("compiler: unused variable",) if "untidy" in rest else (),
                evidence=KernelEvidence(claims=tuple(CLAIMS[word] for word in rest if word in CLAIMS)),
            )


class World:
    """`plans` hold each attempt's replies and `challenger` every challenge's, for `settle`. `run` asks the endpoint."""

    def __init__(
        self, *plans, baseline=BASELINE, task=None, blobs=None, challenger=(), effort="usual", report=None, **repair
    ):
        self.plans, self.baseline, self.challenger = plans, baseline, challenger
        self.blobs = blobs or MemoryBlobs()
        task = task or Repair(**{"attempts": len(plans) or 1, "endpoint_checked": True} | repair)
        target = {"policy": RunPolicy(effort=effort), "report": report and self.blobs.add(report)}
        self.log = MemoryLog(submission(self.blobs, task=task, **target), self.blobs)
        self.states = [self.log.job]

    @property
    def job(self):
        return self.states[-1]

    @property
    def chosen(self):
        patch = self.job.end.patch
        return patch and self.blobs.stored[patch.digest].decode()

    def events(self, kind):
        return [record.event for record in self.log.records if isinstance(record.event, kind)]

    def append(self, entry):
        if appended := self.log.append(Entry(entry.address, codec.decode(codec.encode(entry.event)))):
            self.states.append(fold(self.log.records[-1:], self.job))
        return appended

    def decide(self):
        while entries := decide(self.job):
            assert any([self.append(entry) for entry in entries]), f"stuck on {entries}"  # noqa: C419

    def waiting(self):
        return [
            entry for entry in self.job.pending.values() if entry.address.queue != Queue.INLINE and not self.job.end
        ]

    def answer(self, asked, reply=None):
        self.append(Entry(asked.address.reply, reply or self.planned_reply(asked)))

    def planned_reply(self, asked):
        match request := asked.event:
            case ev.EndpointCheckRequested():
                return ev.EndpointChecked(model="planned")
            case ev.BriefRequested():
                return ev.BriefReady(system="system", task="task", tools=(BASH,))
            case ev.ChallengeRequested():
                return ev.BriefReady(system="challenge", task="patch", tools=(BASH, *challenger_tools.SPECS))
            case ev.ModelRequested(attempt=attempt, step=step):
                plan = self.plans[attempt - 1] if attempt > 0 else self.challenger
                calls = plan[step - 1] if step <= len(plan) else (GIVE_UP,)
                usage = Usage(input_tokens=90, output_tokens=10, dollars=0.1)
                return ev.ModelReplied(attempt=attempt, step=step, model="planned", calls=calls, usage=usage, seconds=1)
            case ev.ReviewRequested(attempt=attempt, round=number):
                diff = self.blobs.stored[self.job.submission(attempt, number).patch.diff.digest]
                objections = ("It leaks.",) if b"doubtful" in diff else ()
                usage = Usage(input_tokens=5, dollars=0.01)
                return ev.ReviewDone(attempt=attempt, round=number, objections=objections, usage=usage)
        return toy_reply(request, asked.address.queue, self.blobs, self.baseline)

    def settle(self, failing=lambda request: False):
        """Serve the oldest request until the job ends."""
        self.decide()
        while not self.job.end:
            asked = self.waiting()[0]
            self.answer(asked, OUTAGE if failing(asked.event) else None)
            self.decide()
        return self

    def cancel(self):
        self.append(Entry(end_of(self.job.epoch), ev.JobCancelled()))

    def resume(self):
        self.append(Entry(start_of(self.job.epoch + 1), ev.JobResumed()))
        return self

    async def run(self):
        worker = ModelWorker(Home.from_settings())
        try:
            self.decide()
            while not self.job.end:
                asked = self.waiting()[0]
                try:
                    is_model = asked.address.queue == Queue.MODEL
                    self.answer(asked, await worker.handle(asked.event, self.log.work()) if is_model else None)
                except KfcError as error:
                    self.answer(asked, failure_of(error))
                self.decide()
        finally:
            await worker.close()
        return self
