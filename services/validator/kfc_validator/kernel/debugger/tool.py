"""The `dump` tool: reads the kernel's memory as it was at the crash."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from pydantic import BaseModel, Field

from kfc_bus.service import Work
from kfc_bus.tools import Output
from kfc_crash.dumps.values import Action, Question
from kfc_schemas.errors import BadCall
from kfc_schemas.events import ToolCall
from kfc_schemas.job import Job
from kfc_validator.kernel.bench import Bench
from kfc_validator.kernel.debugger import guest_dumps
from kfc_validator.kernel.debugger.client import send
from kfc_validator.kernel.debugger.orders import Ask


@dataclass(frozen=True)
class ReadDump:
    """Read the memory of the unpatched kernel as it was at the crash. Your edits do not change it.

    stack: a task's numbered frames, with the crash's marked. frame: one frame's arguments and locals. print: a C
    expression, such as `*ctx`, `current->flags & 0x4`, `test_bit(3, &sk->sk_flags)`, `per_cpu(runqueues, 1).curr` or
    `*(struct file *)0xffff888003a1c000`; give `frame` to use its variables. Enum constants are known, and macros are
    not. cpus: what each CPU was running. tasks: every task's pid and state. dmesg: the end of the kernel's log, or the
    lines that hold `expression`.
    """

    name: ClassVar[str] = "dump"
    bench: Bench
    work: Work
    call: ToolCall

    class Args(BaseModel, extra="forbid"):
        action: Action = "stack"
        frame: int | None = Field(default=None, ge=0, le=10_000, description="A number from `stack`.")
        expression: str = Field(default="", max_length=500)
        pid: int | None = Field(
            default=None, ge=1, le=1 << 22, description="The task; by default the one that crashed."
        )

    @staticmethod
    def is_for(job: Job) -> bool:
        return job.spec.target.kind == "kernel" and bool(job.kernel.vmcore or job.kernel_baseline.dump)

    async def __call__(self, args: Args) -> Output:
        async with self.bench.storage.scratch() as folder:
            vmlinux, dump = await self._files(folder)
            order = Ask(os.fsencode(vmlinux), os.fsencode(dump), Question(**args.model_dump()))
            answer = await send(self.bench.storage, order, self.call.timeout)
        return Output(answer.text, answer.failed, answer.timed_out)

    async def _files(self, folder: Path) -> tuple[Path, Path]:
        job = self.work.job
        if users := job.kernel.vmcore:
            return Path(users.vmlinux_path), Path(users.path)
        if not job.kernel_baseline.dump:
            raise BadCall("This job has no dump of the crash. Work from the report and the source.")
        base = await self.bench.base(self.work)
        if base.id != job.kernel_baseline.build_id:
            raise BadCall("The kernel that was dumped is not on this machine. Work from the report and the source.")
        return base.vmlinux, await guest_dumps.fetch(job.kernel_baseline.dump, self.work.blobs, folder)
