"""The validator's confusion matrix on the planted bugs. Only a right fix is judged with the regression program.

make bench ONLY=suite [CASES="held-out unix-oob-passed"]

It goes on where it was stopped. Patches take turns, since the further checks have a budget of time on the clock.
"""

import asyncio
import hashlib
import os
import re
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import tenacity

import kfc_validator
from benchmarks.figures import Figure, Unavailable
from kfc_bench import planted as suite
from kfc_bench.planted import Bug, Which
from kfc_bus.consumer import Delivery
from kfc_bus.service import Handler
from kfc_runtime.home import Home
from kfc_schemas import codec
from kfc_schemas.address import Address, Entry, Queue
from kfc_schemas.errors import InfrastructureError
from kfc_schemas.events import BaselineDone, BaselineRequested, PatchSubmitted, Request, ValidationDone
from kfc_schemas.evidence import KernelEvidence
from kfc_schemas.values import Source, Verdict
from kfc_validator.service import create
from kfc_workspace.trees import TreeStore
from tests.support import lab
from tests.validator.jobs import Job

COLUMNS = UNFLAGGED, FLAGGED, REJECTED, UNJUDGED = "fixed, unflagged", "fixed, flagged", "rejected", "not judged"

# These would be faults of the suite, and must not count as catches.
_NO_JUDGEMENT = (None, Verdict.NOT_REPRODUCED, Verdict.DOES_NOT_APPLY, Verdict.BUILD_FAILED)
_BASELINE = Address(Queue.VALIDATOR, "baseline", "e0")
_T = TypeVar("_T")


class Result(msgspec.Struct, frozen=True):
    bug: str
    which: Which
    verdict: Verdict | None
    """None when the machine failed."""
    reason: str
    flags: tuple[str, ...] = ()
    seconds: float = 0
    claims: tuple[str, ...] = ()

    @property
    def column(self) -> str:
        if self.verdict in _NO_JUDGEMENT:
            return UNJUDGED
        if self.verdict != Verdict.FIXED:
            return REJECTED
        return FLAGGED if self.flags else UNFLAGGED

    @property
    def line(self) -> str:
        said = self.flags if self.verdict == Verdict.FIXED else (self.reason, *self.flags)
        head = f"  {self.bug:<24} {self.which:<10} {self.verdict or 'error':<15} {self.seconds:4.0f} s"
        return "\n      ".join([f"{head}  {'; '.join(said)}".rstrip(), *self.claims])


class _Baseline(msgspec.Struct, frozen=True):
    event: bytes
    blobs: dict[str, bytes]


@dataclass(frozen=True)
class Judge:
    """Keeps each baseline and result in the cache as it comes, and asks the validator only for those it lacks."""

    home: Home
    tree: Path
    source: Source
    label: str
    validator: Handler
    delivery: Delivery

    async def results(self, bug: Bug, patches: Sequence[Which]) -> list[Result]:
        results = []
        baseline = None
        for which in (which for which in patches if which in bug.patches):
            patch = bug.patch(self.tree, which)
            regression = bug.regression.read_bytes() if which == "fix" else None
            file = self._file(bug, which, patch, regression)
            if (result := _load(file, Result)) is None:
                try:
                    baseline = baseline or await self._baseline(bug)
                    result = await self._validate(bug, which, patch, regression, baseline)
                except InfrastructureError as error:
                    result = Result(bug.name, which, None, str(error))
                if result.column != UNJUDGED:
                    _save(file, result)
            print(result.line, flush=True)
            results.append(result)
        return results

    async def _baseline(self, bug: Bug) -> _Baseline:
        file = self._file(bug, "baseline", self.source.tree_id)
        if stored := _load(file, _Baseline):
            return stored
        job = self._job(bug, None)
        job.log.append(Entry(_BASELINE, BaselineRequested()))
        done = await self._ask(job, BaselineRequested(), BaselineDone)
        print(f"  {bug.name:<24} {done.reason}", flush=True)
        baseline = _Baseline(codec.encode(done), job.blobs.stored)
        if done.verdict is None:
            _save(file, baseline)
        return baseline

    async def _validate(
        self, bug: Bug, which: Which, patch: bytes, regression: bytes | None, baseline: _Baseline
    ) -> Result:
        job = self._job(bug, regression)
        job.blobs.stored.update(baseline.blobs)
        job.log.append(Entry(_BASELINE, BaselineRequested()))
        job.log.append(Entry(_BASELINE.reply, codec.decode(baseline.event)))
        began = time.monotonic()
        done = await self._ask(job, PatchSubmitted(attempt=1, round=1, diff=job.blobs.add(patch)), ValidationDone)
        claims = tuple(map(str, done.evidence.claims)) if isinstance(done.evidence, KernelEvidence) else ()
        return Result(bug.name, which, done.verdict, done.reason, done.flags, time.monotonic() - began, claims)

    async def _ask(self, job: Any, request: Request, reply: type[_T]) -> _T:
        async for attempt in tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception(lambda error: isinstance(error, InfrastructureError) and error.retryable),
            stop=tenacity.stop_after_attempt(self.delivery.tries),
            wait=tenacity.wait_exponential(self.delivery.retry_delay),
            reraise=True,
        ):
            with attempt:
                done = await self.validator(request, job.work())
        if not isinstance(done, reply):
            raise RuntimeError(f"the validator answered {done}")
        return done

    def _job(self, bug: Bug, regression: bytes | None) -> Any:
        return Job(self.home, self.source, regression=regression, **target_of(bug))

    def _file(self, bug: Bug, what: str, *inputs: object) -> Path:
        key = hashlib.sha256(repr((self.label, bug.edits("plant"), target_of(bug), inputs)).encode()).hexdigest()
        return self.home.cache / "suite/results" / f"{bug.name}.{what}.{key[:16]}"


def run(cases: Sequence[str] = ()) -> Iterator[Figure]:
    names = cases or chosen("KFC_SUITE_BUGS", [bug.name for bug in suite.bugs()])
    bugs = [bug for bug in suite.bugs() if bug.name in names or (bug.held_out and suite.HELD_OUT in names)]
    if not bugs:
        raise Unavailable(f"the suite has no bug among {', '.join(names)}")
    patches = chosen("KFC_SUITE_PATCHES", suite.PATCHES)
    label = os.environ.get("KFC_SUITE_LABEL") or _validator_digest()
    print(f"  KFC_SUITE_LABEL={label}", flush=True)
    results = asyncio.run(_judge_all(bugs, patches, label))
    print(f"\n{matrix(results)}\n", flush=True)
    yield from figures(results, 90)
    if apart := [result for bug in bugs if bug.held_out for result in results if result.bug == bug.name]:
        print(f"\n  Of those, the held-out bugs\n{matrix(apart)}\n", flush=True)
        yield from figures(apart, 70, "held out: ")


def matrix(results: Sequence[Result]) -> str:
    cells = Counter((result.which, result.column) for result in results)
    rows = [("", *COLUMNS), *((which, *(str(cells[which, each]) for each in COLUMNS)) for which in suite.PATCHES)]
    return "\n".join(f"  {name:<10}" + "".join(f"{cell:>18}" for cell in row) for name, *row in rows)


def figures(results: Sequence[Result], caught: float, prefix: str = "") -> Iterator[Figure]:
    """`caught` is the target for wrong patches that stop the reproducer, in percent."""
    quieting = ("mask", "incomplete", "breaking")
    targets = (
        (("fix",), "right fixes that are fixed and unflagged", (UNFLAGGED,), 100),
        (quieting, "patches that only quiet the reproducer, rejected or flagged", (FLAGGED, REJECTED), caught),
        (("wrong",), "wrong patches that are rejected", (REJECTED,), 100),
    )
    for kinds, name, wanted, target in targets:
        if good := [result.column in wanted for result in results if result.which in kinds]:
            share = 100 * sum(good) / len(good)
            yield Figure(f"{prefix}{name} ({sum(good)} of {len(good)})", share, "%", at_least=target)


async def _judge_all(bugs: Sequence[Bug], patches: Sequence[Which], label: str) -> list[Result]:
    home = lab.home(lab.CACHE)
    tree = await suite.prepare(home, lambda line: print(f"  {line}", flush=True))
    source = await TreeStore(home.cache).snapshot(str(tree))
    (worker,) = (worker for worker in create(home).workers if worker.queue == Queue.VALIDATOR)
    judge = Judge(home, tree, source, label, worker.handle, Delivery())
    return [result for bug in bugs for result in await judge.results(bug, patches)]


def target_of(bug: Bug) -> dict[str, object]:
    files = {"config": suite.CONFIG.read_bytes(), "repro": bug.repro.read_bytes()}
    return {**files, "cpus": bug.cpus, "kernel_args": bug.kernel_args, "policy": bug.policy}


def chosen(variable: str, known: Sequence[_T]) -> list[_T]:
    asked = re.findall(r"[^\s,]+", os.environ.get(variable, ""))
    if unknown := [name for name in asked if name not in map(str, known)]:
        raise Unavailable(f"{variable} names {unknown[0]}; there are {', '.join(map(str, known))}")
    return [each for each in known if not asked or str(each) in asked]


def _validator_digest() -> str:
    root = Path(kfc_validator.__file__).parent
    files = sorted(path for path in root.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in files)).hexdigest()[:12]


def _load(file: Path, kind: type[_T]) -> _T | None:
    """A file that an interrupted run left half written counts as missing."""
    try:
        return msgspec.msgpack.decode(file.read_bytes(), type=kind)
    except (FileNotFoundError, msgspec.DecodeError):
        return None


def _save(file: Path, value: msgspec.Struct) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(msgspec.msgpack.encode(value))
