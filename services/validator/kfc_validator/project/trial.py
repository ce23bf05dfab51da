"""Running a plan's steps on one tree."""

import re
import shlex
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from msgspec.structs import replace
from pathspec import GitIgnoreSpec

from kfc_bus.service import Work
from kfc_runtime.disk import blame_disk
from kfc_runtime.process import Finished, Listener
from kfc_runtime.waking import waking_timeout
from kfc_schemas.project import CommandRun, Findings, Plan, Step, Tally
from kfc_text.showing import one_line
from kfc_validator.project import backtraces, tallies
from kfc_validator.project.systems import for_test
from kfc_validator.project.transcript import Transcript
from kfc_workspace.rooms import Room
from kfc_workspace.threads import in_thread

BUILD_SECONDS = 3600
TEST_SECONDS = 900

Stage = Literal["setup", "build", "target", "regression"]


@dataclass
class Course:
    """What the trials of one request share."""

    work: Work
    plan: Plan
    from_contract: bool
    test_seconds: float = TEST_SECONDS
    commands: list[CommandRun] = field(default_factory=list)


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
    failure: BuildFailure | None = None
    build_output: bytes = b""
    fresh: "Callable[[], AbstractAsyncContextManager[Trial]] | None" = None
    outputs: dict[str | None, bytes] = field(default_factory=dict, init=False)
    """By test id; None is the suite."""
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
        """A command that serves several targets, or the suite too, runs once."""
        self._done = {}
        targets = {test_id: await self.target(test_id) for test_id in test_ids}
        if not with_suite:
            return Findings(targets=targets)
        self.course.work.progress(f"running the suite on {self.label}")
        return Findings(targets=targets, suite=await self._steps("regression", self.course.plan.regression_test, None))

    async def target(self, test_id: str) -> Tally:
        self.course.work.progress(f"running {test_id} on {self.label}")
        return await self._steps("target", self.course.plan.target_test, test_id)

    async def backtrace(self, test_id: str | None) -> str:
        """Runs the target, or the suite, once more. See `backtraces.read`."""
        plan, said = self.course.plan, ""
        for step in map(self._with_reports, plan.target_test if test_id else plan.regression_test):
            filled = backtraces.traced(for_test(step, test_id) if test_id else step)
            said += (await self.room.run(filled.argv, cwd=filled.cwd, env=filled.env, timeout=self._test_seconds)).text
        return said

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
        async with waking_timeout(None) as clock:
            finished = await self._run(stage, filled, self._test_seconds, transcript.add)
        if clock.was_stopped and not finished.ok and may_repeat:
            # Nobody read its output meanwhile, so it may have run into a time limit of its own.
            return await self._test_step(stage, step, filled, may_repeat=False)
        written = await self.room.new_reports()
        files = {name: data for name, data in written.items() if self._is_report(step, name)}
        read = partial(tallies.tally, step, finished, transcript, files, pattern_required=course.from_contract)
        return await in_thread(read), finished.output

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

    async def _run(self, stage: Stage, step: Step, limit: float, on_output: Listener | None = None) -> Finished:
        began = time.monotonic()
        finished = await self.room.run(step.argv, cwd=step.cwd, env=step.env, timeout=limit, on_output=on_output)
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
