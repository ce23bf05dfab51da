"""The options that describe a kernel or a project. Each field has the name that the library gives it."""

# ruff: noqa: RUF009

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from kfc_schemas.errors import BadInput
from kfc_text.showing import one_line
from kfcctl.groups import given, option

if TYPE_CHECKING:
    from kfc import Kernel, Project

_crash = partial(option, title="The crash")
_build = partial(option, title="The kernel's build")
_guest = partial(option, title="The guests")
_runs = partial(option, title="The runs")
_further = partial(option, title="The further checks")
_tests = partial(option, title="The project's tests")
_where = partial(option, title="Where the project's commands run")


@dataclass(frozen=True, kw_only=True)
class EffortOptions:
    quick: bool = _further("--quick", "Leave out the further checks of a patch that passes.", False)
    thorough: bool = _further("--thorough", "Give the further checks 15 minutes, not 3.", False)


@dataclass(frozen=True, kw_only=True)
class KernelOptions(EffortOptions):
    config: Path | None = option("--config FILE", "A kernel's full .config, or a fragment to put on tinyconfig.")
    repro: Path | None = option("--repro FILE", "The reproducer: C, a shell script or a static program.")
    report: Path | None = option("--report FILE", "The crash report or console log.")
    regression: Path | None = _crash("--regression FILE", "A program that must exit 0 on the patched kernel.")
    vmcore: Path | None = _crash("--vmcore FILE", "A memory dump of the crash. Needs --vmlinux.")
    vmlinux: Path | None = _crash("--vmlinux FILE", "The kernel that crashed, with debug info, for lines and dumps.")
    clone: str | None = _crash("--clone DIR", "Take a syzbot bug's commit from this repository, not from its host.")
    full_config: bool = _build("--full-config", "Build all of a large config, not just what is needed.", False)
    compiler: str | None = _build("--compiler NAME", "Such as gcc-11 or clang. [default: the one that made the config]")
    build_image: str | None = _build("--build-image IMAGE", "Build with this container image's tools.")
    image: Path | None = _guest("--image FILE", "Boot this disk image, not the built-in guest.")
    ssh_key: Path | None = _guest("--ssh-key FILE", "The private key that logs in to --image.")
    ssh_user: str = _guest("--ssh-user NAME", "The user in --image.", "root")
    root_device: str | None = _guest("--root-device DEV", "The kernel's root= for --image.")
    memory_mib: int | None = _guest("--guest-memory MIB", "Memory of each guest.")
    cpus: int | None = _guest("--cpus N", "CPUs of each guest.")
    kernel_args: str = _guest("--kernel-args TEXT", "Added to the kernel's command line.", "")
    runs: int | None = _runs("--runs N", "Run the patched kernel exactly N times. [default: enough for p < 0.05]")
    max_runs: int | None = _runs("--max-runs N", "The most patched runs to spend on a flaky bug.")
    run_seconds: float | None = _runs("--run-seconds S", "Length of a patched run. [default: from the time to crash]")
    baseline_runs: int | None = _runs("--baseline-runs N", "Run the unpatched kernel N times.")
    baseline_seconds: float | None = _runs("--baseline-seconds S", "How long an unpatched run may take to crash.")
    fresh_baseline: bool = _runs("--fresh-baseline", "Run the unpatched kernel even if an earlier job has.", False)

    def target(self) -> "Kernel":
        from kfc import Kernel

        return Kernel(**vars(self))


@dataclass(frozen=True, kw_only=True)
class EnvironmentOptions:
    backend: Literal["local", "current", "image", "oci", "container", "auto"] | None = _where(
        "--environment-backend", "current has no isolation. [default: local]"
    )
    image: str | None = _where("--environment-image IMAGE", "A local image with the project's toolchain.")
    container: str | None = _where("--environment-container NAME", "A running container with the toolchain.")


@dataclass(frozen=True, kw_only=True)
class ProjectOptions(EnvironmentOptions, EffortOptions):
    test_ids: list[str] | None = option("--test-id --failing-test ID", "A project's failing test. Repeats.")
    failure_output: Path | None = _tests(
        "--failure-output --failing-output FILE", "What it printed; - is standard input."
    )
    run_baseline: bool = _tests(
        "--baseline/--no-baseline", "Run the tests unpatched first, or trust --failure-output.", True
    )
    jobs: int | None = _tests("--jobs -j N", "Parallel jobs of the build.")
    command_seconds: float | None = _tests("--command-timeout S", "Seconds for each of a project's commands.")
    test_seconds: float | None = _tests("--test-timeout S", "Seconds for each test command, whatever a build may take.")
    env: list[str] | None = _tests("--env NAME=VALUE", "Set a variable for a project's commands. Repeats.")

    def target(self) -> "Project":
        from kfc import Project

        variables = {}
        for setting in self.env or ():
            name, equals, variables[name] = setting.partition("=")
            if not equals:
                raise BadInput(f"--env takes NAME=VALUE, as in --env TZ=UTC, and was given {one_line(name, 80)!r}")
        chosen = {name: value for name, value in vars(self).items() if value is not None and name != "env"}
        return Project(**chosen, env=variables)


def target_of(
    tree: str, kernel: KernelOptions, project: ProjectOptions, *, is_kernel: bool | None = None
) -> "Kernel | Project":
    """No option of the other kind of target is passed over in silence. `is_kernel` is known without the tree."""
    # The kernel's group gets the flags that both kinds have.
    effort = EffortOptions(quick=kernel.quick, thorough=kernel.thorough)
    for_kernel, for_project = (
        [flag for flag in given(each) if flag not in given(effort)] for each in (kernel, project)
    )
    if for_kernel and for_project:
        raise BadInput(f"{for_kernel[0]} is for a kernel and {for_project[0]} is for a project; give one kind")
    if for_kernel or (not for_project and (Path(tree, "Kbuild").is_file() if is_kernel is None else is_kernel)):
        return kernel.target()
    return replace(project, **vars(effort)).target()
