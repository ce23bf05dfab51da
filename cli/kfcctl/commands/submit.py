"""Commands that start a job."""

import inspect
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from kfc_schemas.errors import BadInput
from kfcctl.commands import options as opt
from kfcctl.commands import project
from kfcctl.commands import repairing as rep

if TYPE_CHECKING:
    from kfc.inputs import KernelFiles

_SHARED_OPTIONS = ("tree", "patch", "commit", "apply", "apply_flagged", "results_dir", "detach", "json")
_PROJECT_OPTIONS = (
    *("test_id", "failure_output", "baseline", "jobs", "command_timeout", "test_timeout", "env"),
    *("environment_backend", "environment_image", "environment_container"),
)


def register(app: typer.Typer) -> None:
    app.command()(fix)
    app.command()(validate)
    app.command()(check)


def fix(
    context: typer.Context,
    tree: opt.TreeOrBug,
    config: opt.OptionalConfig = None,
    repro: opt.OptionalRepro = None,
    report: opt.Report = None,
    vmcore: opt.Vmcore = None,
    vmlinux: opt.Vmlinux = None,
    regression: opt.Regression = None,
    commit: opt.Commit = None,
    clone: opt.Clone = None,
    attempts: rep.Attempts = 1,
    all_attempts: rep.AllAttempts = False,
    output: opt.Output = None,
    apply: opt.Apply = False,
    apply_flagged: opt.ApplyFlagged = False,
    driver: rep.DriverOption = rep.Driver.model,
    trajectory: rep.Trajectory = None,
    model: rep.Model = None,
    reasoning_effort: rep.ReasoningEffort = None,
    price: rep.Price = None,
    tool_mode: rep.ToolModeOption = rep.ToolMode.auto,
    trace: rep.Trace = True,
    planner: rep.Planner = True,
    memory: rep.Memory = True,
    review: rep.Review = None,
    before: opt.Before = None,
    exclude_fix: opt.ExcludeFix = None,
    max_steps: rep.MaxSteps = None,
    max_rounds: rep.MaxRounds = None,
    max_experiments: rep.MaxExperiments = None,
    max_time: rep.MaxTime = None,
    max_tokens: rep.MaxTokens = None,
    max_cost: rep.MaxCost = None,
    context_tokens: rep.ContextTokens = None,
    command_timeout: rep.CommandTimeout = None,
    runs: opt.Runs = None,
    max_runs: opt.MaxRuns = None,
    run_seconds: opt.RunSeconds = None,
    baseline_runs: opt.BaselineRuns = None,
    baseline_seconds: opt.BaselineSeconds = None,
    full_config: opt.FullConfig = False,
    compiler: opt.Compiler = None,
    build_image: opt.BuildImage = None,
    image: opt.Image = None,
    ssh_key: opt.SshKey = None,
    ssh_user: opt.SshUser = "root",
    root_device: opt.RootDevice = None,
    guest_memory: opt.GuestMemory = None,
    cpus: opt.Cpus = None,
    kernel_args: opt.KernelArgs = "",
    detach: opt.Detach = False,
    json: opt.Json = False,
) -> None:
    """Reproduce a crash, find a patch and prove it."""
    rep.announce(context)
    from kfc import inputs, launch, syzbot_bug
    from kfcctl.results import Delivery
    from kfcctl.running import run

    extras = syzbot_bug.Extras()
    with syzbot_bug.filled_in(context.params, extras) as params:
        tree, commit, files = params["tree"], params["commit"], _kernel_files(params)
    extras.add_to(files)
    files.cutoff = inputs.parse_cutoff(before, exclude_fix)
    task = rep.repair_task(context.params, files)
    delivery = Delivery(json=json, output=output, apply=apply, apply_flagged=apply_flagged)
    run(launch.start(tree, commit, files, task, delivery, detach=detach))


def validate(
    context: typer.Context,
    tree: Annotated[str, typer.Argument(metavar="TREE", help="A kernel or a project, or a git URL with --commit.")],
    patch: Annotated[Path, typer.Argument(metavar="PATCH", help="A diff or a patch mail; - is standard input.")],
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="For a kernel: a .config or a fragment.")] = None,
    repro: Annotated[Path | None, typer.Option(metavar="FILE", help="For a kernel: the reproducer.")] = None,
    test_id: project.TestIds = None,
    report: opt.Report = None,
    regression: opt.Regression = None,
    commit: opt.Commit = None,
    apply: opt.Apply = False,
    apply_flagged: opt.ApplyFlagged = False,
    runs: opt.Runs = None,
    max_runs: opt.MaxRuns = None,
    run_seconds: opt.RunSeconds = None,
    baseline_runs: opt.BaselineRuns = None,
    baseline_seconds: opt.BaselineSeconds = None,
    full_config: opt.FullConfig = False,
    compiler: opt.Compiler = None,
    build_image: opt.BuildImage = None,
    image: opt.Image = None,
    ssh_key: opt.SshKey = None,
    ssh_user: opt.SshUser = "root",
    root_device: opt.RootDevice = None,
    guest_memory: opt.GuestMemory = None,
    cpus: opt.Cpus = None,
    kernel_args: opt.KernelArgs = "",
    failure_output: project.FailureOutput = None,
    baseline: project.Baseline = True,
    environment_backend: project.BackendOption = None,
    environment_image: project.Image = None,
    environment_container: project.Container = None,
    jobs: project.Jobs = None,
    command_timeout: project.CommandTimeout = None,
    test_timeout: project.TestTimeout = None,
    env: project.Env = None,
    results_dir: project.ResultsDir = None,
    detach: opt.Detach = False,
    json: opt.Json = False,
) -> None:
    """Judge a patch of your own. No model is needed.

    A kernel takes --config and --repro. A project takes --test-id; without one, its failing tests are the targets.
    """
    from kfc import launch
    from kfc.project_inputs import ProjectFiles
    from kfc_schemas.spec import Validate
    from kfcctl.results import Delivery
    from kfcctl.running import run

    files = _kernel_files(context.params) if _is_kernel_job(context) else ProjectFiles.from_options(context.params)
    if str(patch) == "-" == str(failure_output):
        raise BadInput("the patch and the failure output cannot both come from standard input")
    task = Validate(patch=files.add_patch(patch))
    delivery = Delivery(json=json, results=results_dir, apply=apply, apply_flagged=apply_flagged)
    run(launch.start(tree, commit, files, task, delivery, detach=detach))


def check(
    context: typer.Context,
    tree: Annotated[str, typer.Argument(metavar="[TREE]", help="A project or a kernel, in git.")] = ".",
    **options: Any,
) -> None:
    """Judge your uncommitted change against HEAD, as `validate` judges a patch.

    Without --test-id, the tests that fail at HEAD are the targets. A kernel takes --config and --repro.
    """
    from kfc.project_inputs import ProjectFiles
    from kfcctl import checking
    from kfcctl.results import Delivery
    from kfcctl.running import run

    files = _kernel_files(context.params) if _is_kernel_job(context) else ProjectFiles.from_options(context.params)
    delivery = Delivery(json=options["json"], results=options["results_dir"])
    run(checking.check(tree, files, delivery, detach=options["detach"]))


# It takes the options of `validate`, but for those that say where the patch comes from and goes.
_NOT_FOR_CHECK = ("context", "tree", "patch", "commit", "apply", "apply_flagged")
vars(check)["__signature__"] = inspect.Signature(
    [
        *list(inspect.signature(check).parameters.values())[:-1],
        *(each for name, each in inspect.signature(validate).parameters.items() if name not in _NOT_FOR_CHECK),
    ]
)


def _is_kernel_job(context: typer.Context) -> bool:
    """No option of the other kind of target is passed over in silence."""
    params = context.params
    given = [param for param in context.command.params if params[param.name or ""] not in (param.default, ())]
    for_project = [param.opts[0] for param in given if param.name in _PROJECT_OPTIONS]
    for_kernel = [param.opts[0] for param in given if param.name not in (*_PROJECT_OPTIONS, *_SHARED_OPTIONS)]
    if for_project and for_kernel:
        raise BadInput(f"{for_kernel[0]} is for a kernel and {for_project[0]} is for a project; give one kind")
    is_kernel = bool(for_kernel) or (not for_project and Path(params["tree"], "Kbuild").is_file())
    if is_kernel and not (params["config"] and params["repro"]):
        raise BadInput("validating a kernel patch needs --config and --repro")
    return is_kernel


def _kernel_files(params: dict[str, Any]) -> "KernelFiles":
    """Read the options that `fix` and `validate` share."""
    from kfc.inputs import KernelFiles, guest_image
    from kfc_schemas.spec import RunPolicy

    policy = rep.given(**{name: params[name] for name in RunPolicy.__struct_fields__})
    names = ("config", "repro", "report", "regression", "vmcore", "vmlinux")
    paths: dict[str, Any] = {name: params.get(name) and Path(params[name]) for name in names}
    return KernelFiles(
        **paths,
        image=guest_image(params["image"], params["ssh_key"], params["ssh_user"], params["root_device"]),
        policy=RunPolicy(**policy),
        memory_mib=params["guest_memory"],
        cpus=params["cpus"],
        **{name: params[name] for name in ("kernel_args", "full_config", "compiler", "build_image")},
    )
