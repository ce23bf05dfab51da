"""The `config` tool."""

from dataclasses import dataclass
from typing import ClassVar

from pydantic import BaseModel, Field

from kfc_bus.service import Work
from kfc_schemas.events import ToolCall
from kfc_schemas.job import Job
from kfc_validator.kernel.bench import Bench
from kfc_validator.kernel.build import options
from kfc_validator.kernel.build.options import Options


@dataclass(frozen=True)
class ShowConfig:
    """Show options of the config that the job's kernel is built with."""

    name: ClassVar[str] = "config"
    bench: Bench
    work: Work
    call: ToolCall

    class Args(BaseModel, extra="forbid"):
        names: str = Field(
            default="", description="Parts of names, such as `KASAN PREEMPT`. By default, every option that is set."
        )

    @staticmethod
    def is_for(job: Job) -> bool:
        return job.spec.target.kind == "kernel"

    async def __call__(self, args: Args) -> str:
        job, blobs = self.work.job, self.work.blobs
        given = options.read(await blobs.get(job.kernel.config))
        built = job.kernel_baseline.config
        return listed(options.read(await blobs.get(built)) if built else given, given, args.names)


def listed(built: Options, given: Options, names: str) -> str:
    """A cut kernel leaves out much of the user's config, with which a patch must work too."""
    parts = [word.removeprefix("CONFIG_") for word in names.upper().replace(",", " ").split()]
    lines = []
    for name in sorted({*built, *given}):
        value, theirs = built.get(name, "n"), given.get(name)
        if any(part in name for part in parts) if parts else value != "n":
            lines.append(
                f"CONFIG_{name}={value}" + (f"  (the user's: {theirs})" if theirs not in (None, value) else "")
            )
    return "\n".join(lines) or "No option of such a name is set."
