"""The tools. Each is a class whose fields are its arguments, and whose docstring is for the client's model."""

from pathlib import Path
from typing import Any, ClassVar, Literal

import msgspec
from pydantic import BaseModel, Field

from kfc import Bisect, Client, Kernel, Limits, Project, Repair, Reproduce, Validate, backporting, revising
from kfc.reports import backports
from kfc_agent import challenger_tools, own_tools, search_tools
from kfc_bus.tools import describe
from kfc_sandbox.tools.bash import Bash
from kfc_sandbox.tools.diff import Diff
from kfc_sandbox.tools.edit import Edit
from kfc_sandbox.tools.history import GitBlame, GitLog, GitShow
from kfc_sandbox.tools.view import View
from kfc_schemas.defaults import MATCHES
from kfc_schemas.errors import BadInput
from kfc_schemas.values import ToolSpec
from kfc_text.showing import readable
from kfc_validator.kernel.compile_tool import Compile
from kfc_validator.kernel.config_tool import ShowConfig
from kfc_validator.kernel.debugger.tool import ReadDump
from kfc_validator.kernel.executed_tool import Executed
from kfc_validator.kernel.experiment_tool import Experiment
from kfcctl.mcp import answers
from kfcctl.mcp.answers import Answer, ask
from kfcctl.sequels import fix_and_target
from kfcctl.targets import KernelOptions, ProjectOptions, target_of

_JOB = "A job's id, the start of one, or `last`."
_THOUGHT = "Why you make this call. It goes into the job's log."
_JSON = "Answer in JSON, with every field."


class Tool(BaseModel, extra="forbid"):
    read_only: ClassVar[bool] = False

    async def run(self, client: Client) -> Answer:
        raise NotImplementedError

    def options(self, *but: str) -> dict[str, Any]:
        return self.model_dump(by_alias=True, exclude=set(but), exclude_defaults=True)


class _OnReports(Tool):
    read_only = True

    files: list[str] = Field(default=[], description="Paths of logs, mails or dumps.")
    text: str = Field(default="", description="The report itself, in place of files.")
    as_json: bool = Field(default=False, serialization_alias="json", description=_JSON)

    async def ask(self, words: str) -> Answer:
        if bool(self.files) == bool(self.text):
            raise BadInput("give either files or text")
        return await ask(words, self.options("files", "text"), *self.files or ["-"], stdin=self.text)


class Triage(_OnReports):
    """Say what crashed in a kernel log or memory dump, and which files and functions to suspect."""

    tree: str | None = Field(default=None, description="A source folder, for missing files and functions to suspect.")
    vmlinux: str | None = Field(default=None, description="The kernel that crashed, with debug info.")

    async def run(self, client: Client) -> Answer:
        return await self.ask("triage")


class History(_OnReports):
    """List the past kernel bugs that are most like a crash or a description, with their fixes."""

    count: int = Field(default=MATCHES, ge=1, le=100)

    async def run(self, client: Client) -> Answer:
        return await self.ask("history search")


class Trace(Tool):
    """Query the call graph of a folder of C source: callers, callees, a definition, or a path between two functions."""

    read_only = True

    action: Literal["callers", "callees", "def", "path"]
    symbol: str = Field(description="A name, or FILE:NAME for one of several.")
    tree: str
    to: str | None = Field(default=None, description="For path: the function that the chain ends in.")
    depth: int | None = Field(default=None, ge=1, description="For callers and callees: levels to follow.")
    as_json: bool = Field(default=False, serialization_alias="json", description=_JSON)

    async def run(self, client: Client) -> Answer:
        if (self.action == "path") != bool(self.to):
            raise BadInput("the action path and the argument `to` go together")
        options = self.options("action", "symbol", "to", *(() if self.action.startswith("call") else ("depth",)))
        return await ask(f"trace {self.action}", options, self.symbol, *filter(None, [self.to]))


class _Checked(Tool):
    quick: bool = Field(default=False, description="Leave out the further checks of a patch that passes.")
    thorough: bool = Field(default=False, description="Give those checks 15 minutes, not 3.")


class _OnTree(_Checked):
    tree: str = Field(description="A source folder, which is left unchanged, or a git URL with commit.")
    commit: str | None = Field(default=None, description="Use this commit, not the folder's working files.")

    async def start(self, client: Client, target: Kernel | Project, task: Bisect | Repair | Validate) -> Answer:
        return await answers.of_job(await client.submit(self.tree, target, task, commit=self.commit))


class _OnCrash(_Checked):
    config: Path | None = Field(default=None, description="The path of a kernel .config, or of a fragment.")
    report: Path | None = Field(default=None, description="The path of the crash report.")
    cpus: int | None = Field(default=None, description="Of each guest.")
    kernel_args: str | None = None
    compiler: str | None = Field(default=None, description="By default, the one that made the config.")

    def kernel(self) -> KernelOptions:
        return KernelOptions(**self.model_dump(include=set(KernelOptions.__dataclass_fields__), exclude_none=True))


class _OnKernel(_OnCrash):
    repro: Path | None = Field(default=None, description="The path of the reproducer: C, a script or static.")
    regression: Path | None = Field(default=None, description="The path of a program that must exit 0.")


class _OnProject(_Checked):
    test_ids: list[str] = []
    env: list[str] = Field(default=[], description="Variables for a project's commands, each as NAME=VALUE.")
    test_timeout: float | None = Field(default=None, description="Seconds for each of a project's test commands.")

    def project(self) -> ProjectOptions:
        return ProjectOptions(
            test_ids=self.test_ids or None,
            env=self.env or None,
            test_seconds=self.test_timeout,
            quick=self.quick,
            thorough=self.thorough,
        )


class _Driven(_Checked):
    max_steps: int = Field(default=200, description="How many calls the job allows.")
    max_rounds: int | None = Field(default=None, description="How many submitted patches it allows; 4 by default.")
    challenge: bool = Field(
        default=False,
        description="When a patch passes, take its challenger's seat. A fresh context does that best.",
    )

    def task(self) -> Repair:
        rounds = Limits().rounds if self.max_rounds is None else self.max_rounds
        return Repair(driver="external", challenge=self.challenge, limits=Limits(steps=self.max_steps, rounds=rounds))


class Fix(_Driven, _OnKernel, _OnTree):
    """Start a job on a kernel crash, reproduce it in QEMU, and return the job's id and task.

    Then work with bash, view, edit, compile, executed, experiment and dump, and call submit.
    Without repro, the first task is to write one with run_program; give_up goes on without.
    The first build of a kernel takes many minutes.
    """

    vmcore: Path | None = Field(default=None, description="The path of a memory dump. Needs vmlinux.")
    vmlinux: Path | None = None

    async def run(self, client: Client) -> Answer:
        return await self.start(client, self.kernel().target(), self.task())


class FindReproducer(_OnCrash, _OnTree):
    """Start a job on a kernel's report that has no reproducer, and return the job's id and task.

    Then read the source with bash and view, and try C programs with run_program until one gives the reported crash.
    The first build of a kernel takes many minutes.
    """

    quick: bool = Field(default=False, description="Shrink the reproducer for up to 45 s, not 3 minutes.")
    thorough: bool = Field(default=False, description="Shrink it for up to 15 minutes.")
    max_steps: int = Field(default=200, description="How many calls the job allows.")

    async def run(self, client: Client) -> Answer:
        task = Reproduce(driver="external", limits=Limits(steps=self.max_steps))
        return await self.start(client, self.kernel().target(), task)


class RepairProject(_Driven, _OnProject, _OnTree):
    """Start a job on a project's failing tests, run them, and return the job's id and task.

    Then work with bash, view and edit, and call submit.
    """

    test_ids: list[str] = Field(default=[], description="The failing tests. By default, all that fail.")

    async def run(self, client: Client) -> Answer:
        return await self.start(client, self.project().target(), self.task())


class ValidatePatch(_OnKernel, _OnProject, _OnTree):
    """Judge a finished patch. A kernel takes config and repro; a project's patch may bring its own tests."""

    patch: str = Field(description="The diff itself, or the path of a file that holds it.")

    async def run(self, client: Client) -> Answer:
        target = target_of(self.tree, self.kernel(), self.project())
        return await self.start(client, target, Validate(_file(self.patch)))


class Backport(_Driven, _OnKernel, _OnProject):
    """Carry a fix to other branches or trees, with a job for each, and return a table of them.

    Where the fix conflicts, this returns that job's task: adapt the fix with bash, view and edit, and call submit. Then
    call backport again with that job as fix, and no trees. The tool patch gives each job's mail.
    """

    fix: str = Field(description="A job, which brings its reproducer or tests, or the path of a patch.")
    trees: list[str] = Field(default=[], description="Folders, or branches or tags of the repository.")
    repository: str | None = Field(default=None, description="A folder or git URL. By default, the job's tree.")
    upstream: str | None = Field(default=None, description="The fix's commit in mainline.")

    async def run(self, client: Client) -> Answer:
        if self.fix == "-":
            raise BadInput("give a job or the path of a patch")
        with client.scope():
            fix, target = await fix_and_target(client, self.fix, self.kernel(), self.project())
            jobs = await backporting.submit(
                client, fix, self.trees, target, self.task(), self.repository, self.upstream
            )
            async for job in backporting.turns(client, jobs):
                if not (await job.ready()).end:
                    return await answers.of_job(job)
            rows = (await backporting.table_of(await client.session(), jobs)).rows
        return Answer(backports.as_text(rows, {}), facts={"trees": msgspec.to_builtins(rows)})


def _file(text_or_path: str) -> bytes | Path:
    return text_or_path.encode(errors="backslashreplace") if "\n" in text_or_path else Path(text_or_path)


class BisectHistory(_OnKernel, _OnProject, _OnTree):
    """Find the commit that brought a failure in, or else the range that holds it. It takes several builds.

    A kernel takes config and repro, and a project test_ids. A later job on the same failure is told the answer.
    """

    good: str = Field(description="A revision that does not have the failure.")
    max_builds: int | None = Field(default=None, description="40 by default.")
    own_tests: bool = Field(default=False, description="Run each commit's own version of a project's tests.")

    async def run(self, client: Client) -> Answer:
        task = Bisect(self.good, self.max_builds, self.own_tests)
        return await self.start(client, target_of(self.tree, self.kernel(), self.project()), task)


class _OnJob(Tool):
    job: str = Field(description=_JOB)


class Revise(_Driven, _OnJob):
    """Start a job that makes the next version of a job's patch from its review, and return the new job's id and task.

    Then work with bash, view and edit, and call submit with changes and replies. The tool patch gives the mails.
    """

    review: str = Field(description="The path of a thread or a mail, or comments that end in a newline.")
    in_reply_to: str | None = Field(default=None, description="The last version's Message-ID, if the review lacks it.")

    async def run(self, client: Client) -> Answer:
        with client.scope():
            job = await (await client.job(self.job)).state()
            target = (Kernel if job.spec.target.kind == "kernel" else Project)(quick=self.quick, thorough=self.thorough)
            revision = await revising.submit(
                client, job.id, [_file(self.review)], target, self.task(), self.in_reply_to
            )
        await revision.ready()
        return await answers.of_job(revision)


class Status(_OnJob):
    """Give a job's task and your last result once it is ready for a call, or its verdict once it has ended."""

    async def run(self, client: Client) -> Answer:
        return await answers.of_job(await client.job(self.job))


class Patch(_OnJob):
    """Give a job's best patch as a diff or a mail for `git am`, or a revision's replies. Nothing is applied or sent."""

    read_only = True

    format: Literal["diff", "mail", "replies"] = "diff"

    async def run(self, client: Client) -> Answer:
        result = await (await client.job(self.job)).peek()
        if self.format == "mail":
            return Answer(readable(await result.mail()))
        if self.format == "replies":
            return Answer(
                readable(b"\n".join((await result.replies()).values())) or f"Job {result.job} has no replies."
            )
        if result.patch is None:
            raise BadInput(f"job {result.job} has no patch; its status is {result.status}")
        return Answer(readable(result.patch))


class Cancel(_OnJob):
    """Stop a job, with its builds and guests."""

    async def run(self, client: Client) -> Answer:
        job = await client.job(self.job)
        if await job.cancel():
            return Answer(f"Cancelled job {job.id}")
        return Answer(f"Job {job.id} has already ended: {(await job.state()).status}")


class JobTool(_OnJob):
    """Call any tool that a job's task names, such as its own trace or history_search. The call is logged."""

    name: str
    arguments: dict[str, Any] = Field(default={}, description="Wrong ones are answered with those that it takes.")
    thought: str = Field(default="", description=_THOUGHT)

    async def run(self, client: Client) -> Answer:
        job = await client.job(self.job)
        return answers.of_call(await job.call(self.name, self.arguments, thought=self.thought), await job.peek())


OWN: dict[str, type[Tool]] = {
    "triage": Triage,
    "trace": Trace,
    "history": History,
    "fix": Fix,
    "reproduce": FindReproducer,
    "repair": RepairProject,
    "validate": ValidatePatch,
    "bisect": BisectHistory,
    "backport": Backport,
    "revise": Revise,
    "status": Status,
    "patch": Patch,
    "cancel": Cancel,
    "job_tool": JobTool,
}


def _in_a_job(spec: ToolSpec) -> ToolSpec:
    added = {name: {"type": "string", "description": text} for name, text in (("job", _JOB), ("thought", _THOUGHT))}
    schema = spec.parameters | {
        "properties": added | spec.parameters["properties"],
        "required": ["job", *spec.parameters.get("required", ())],
    }
    return ToolSpec(name=spec.name, description=f"In a job's copy of the tree: {spec.description}", parameters=schema)


_SERVED = (Bash, View, Edit, Diff, GitLog, GitBlame, GitShow, Compile, ShowConfig, Executed, Experiment, ReadDump)
_SUBMIT = msgspec.structs.replace(
    own_tools.SUBMIT,
    parameters=own_tools.SUBMIT_REVISED.parameters | {"required": own_tools.SUBMIT.parameters["required"]},
)
"""For a first patch and a revision alike."""
_INLINE = (_SUBMIT, own_tools.GIVE_UP, challenger_tools.COMPARE, challenger_tools.OBJECT, search_tools.RUN)
OF_JOBS = {
    spec.name: _in_a_job(spec)
    for spec in (*(describe(kind.name, kind.__doc__, kind.Args) for kind in _SERVED), *_INLINE)
}
"""Many clients list tools only once, so these are on offer before any job is."""
