"""Running git on the host."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from kfc_runtime.process import spawned
from kfc_schemas.errors import InfrastructureError
from kfc_text.showing import one_line, readable

# Set when we are started from a hook or an alias. They would point git at another repository.
_REPOSITORY_VARIABLES = {
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_NAMESPACE",
    "GIT_PREFIX",
}

# The user named the repository, so its owner does not matter; but it may neither start a program nor fetch.
READ_ONLY = ("-c", "safe.directory=*", "-c", "core.fsmonitor=false", "-c", "protocol.allow=never")


def users_environment() -> dict[str, str]:
    """For the user's repositories and remotes, where their ignore files and credentials count."""
    inherited = {name: value for name, value in os.environ.items() if name not in _REPOSITORY_VARIABLES}
    return inherited | {"LC_ALL": "C", "GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0"}


def clean_environment(git_dir: Path) -> dict[str, str]:
    """For our own repositories, where the result must not depend on anyone's settings."""
    return {
        "PATH": os.environ.get("PATH", os.defpath),
        "LC_ALL": "C",
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_ATTR_NOSYSTEM": "1",
        "GIT_DIR": str(git_dir),
    }


@dataclass(frozen=True)
class Answer:
    ok: bool
    output: bytes
    errors: str

    @property
    def line(self) -> str:
        return os.fsdecode(self.output).removesuffix("\n")

    @property
    def names(self) -> list[str]:
        """The output of a command that was given `-z`."""
        return os.fsdecode(self.output).split("\0")[:-1]

    @property
    def reason(self) -> str:
        lines = self.errors.splitlines()
        causes = [line.split(": ", 1)[1] for line in lines if line.startswith(("error: ", "fatal: ", "ssh: "))]
        return one_line("; ".join(dict.fromkeys(causes or lines)))

    def checked(self) -> "Answer":
        if not self.ok:
            raise InfrastructureError(f"git failed: {self.reason}")
        return self


Git = Callable[..., Awaitable[Answer]]
"""`git`, with its folder and environment settled."""


async def git(*arguments: str | Path, cwd: Path, env: Mapping[str, str], stdin: bytes = b"") -> Answer:
    pipe = asyncio.subprocess.PIPE
    async with spawned(["git", *arguments], cwd=cwd, env=env, stdin=pipe, stdout=pipe, stderr=pipe) as process:
        output, errors = await process.communicate(stdin)
    return Answer(process.returncode == 0, output, readable(errors))


def create_git_dir(path: Path) -> None:
    """The least that git takes for a repository: no hooks, no templates, and no process to start."""
    for folder in ("objects/info", "refs"):
        (path / folder).mkdir(parents=True, exist_ok=True)
    (path / "HEAD").write_text("ref: refs/heads/main\n")


def quote(path: str) -> bytes:
    """A path in git's C style."""
    escaped = (b"\\%03o" % byte if byte < 32 or byte in b'"\\' else bytes([byte]) for byte in os.fsencode(path))
    return b'"%s"' % b"".join(escaped)
