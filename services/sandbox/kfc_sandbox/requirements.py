"""What the sandbox service needs from the machine."""

from kfc_runtime.requirements import program
from kfc_workspace.requirements import BUBBLEWRAP

REQUIREMENTS = (
    BUBBLEWRAP,
    program("prlimit", "util-linux", "limits the size of a command's files"),
    program("git", "git", "writes and applies patches"),
    program("patch", "patch", "lets the model apply a diff"),
)
