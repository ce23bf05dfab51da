"""The events of a made-up kernel job, in which every text that comes from outside can be set."""

import json

from kfc_schemas import events as ev
from kfc_schemas.address import SUBMISSION, Address, Entry, end_of
from kfc_schemas.evidence import KernelBaseline, KernelEvidence, Run
from kfc_schemas.lessons import Lesson
from kfc_schemas.plans import Lead, SimilarCase
from kfc_schemas.spec import ChallengeBudget
from kfc_schemas.values import Call, Claim, Source, ToolSpec, Usage, Verdict
from tests.crash.logs import SYMBOLIZED
from tests.support.memory import submission

USAGE = Usage(input_tokens=1200, cached_tokens=200, output_tokens=30, dollars=0.25)
CONSOLE = b"[    1.0] foo: \xe9 ready\r\n" * 300 + SYMBOLIZED.encode() + b"[    9.0] halted\n" * 300
VARIANT = b"int main(void) { return 1; }\n"
OUTPUT = b"all that it printed\n"


def diff(text):
    return (
        f"--- a/foo.c\n+++ b/foo.c\n@@ -88,2 +88,2 @@\n \tint n;\n-\tpeek(n + 1);\n+\tpeek(n); /* {text} */\n".encode()
    )


def exchange(queue, stage, slot, request, reply):
    address = Address(queue, stage, slot)
    return [Entry(address, request), Entry(address.reply, reply)]


def step(blobs, number, text):
    where, slot = {"attempt": 1, "step": number}, f"e0-a1-s{number}"
    call = Call(name="bash", arguments=json.dumps({"command": f"echo {text}", text[:200]: [text]}))
    replied = ev.ModelReplied(**where, model=text, text=f"I think {text}", reasoning=text, calls=(call,), usage=USAGE)
    asked = ev.ToolCall(**where, index=0, name=text[:200], arguments=call.arguments)
    result = ev.ToolResult(**where, index=0, output=f"printed {text}", full_output=blobs.add(OUTPUT))
    return [
        *exchange("model", "model", slot, ev.ModelRequested(**where), replied),
        *exchange("sandbox", "tool", f"{slot}-c0", asked, result),
    ]


def challenge(blobs, patch, text):
    """It refutes the patch."""
    budget = ChallengeBudget(steps=1, programs=1, seconds=1, dollars=1)
    brief = ev.BriefReady(system=f"You challenge {text}", task=text, tools=())
    program, where = f"/* {text} */", {"attempt": -1, "step": 1}
    call = Call(name="compare", arguments=json.dumps({"program": program}))
    replied = ev.ModelReplied(**where, model=text, calls=(call,), usage=USAGE)
    asked = ev.ComparisonRequested(attempt=-1, diff=patch, program=program)
    found = {"reason": f"fires {text}", "detail": text, "verdict": Verdict.SAME_CRASH}
    done = ev.ComparisonDone(attempt=-1, program=blobs.add(program.encode()), **found)
    return [
        *exchange("model", "challenge", "e0-p", ev.ChallengeRequested(attempt=-1, diff=patch, budget=budget), brief),
        *exchange("model", "model", "e0-a-1-s1", ev.ModelRequested(**where), replied),
        *exchange("validator", "confirm", "e0-p-c", asked, done),
    ]


def kernel_job(blobs, text="words", flags=(), steps=1):
    """`blobs` is a `MemoryBlobs`."""
    crashed = Run(outcome="crash", seconds=1, title=text, console=blobs.add(CONSOLE))
    report = blobs.add(SYMBOLIZED.replace("a.out/7", f"{text}/7").encode())
    before = KernelBaseline(
        runs=(crashed,) * 6,
        run_seconds=2,
        runs_needed=3,
        accelerator="tcg",
        build_id="b",
        build_cached=True,
        report=report,
    )
    baseline = ev.BaselineDone(reason="6 of 6 runs crashed", title=f"KASAN: {text}", evidence=before)
    cases = (SimilarCase(id="c1", title=text, score=0.9, url="javascript:document.title='ran'"),)
    plan = ev.PlanReady(cases=cases, hypotheses=(Lead(text=f"Off by one: {text}"),), notes=(text,), usage=USAGE)
    tool = ToolSpec(name="bash", description=f"Runs {text}", parameters={"properties": {"command": {}}})
    brief = ev.BriefReady(system=f"You repair {text}", task=f"Fix the bug.\n\n{text}", tools=(tool,))
    where = {"attempt": 1, "round": 1}
    patch = ev.PatchSubmitted(**where, step=steps, diff=blobs.add(diff(text)), subject=f"foo: {text}", explanation=text)
    claims = (
        Claim("coverage", True, f"all changed lines ran in {text}"),
        Claim("selftests", False, "no selftest reaches the change"),
        Claim("neighbours", False, "a variant of the reproducer gets other results", blobs.add(VARIANT)),
    )
    after = KernelEvidence(runs=(Run(outcome="clean", seconds=2),) * 3, p_value=0.012, claims=claims)
    verdict = {"verdict": Verdict.FIXED, "reason": f"3 of 3 runs clean, {text}", "flags": flags}
    recalled = ev.MemoryRecalled(lessons=(Lesson(id="l", text=text),))
    review = ev.ReviewDone(**where, root_cause=text, objections=(f"It leaks {text}",))
    return [
        Entry(SUBMISSION, submission(blobs, source=Source(tree_id="0" * 64, origin=f"/src/{text}"))),
        *exchange("validator", "baseline", "e0", ev.BaselineRequested(), baseline),
        *exchange("planner", "plan", "e0", ev.PlanRequested(), plan),
        *exchange("memory", "recall", "e0", ev.MemoryRequested(), recalled),
        *exchange("model", "brief", "e0", ev.BriefRequested(), brief),
        *(entry for number in range(1, steps + 1) for entry in step(blobs, number, text)),
        *exchange("validator", "validate", "e0-p", patch, ev.ValidationDone(**where, **verdict, evidence=after)),
        *exchange("model", "review", "e0-p", ev.ReviewRequested(**where, timeout=60), review),
        Entry(end_of(0), ev.JobFinished(**where, **verdict, patch=patch.diff)),
    ]


async def append(bus, job, entries, blobs=None):
    for data in blobs.stored.values() if blobs else ():
        await bus.blobs.put(data)
    for entry in entries:
        assert await bus.log.append(job, entry)
