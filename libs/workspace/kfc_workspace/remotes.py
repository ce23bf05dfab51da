"""Fetching a commit from a git URL into a repository of ours."""

import asyncio
import hashlib
import re
from collections.abc import Callable
from pathlib import Path

from kfc_runtime.process import run
from kfc_schemas.errors import BadInput
from kfc_text.showing import readable
from kfc_workspace.git import Answer, git, users_environment
from kfc_workspace.repository import SHA256_DIGITS, Repository

REACH_SECONDS = 20

_URL = re.compile(r"[a-z][a-z0-9+.-]*://|[\w.-]+@[\w.-]+:|[\w-]+(\.[\w-]+)+:", re.IGNORECASE)
_FULL_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}", re.IGNORECASE)
_SHORT_ID = re.compile(r"[0-9a-f]{4,39}", re.IGNORECASE)
_UNIQUE_ID = re.compile(r"[0-9a-f]{12,64}", re.IGNORECASE)
"""As long as the kernel's developers cite one."""
_PUBLIC_LINUX = re.compile(
    r"(?:https|git)://(?:git\.kernel\.org|kernel\.googlesource\.com)/pub/scm/linux/kernel/git(?:/\w[\w.+-]*)+/?"
    r"|https://github\.com/(?:torvalds/linux|gregkh/linux|google/k(?:a|m|t)san)(?:\.git)?/?",
    re.ASCII,
)


def is_url(tree: str) -> bool:
    return bool(_URL.match(tree)) and not Path(tree).exists()


def is_public_linux(url: str) -> bool:
    """Such trees have most of their history in common, and no secret, so one repository can hold them all.

    Any other has its own, or whoever knew the id of a private commit could have it by naming a public URL.
    """
    return bool(_PUBLIC_LINUX.fullmatch(url))


def without_credentials(text: str) -> str:
    """A URL goes into the event log and into messages; a token in it must not."""
    return re.sub(r"(?i)(https?://)[^/\s]*@", r"\1", text)


async def fetch(url: str, revision: str, folder: Path, progress: Callable[[str], None]) -> tuple[Repository, str]:
    """Returns the repository and the commit's full id. The caller holds a lock on `folder`."""
    repository = await _open(folder)
    if kept := await _kept(repository, revision):
        return repository, kept
    name, steps = re.findall(r"([^~^]*)(.*)", revision)[0]
    progress(f"Contacting {without_credentials(url)}")
    wanted = await _look_up(url, name, folder) or name
    if not (_FULL_ID.fullmatch(wanted) or _SHORT_ID.fullmatch(wanted)):
        raise BadInput(f"{without_credentials(url)} has no commit, branch or tag {revision}")
    if len(wanted) == SHA256_DIGITS and not (await repository.ask("for-each-ref", "--count=1")).output:
        for setting in (("core.repositoryformatversion", "1"), ("extensions.objectformat", "sha256")):
            (await repository.ask("config", *setting)).checked()
    answer = await _fetch_commit(repository, url, wanted, progress)
    if not answer.ok and "not our ref" not in answer.errors:
        raise BadInput(without_credentials(f"cannot fetch {revision} from {url}: {answer.reason}"))
    commit = await repository.resolve(wanted + steps)
    if commit is None:
        raise BadInput(f"{without_credentials(url)} has no commit {revision}")
    (await repository.ask("update-ref", f"refs/kept/{commit}", commit)).checked()
    return repository, commit


async def _kept(repository: Repository, revision: str) -> str | None:
    """Only these are known to be whole: a fetch that was stopped can leave a commit without its files."""
    if not _UNIQUE_ID.fullmatch(revision):
        return None
    found = await repository.ask("for-each-ref", "--format=%(objectname)", f"refs/kept/{revision.lower()}*")
    return found.line if _FULL_ID.fullmatch(found.line) else None


async def _fetch_commit(repository: Repository, url: str, commit: str, progress: Callable[[str], None]) -> Answer:
    """A server takes only a full id. A short one is looked for in its main branch, and then in all else."""
    folder = repository.folder
    ours = f"refs/from/{hashlib.sha256(without_credentials(url).encode(errors='replace')).hexdigest()[:16]}"
    if _FULL_ID.fullmatch(commit):
        answer = await _fetch(url, (commit,), folder, progress)
        if "unadvertised object" not in answer.errors:
            return answer
    elif _UNIQUE_ID.fullmatch(commit):
        answer = await _fetch(url, (f"+HEAD:{ours}/HEAD",), folder, progress)
        if answer.ok and (await repository.ask("merge-base", "--is-ancestor", commit, f"{ours}/HEAD")).ok:
            return answer
    return await _fetch(url, tuple(f"+refs/{kind}/*:{ours}/{kind}/*" for kind in ("heads", "tags")), folder, progress)


async def _open(folder: Path) -> Repository:
    folder.mkdir(parents=True, exist_ok=True)
    for stale in (*folder.glob("*.lock"), *folder.glob("refs/**/*.lock"), *folder.glob("objects/pack/tmp_*")):
        stale.unlink()
    (await git("init", "--quiet", "--bare", "--template=", cwd=folder, env=users_environment())).checked()
    return Repository(folder, folder, "", has_working_files=False)


async def _look_up(url: str, name: str, folder: Path) -> str | None:
    """The id of a branch or tag. Also proves that the server answers, before a fetch that has no time limit."""
    try:
        async with asyncio.timeout(REACH_SECONDS):
            answer = await git("ls-remote", "--", url, name, cwd=folder, env=users_environment())
    except TimeoutError:
        raise BadInput(f"cannot reach {without_credentials(url)}: no answer in {REACH_SECONDS} s") from None
    if not answer.ok:
        raise BadInput(without_credentials(f"cannot reach {url}: {answer.reason}"))
    ids = {ref: value for value, _, ref in (line.partition("\t") for line in answer.line.splitlines())}
    return next((ids[ref] for ref in (name, f"refs/tags/{name}", f"refs/heads/{name}") if ref in ids), None)


async def _fetch(url: str, wanted: tuple[str, ...], folder: Path, progress: Callable[[str], None]) -> Answer:
    def show(chunk: bytes) -> None:
        if lines := readable(chunk).strip().splitlines():
            progress(without_credentials(f"Fetching: {lines[-1]}"))

    options = ("--progress", "--no-tags", "--no-auto-gc", "--no-write-fetch-head", "--update-shallow")
    argv = ["git", "-c", "http.lowSpeedLimit=1", "-c", "http.lowSpeedTime=600", "fetch", *options, "--", url, *wanted]
    finished = await run(argv, cwd=folder, env=users_environment(), on_output=show)
    return Answer(finished.ok, b"", finished.text)
