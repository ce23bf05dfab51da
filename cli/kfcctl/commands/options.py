"""Arguments that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

JobId = Annotated[str, typer.Argument(metavar="JOB", help="A job's id, the start of one, or `last`.")]
Json = Annotated[bool, typer.Option("--json", help="Print only JSON on standard output.")]
Output = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write the best patch here, whatever its verdict.")
]
Commit = Annotated[str | None, typer.Option(metavar="REV", help="Use this commit, not the folder's working files.")]
Vmlinux = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The kernel that crashed, with debug info, for lines and dumps.")
]
