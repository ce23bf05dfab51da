"""Handing a job's result to the user: the summary, the patch file and the exit status."""

import contextlib
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from kfc import artifacts
from kfc.session import Session
from kfc_runtime.disk import as_disk_full
from kfc_schemas.errors import BadInput, InfrastructureError, KfcError
from kfc_schemas.events import JobFailed, JobFinished
from kfc_schemas.job import Job
from kfc_schemas.project import ProjectEvidence, ProjectTarget
from kfc_schemas.spec import Target
from kfc_schemas.values import Verdict
from kfcctl import exits
from kfcctl.render import outcome
from kfcctl.render.terminal import discard, note, say, say_json

_CAUTIONS = {exits.OTHER_VERDICT: "; it is NOT shown to work", exits.FLAGGED: "; it is flagged, so review it"}


@dataclass(frozen=True, kw_only=True)
class Delivery:
    json: bool = False
    output: Path | None = None
    results: Path | None = None
    apply: bool = False
    apply_flagged: bool = False

    @property
    def applies(self) -> bool:
        return self.apply or self.apply_flagged

    def check(self, tree: str, target: Target, job_id: str = "") -> None:
        """Refuse now what would fail after the work is done."""
        for place in filter(None, (self.output, self.results)) if isinstance(target, ProjectTarget) else ():
            if place.resolve().is_relative_to(Path(tree).expanduser().resolve()):
                raise BadInput(f"{place} is inside the project, which is left unchanged; choose a path outside it")
        if self.output:
            check_writable(self.output)
        if self.results:
            artifacts.check_folder(self.results)
        if self.applies and not Path(tree).expanduser().is_dir():
            advice = f"; without --apply the job can end, and {_where_it_is(job_id)}" if job_id else ""
            raise BadInput(f"--apply needs a folder to change, and {tree} is none or is gone{advice}")


def check_writable(file: Path) -> None:
    folder = file.absolute().parent
    if file.is_dir():
        raise BadInput(f"cannot write {file}: it is a folder")
    if not folder.is_dir():
        raise BadInput(f"cannot write {file}: there is no folder {folder}")
    if not os.access(file if file.exists() else folder, os.W_OK):
        raise BadInput(f"cannot write {file}: permission denied")


async def chosen_patch(session: Session, job: Job) -> bytes | None:
    """In the form in which it was applied, but a kernel's patch that needed no mending keeps its message."""
    if not (isinstance(job.end, JobFinished) and job.end.patch):
        return None
    chosen = job.submission(job.end.attempt, job.end.round)
    evidence = chosen.outcome.evidence if chosen else None
    is_mended = evidence and (isinstance(evidence, ProjectEvidence) or evidence.normalisations)
    return await session.bus.blobs.get((evidence and is_mended and evidence.diff) or job.end.patch)


def for_users_files(job: Job, patch: bytes) -> bytes:
    """A job sees stand-ins for the secrets in its files, and its patch may quote one."""
    from kfc_workspace.screening import restored

    return restored(patch, Path(job.spec.source.origin))


async def deliver(session: Session, job: Job, delivery: Delivery) -> int:
    """Each way of delivery is tried, whatever becomes of the others."""
    status = session.status(job.id, job.status)
    patch = await chosen_patch(session, job)
    notes = [] if isinstance(job.end, JobFinished) else [f"kfcctl: {outcome.why_unfinished(job, status)}"]
    failures: list[KfcError] = []
    if patch and delivery.output:
        with _collecting(failures, f"write {delivery.output}"):
            delivery.output.write_bytes(for_users_files(job, patch))
            notes.append(f"Wrote the patch to {delivery.output}{_CAUTIONS.get(exit_status(job), '')}")
    if delivery.results:
        with _collecting(failures, f"write to {delivery.results}"):
            await artifacts.write(session, job, patch, delivery.results)
            notes.append(f"Wrote the artifacts to {delivery.results}")
    if delivery.applies:
        with _collecting(failures, "apply the patch"):
            notes.append(await _apply(session, job, patch, delivery))
    # Last, since a pager may hold this up for good.
    with _collecting(failures, "print the result"):
        _print(job, status, patch, delivery)
    for line in (*notes, *(f"kfcctl: {failure}" for failure in failures[1:])):
        note(line)
    if failures:
        kind = BadInput if isinstance(failures[0], BadInput) else InfrastructureError
        raise kind(f"{failures[0]}; {_where_it_is(job.id)}" if patch else str(failures[0]))
    return exit_status(job)


def exit_status(job: Job) -> int:
    if isinstance(job.end, JobFailed):
        return exits.BAD_INPUT if job.end.kind == "input" else exits.INFRASTRUCTURE
    return status_of(job.end.verdict, job.end.flags) if isinstance(job.end, JobFinished) else exits.OTHER_VERDICT


def status_of(verdict: Verdict, flags: Sequence[str]) -> int:
    if not verdict.passed:
        return exits.OTHER_VERDICT
    return exits.FLAGGED if flags else exits.DONE


def _where_it_is(job_id: str) -> str:
    return f"`kfcctl show {job_id} --patch` prints the patch"


@contextlib.contextmanager
def _collecting(failures: list[KfcError], doing: str) -> Iterator[None]:
    try:
        yield
    except KfcError as error:
        failures.append(error)
    except OSError as error:
        failures.append(as_disk_full(error) or BadInput(f"cannot {doing}: {error.strerror}"))


def _print(job: Job, status: str, patch: bytes | None, delivery: Delivery) -> None:
    try:
        if delivery.json:
            say_json(outcome.as_json(job, status, patch))
        elif isinstance(job.end, JobFinished):
            say(outcome.as_text(job, status, patch))
    except OSError as error:
        discard(sys.stdout)
        if not isinstance(error, BrokenPipeError):
            raise
        note(f"Standard output was closed; `kfcctl show {job.id}` prints the result")


async def _apply(session: Session, job: Job, patch: bytes | None, delivery: Delivery) -> str:
    from kfc import applying

    unchanged, status = f"{job.spec.source.origin} is unchanged", exit_status(job)
    if patch is None or status not in (exits.DONE, exits.FLAGGED):
        return f"{unchanged}: --apply takes only a patch that is shown to work"
    if status == exits.FLAGGED and not delivery.apply_flagged:
        return f"{unchanged}: the patch is flagged. Review it; `kfcctl resume {job.id} --apply-flagged` applies it"
    return await applying.apply(session, job, patch)
