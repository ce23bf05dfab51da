"""What a job is given. Each field means what the option of `kfcctl` means, and has the same default."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal

import msgspec

from kfc.inputs import File, Inputs, KernelFiles, guest_image, read_file
from kfc.project_inputs import checked_id, checked_variables, environment_choice
from kfc_crash.decoding import decode
from kfc_history.cutoff import parse_cutoff
from kfc_schemas import spec
from kfc_schemas.defaults import with_defaults
from kfc_schemas.drivers import DRIVERS, Driver
from kfc_schemas.earlier import Earlier
from kfc_schemas.errors import BadInput
from kfc_schemas.project import Backend, ProjectTarget
from kfc_schemas.spec import Limits, Price, RunPolicy
from kfc_schemas.values import Depth
from kfc_schemas.wire import Effort
from kfc_text.showing import one_line


@dataclass(frozen=True, kw_only=True)
class _Checked:
    quick: bool = False
    thorough: bool = False

    @property
    def effort(self) -> Depth:
        if self.quick and self.thorough:
            raise BadInput("--quick leaves out the checks that --thorough gives more time; give one of them")
        return "quick" if self.quick else "thorough" if self.thorough else "usual"


@dataclass(frozen=True, kw_only=True)
class Kernel(_Checked):
    """A crash, and how to build and run the kernel that has it."""

    config: File | None = None
    """Only a syzbot bug does without, as it brings its own."""
    repro: File | None = None
    report: File | None = None
    regression: File | None = None
    vmcore: Path | None = None
    vmlinux: Path | None = None
    clone: str | None = None
    """A repository that has a syzbot bug's commit."""
    full_config: bool = False
    compiler: str | None = None
    build_image: str | None = None
    image: Path | None = None
    ssh_key: Path | None = None
    ssh_user: str = "root"
    root_device: str | None = None
    memory_mib: int | None = None
    cpus: int | None = None
    kernel_args: str = ""
    runs: int | None = None
    max_runs: int | None = None
    run_seconds: float | None = None
    baseline_runs: int | None = None
    baseline_seconds: float | None = None
    fresh_baseline: bool = False

    kind: ClassVar[Literal["kernel"]] = "kernel"

    def read(self) -> KernelFiles:
        if self.clone:
            raise BadInput("--clone goes with a syzbot URL or mail in place of TREE")
        if self.config is None:
            raise BadInput("--config is missing; only a syzbot URL or mail in place of TREE brings its own")
        return KernelFiles(
            self.config,
            self.repro,
            self.report,
            self.regression,
            self.vmcore and Path(self.vmcore),
            self.vmlinux and Path(self.vmlinux),
            image=guest_image(self.image, self.ssh_key, self.ssh_user, self.root_device),
            policy=RunPolicy(**_given(self, *RunPolicy.__struct_fields__)),
            **_given(self, "memory_mib", "cpus", "kernel_args", "full_config", "compiler", "build_image"),
        )


@dataclass(frozen=True, kw_only=True)
class Project(_Checked):
    """Failing tests, and how to run them. Without ids, the targets are the tests that fail."""

    test_ids: Sequence[str] = ()
    failure_output: File | None = None
    run_baseline: bool = True
    backend: Backend | Literal["oci", "auto"] | None = None
    image: str | None = None
    container: str | None = None
    jobs: int | None = None
    command_seconds: float | None = None
    test_seconds: float | None = None
    env: Mapping[str, str] = field(default_factory=dict)

    kind: ClassVar[Literal["project"]] = "project"

    def read(self) -> Inputs:
        files = Inputs()
        ids = tuple(dict.fromkeys(map(checked_id, _listed(self.test_ids))))
        text = None if self.failure_output is None else decode(read_file(self.failure_output, "failure output"))
        if not self.run_baseline and not (ids and text):
            raise BadInput("--no-baseline takes the failure on trust, so it needs --test-id and --failure-output")
        files.title = one_line(", ".join(ids)) or None
        files.target = ProjectTarget(
            test_ids=ids,
            failure_output=files.keep(text.encode(errors="replace")) if text else None,
            environment=environment_choice(self.backend, self.image, self.container),
            variables=checked_variables(self.env),
            **_given(self, "run_baseline", "jobs", "command_seconds", "test_seconds", "effort"),
        )
        return files


@dataclass(frozen=True, kw_only=True)
class Repair:
    """Find a patch. None leaves a choice to the settings, the driver or the kind of target."""

    driver: Driver = "model"
    trajectory: File | None = None
    model: str | None = None
    reasoning_effort: Effort | None = None
    price: Price | None = None
    tool_mode: Literal["auto", "native", "text"] = "auto"
    attempts: int = 1
    all_attempts: bool = False
    limits: Limits = field(default_factory=Limits)
    trace: bool | None = None
    planner: bool | None = None
    memory: bool | None = None
    review: bool | None = None
    challenge: bool | None = None
    head_start: bool | None = None
    reproduce: bool | None = None
    good: str | None = None
    """A revision without the bug, from which to bisect first."""
    before: str | None = None
    excluded_fixes: Sequence[str] = ()

    stored_as: ClassVar[type[spec.Repair]] = spec.Repair

    def stored(self, files: Inputs, kind: str, earlier: Earlier | None = None) -> spec.Repair:
        """The task as the log holds it, for this kind of target. What else the job needs of it goes into `files`."""
        if (traits := DRIVERS.get(self.driver)) is None:
            raise BadInput(f"there is no driver {self.driver}; there are {', '.join(DRIVERS)}")
        if not (traits.makes_attempts or earlier) and (kind != "kernel" or self.planner is False):
            raise BadInput("--driver history tries the known fixes of a kernel crash, which takes the planner")
        files.cutoff = parse_cutoff(self.before, _listed(self.excluded_fixes))
        given = _given(self, *spec.Repair.__struct_fields__) | {
            "kind": self.stored_as.__struct_config__.tag,
            "trajectory": files.add_trajectory(self.trajectory, wanted=traits.is_recorded),
            "bisect": None if self.good is None else Bisect(self.good).stored(),
            "aids": _given(self, "trace", "planner", "memory"),
            "earlier": earlier,
        }
        task = with_defaults(msgspec.to_builtins(given), kind, files.trajectory)
        try:
            return msgspec.convert(task, self.stored_as)
        except msgspec.ValidationError as error:
            raise BadInput(f"the task is not valid: {error}") from None


@dataclass(frozen=True, kw_only=True)
class Reproduce(Repair):
    """Only find a reproducer for a kernel's report. The fields that concern patches have no effect."""

    stored_as: ClassVar[type[spec.Repair]] = spec.Reproduce

    def stored(self, files: Inputs, kind: str, earlier: Earlier | None = None) -> spec.Repair:
        if kind != "kernel":
            raise BadInput("a reproducer is found only for a kernel's crash")
        if files.target.repro:
            raise BadInput("this crash has a reproducer already; `kfcctl fix` takes it")
        if not (task := super().stored(files, kind, earlier)).traits.makes_attempts:
            raise BadInput(f"--driver {self.driver} writes no programs")
        return task


@dataclass(frozen=True)
class Validate:
    """Judge a patch."""

    patch: File


@dataclass(frozen=True)
class Check:
    """Judge the tree's uncommitted change against HEAD."""

    base: str | None = None
    """A revision. The change is then all that the tree has gained since it forked from that."""


@dataclass(frozen=True)
class Bisect:
    """Find the commit that brought the failure in."""

    good: str
    """A revision without it."""
    max_builds: int | None = None
    own_tests: bool = False

    def stored(self) -> spec.Bisect:
        return spec.Bisect(**_given(self, *spec.Bisect.__struct_fields__))


Task = Bisect | Repair | Validate | Check


def _listed(words: Sequence[str]) -> Sequence[str]:
    """One string is a sequence of strings too, but nobody means its letters."""
    return [words] if isinstance(words, str) else words


def _given(arguments: object, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name, None)) is not None}
