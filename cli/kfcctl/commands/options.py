"""Arguments that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

JobId = Annotated[str, typer.Argument(metavar="JOB", help="A job's id, the start of one, or `last`.")]
Json = Annotated[bool, typer.Option("--json", help="Print only JSON on standard output.")]
Output = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write the best patch here, whatever its verdict.")
]
Apply = Annotated[
    bool, typer.Option("--apply", help="Apply the patch to the tree if it is `fixed` or `plausible`, with no flag.")
]
ApplyFlagged = Annotated[bool, typer.Option("--apply-flagged", help="As --apply, even if the patch is flagged.")]
Detach = Annotated[bool, typer.Option("--detach", help="Print the job's id and return. Needs KFC_NATS_URL.")]

Tree = Annotated[str, typer.Argument(metavar="TREE", help="A kernel source folder, or a git URL with --commit.")]
Commit = Annotated[str | None, typer.Option(metavar="REV", help="Use this commit, not the folder's working files.")]
Config = Annotated[Path, typer.Option(metavar="FILE", help="A full .config, or a fragment to put on tinyconfig.")]
TreeOrBug = Annotated[
    str,
    typer.Argument(metavar="TREE", help="A kernel source folder, a git URL with --commit, or a syzbot URL or mail."),
]
OptionalConfig = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A full .config, or a fragment. A syzbot bug brings its own.")
]
Clone = Annotated[
    str | None, typer.Option(metavar="DIR", help="Take a syzbot bug's commit from this repository, not from its host.")
]
OptionalRepro = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="C, a shell script or a static program. Without it a patch is only compiled."),
]
Vmcore = Annotated[Path | None, typer.Option(metavar="FILE", help="A memory dump of the crash. Needs --vmlinux.")]
Vmlinux = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The kernel that crashed, with debug info, for lines and dumps.")
]
Report = Annotated[Path | None, typer.Option(metavar="FILE", help="The crash report or console log.")]
Regression = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A program that must exit 0 on the patched kernel.")
]

Before = Annotated[
    str | None, typer.Option(metavar="DATE", help="Keep history, memory and commits from this day on out of the job.")
]
ExcludeFix = Annotated[
    list[str] | None, typer.Option(metavar="HASH", help="Keep this commit or history case out of the job. Repeats.")
]

FullConfig = Annotated[
    bool, typer.Option("--full-config", help="Build all of a large config, not just what is needed.")
]
Compiler = Annotated[
    str | None, typer.Option(metavar="NAME", help="Such as gcc-11 or clang. By default, the one that made the config.")
]
BuildImage = Annotated[str | None, typer.Option(metavar="IMAGE", help="Build with this container image's tools.")]

Image = Annotated[Path | None, typer.Option(metavar="FILE", help="Boot this disk image, not the built-in guest.")]
SshKey = Annotated[Path | None, typer.Option(metavar="FILE", help="The private key that logs in to --image.")]
SshUser = Annotated[str, typer.Option(metavar="NAME", help="The user in --image.")]
RootDevice = Annotated[str | None, typer.Option(metavar="DEV", help="The kernel's root= for --image.")]
GuestMemory = Annotated[int | None, typer.Option(metavar="MIB", min=128, help="Memory of each guest.")]
Cpus = Annotated[int | None, typer.Option(metavar="N", min=1, help="CPUs of each guest.")]
KernelArgs = Annotated[
    str, typer.Option(metavar="TEXT", help="Added to the kernel's command line.", show_default=False)
]

Runs = Annotated[
    int | None,
    typer.Option(metavar="N", min=1, help="Run the patched kernel exactly N times. [default: enough for p < 0.05]"),
]
MaxRuns = Annotated[int | None, typer.Option(metavar="N", min=1, help="The most patched runs to spend on a flaky bug.")]
RunSeconds = Annotated[
    float | None,
    typer.Option(metavar="S", min=0.1, help="Length of a patched run. [default: from the time to crash]"),
]
BaselineRuns = Annotated[int | None, typer.Option(metavar="N", min=1, help="Run the unpatched kernel N times.")]
BaselineSeconds = Annotated[
    float | None, typer.Option(metavar="S", min=0.1, help="How long an unpatched run may take to crash.")
]
