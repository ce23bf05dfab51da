"""Running a plan's steps on one tree."""

import math
import re
import shlex
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal

from msgspec.structs import replace
from pathspec import GitIgnoreSpec

from kfc_bus.service import Work
from kfc_runtime.disk import blame_disk
from kfc_runtime.process import Finished, Listener
from kfc_runtime.waking import waking_timeout
from kfc_schemas.project import CommandRun, Findings, Plan, Standing, Step, Tally
from kfc_text.showing import one_line
from kfc_validator.project import probes, tallies, verdict
from kfc_validator.project.contract import selects
from kfc_validator.project.probes import backtraces
from kfc_validator.project.systems.scripting import PYTHON_SYSTEMS
from kfc_validator.project.systems.selectors import for_test, leaving_out
from kfc_validator.project.transcript import Transcript
from kfc_workspace.rooms import Room
from kfc_workspace.threads import in_thread

BUILD_SECONDS = 3600
TEST_SECONDS = 900
MAX_PICKED = 4
"""More tests than these are not worth a command each."""

_SETTLING_SECONDS = 2
_PROBE_SECONDS = 60

Stage = Literal["setup", "build", "target", "regression"]


@dataclass
class Course:
    """What the trials of one request share."""

    work: Work
    plan: Plan
    from_contract: bool
    test_seconds: float = TEST_SECONDS
    commands: list[CommandRun] = field(default_factory=list)

    def longest(self, *stages: Stage) -> float:
        return max((run.seconds for run in self.commands if run.stage in stages), default=0)


@dataclass(frozen=True)
class BuildFailure:
    stage: Stage
    step: Step
    finished: Finished

    @property
    def cause(self) -> str:
        if self.finished.timed_out:
            return f"`{shlex.join(self.step.argv)}` was stopped at the time limit"
        lines = self.finished.text.strip().splitlines() or [f"exit status {self.finished.status}"]
        errors = (line for line in lines if re.search(r"(?i)\berror\b|undefined", line))
        return one_line(next(errors, lines[-1]), 200)


@dataclass
class Trial:
    course: Course
    room: Room
    label: str
    purpose: str
    used_base: bool
    probe: str = ""
    failure: BuildFailure | None = None
    build_output: bytes = b""
    fresh: "Callable[[], AbstractAsyncContextManager[Trial]] | None" = None
    outputs: dict[str | None, bytes] = field(default_factory=dict, init=False)
    """By test id; None is the suite."""
    suite: Tally | None = field(default=None, init=False)
    """Of its last run."""
    _silent_after: float = field(default=0, init=False)
    """When the last command that hung printed its last."""
    _done: dict[str, tuple[Tally, bytes]] = field(default_factory=dict, init=False)

    def anew(self) -> "AbstractAsyncContextManager[Trial]":
        """The same build, without what the tests have left behind, where that can be had."""
        return self.fresh() if self.fresh else nullcontext(self)

    async def build(self) -> None:
        plan, limit = self.course.plan, self.course.work.job.project.command_seconds or BUILD_SECONDS
        stages: tuple[tuple[Stage, Sequence[Step]], ...] = (("setup", plan.setup), ("build", plan.build))
        for stage, steps in stages:
            for step in steps:
                self.course.work.progress(f"building {self.label}: {' '.join(step.argv)}")
                finished = await self._run(stage, self._with_reports(step), limit)
                self.build_output += finished.output
                if not finished.ok:
                    self.failure = BuildFailure(stage, step, finished)
                    return

    async def test(self, test_ids: Sequence[str], *, with_suite: bool = True) -> Findings:
        """A command that serves several targets, or the suite too, runs once. No suite runs into a target's hang."""
        self._done = {}
        targets = {test_id: await self.target(test_id) for test_id in test_ids}
        if not with_suite:
            return Findings(targets=targets)
        if hung := next((test_id for test_id, tally in targets.items() if tally.hung), None):
            self.outputs[None] = self.outputs[hung]
            return Findings(targets=targets, suite=targets[hung])
        return Findings(targets=targets, suite=await self._suite(self.course.plan.regression_test))

    async def suite_without(self, test_ids: Sequence[str]) -> Tally | None:
        """None if the runner cannot leave a test out."""
        plan = self.course.plan
        steps = [leaving_out(step, plan.target_test[0], test_ids) for step in plan.regression_test]
        return await self._suite(list(filter(None, steps))) if all(steps) else None

    async def _suite(self, steps: Sequence[Step]) -> Tally:
        self.course.work.progress(f"running the suite on {self.label}")
        self.suite = await self._steps("regression", steps, None)
        return self.suite

    def can_pick(self, names: Sequence[str]) -> bool:
        """Whether to run these results of the suite one by one. A contract's filter may want other ids."""
        steps, named = self.course.plan.target_test, self.course.work.job.project.test_ids
        is_known = all(step.selector and selects(step) for step in steps) or set(names) <= set(named)
        return 0 < len(names) <= MAX_PICKED and is_known and verdict.SUITE not in names

    async def sample(self, names: Sequence[str], expected: Standing) -> dict[str, Standing]:
        """What these results of the suite are in one more run. A test may fail only among the others."""
        self._done = {}
        found: dict[str, Standing] = {}
        if self.can_pick(names):
            found = {name: (await self.target(name)).tests.get(name, "missing") for name in names}
        if all(found.get(name) == expected or found.get(name) == "failed" for name in names):
            return found
        suite = await self._suite(self.course.plan.regression_test)
        whole: dict[str, Standing] = {verdict.SUITE: "passed" if suite.state == "passed" else "failed"}
        return {name: whole.get(name) or suite.tests.get(name, "missing") for name in names}

    async def target(self, test_id: str) -> Tally:
        self.course.work.progress(f"running {test_id} on {self.label}")
        return await self._steps("target", self.course.plan.target_test, test_id)

    async def stack(self, test_id: str | None, tally: Tally, root: Path) -> bytes:
        """Where a target, or the suite, crashes or hangs. A hang is followed only to a little past its last output."""
        plan, said = self.course.plan, ""
        if not (tally.hung or (tally.crashed and (plan.build or plan.system not in PYTHON_SYSTEMS))):
            return b""
        seconds = math.ceil(min(1.5 * self._silent_after, self._test_seconds)) + _SETTLING_SECONDS
        probe = backtraces.probe(seconds if tally.hung else None)
        limit = (seconds if tally.hung else self._test_seconds) + _PROBE_SECONDS
        async with self.anew() as again:
            for step in map(again._with_reports, plan.target_test if test_id else plan.regression_test):
                said += (await again._execute(for_test(step, test_id) if test_id else step, limit, probe)).text
        return (await in_thread(backtraces.read, said, root)).encode(errors="replace")

    async def collect(self, script: str, arguments: Sequence[str]) -> bytes:
        """What a probe's script prints. It goes by way of a file, as a command's output is cut."""
        await self.room.forget_reports()
        into = shlex.quote(f"{self.room.reports}/collected")
        await self._execute(Step(argv=tuple(arguments)), _PROBE_SECONDS, f"({script}) >{into} 2>/dev/null; exit")
        return b"".join(data for name, data in (await self.room.new_reports()).items() if name.endswith("/collected"))

    @property
    def _test_seconds(self) -> float:
        target = self.course.work.job.project
        return target.test_seconds or target.command_seconds or self.course.test_seconds

    async def _steps(self, stage: Stage, steps: Sequence[Step], test_id: str | None) -> Tally:
        done = []
        for step in steps:
            # The test id goes in last, so that nothing in it is taken for a placeholder.
            filled = self._with_reports(step) if test_id is None else for_test(self._with_reports(step), test_id)
            if repr(filled) not in self._done:
                self._done[repr(filled)] = await self._test_step(stage, step, filled)
            done.append(self._done[repr(filled)])
        self.outputs[test_id] = b"".join(output for _, output in done)
        return tallies.combined([tally for tally, _ in done])

    async def _test_step(self, stage: Stage, step: Step, filled: Step, may_repeat: bool = True) -> tuple[Tally, bytes]:
        course = self.course
        await self.room.forget_reports()
        transcript = Transcript((step.evidence_pattern, step.failure_pattern) if course.from_contract else ())
        times = [time.monotonic()] * 2

        def listen(chunk: bytes) -> None:
            times[1] = time.monotonic()
            transcript.add(chunk)

        async with waking_timeout(None) as clock:
            finished = await self._run(stage, filled, self._test_seconds, listen)
        if clock.was_stopped and not finished.ok and may_repeat:
            # Nobody read its output meanwhile, so it may have run into a time limit of its own.
            return await self._test_step(stage, step, filled, may_repeat=False)
        written = await self.room.new_reports()
        files = {name: data for name, data in written.items() if self._is_report(step, name)}
        read = partial(tallies.tally, step, finished, transcript, files, pattern_required=course.from_contract)
        if not finished.timed_out:
            return await in_thread(read), finished.output
        self._silent_after = times[1] - times[0]
        notice = f"\nThe test command timed out: it hangs, and was stopped after {self._test_seconds:g} s.\n"
        return await in_thread(read), finished.output + notice.encode()

    def _is_report(self, step: Step, name: str) -> bool:
        """A step that says where its reports go is heard only there: tests may write such files as their data."""
        if name.startswith("/"):
            return True
        if step.report_files:
            return GitIgnoreSpec.from_lines(step.report_files).match_file(name)
        return self.course.from_contract and not any(tallies.REPORTS in word for word in step.argv)

    def _with_reports(self, step: Step) -> Step:
        argv = tuple(word.replace(tallies.REPORTS, self.room.reports) for word in step.argv)
        env = {name: value.replace(tallies.REPORTS, self.room.reports) for name, value in step.env.items()}
        return replace(step, argv=argv, env=env)

    async def _execute(self, step: Step, limit: float, probe: str, on_output: Listener | None = None) -> Finished:
        if probe:
            step = replace(step, argv=probes.around(probe, step.argv), env=step.env | {"PROBE_ROOT": self.room.root})
        return await self.room.run(step.argv, cwd=step.cwd, env=step.env, timeout=limit, on_output=on_output)

    async def _run(self, stage: Stage, step: Step, limit: float, on_output: Listener | None = None) -> Finished:
        began = time.monotonic()
        finished = await self._execute(step, limit, self.probe, on_output)
        if not finished.ok:
            blame_disk(finished.text, self.room.scratch, on_its_word=stage in ("setup", "build"))
        run = CommandRun(
            stage=stage,
            argv=step.argv,
            cwd=step.cwd,
            status=finished.status,
            timed_out=finished.timed_out,
            seconds=round(time.monotonic() - began, 3),
            output=await self.course.work.blobs.put(finished.output),
            purpose=self.purpose,
        )
        self.course.commands.append(run)
        return finished
