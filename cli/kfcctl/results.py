"""Handing a job's result to the user: the summary, the patch file and the exit status. `--help` loads this."""

# ruff: noqa: RUF009

import contextlib
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kfc_runtime.disk import as_disk_full
from kfc_schemas.errors import BadInput, KfcError
from kfcctl import exits
from kfcctl.failures import described, error_fields
from kfcctl.groups import option
from kfcctl.render.terminal import discard, note, say, say_json

if TYPE_CHECKING:
    from kfc.result import Result
    from kfc.session import Session
    from kfc_schemas.job import Job
    from kfc_schemas.values import Verdict

_CAUTIONS = {exits.OTHER_VERDICT: "; it is NOT shown to work", exits.FLAGGED: "; it is flagged, so review it"}

_rare = partial(option, title="The result")


@dataclass(frozen=True, kw_only=True)
class Delivery:
    output: Path | None = option("--output -o FILE", "Write the best patch here, whatever its verdict.")
    apply: bool = option("--apply", "Apply the patch to the tree if it is `fixed` or `plausible`, with no flag.", False)
    json: bool = option("--json", "Print only JSON on standard output.", False)
    apply_flagged: bool = _rare("--apply-flagged", "As --apply, even if the patch is flagged.", False)
    results: Path | None = _rare("--results-dir DIR", "Write the job's artifacts to this folder, outside the project.")
    junit: Path | None = _rare("--junit FILE", "Write JUnit XML for a CI system.")
    summary: Path | None = _rare("--summary FILE", "Write a summary in Markdown.")
    detach: bool = _rare("--detach", "Print the job's id and return. Needs KFC_NATS_URL.", False)

    @property
    def applies(self) -> bool:
        return self.apply or self.apply_flagged

    def check(self, tree: str, target: Any, job_id: str = "") -> None:
        """Refuse now what would fail after the work is done. `target` says its `kind`."""
        from kfc import artifacts
        from kfc.session import is_embedded

        if self.detach and is_embedded():
            raise BadInput("--detach needs KFC_NATS_URL: without a server, this process is what does the work")
        if self.detach and (self.output or self.results or self.applies or self.junit or self.summary):
            raise BadInput("--detach does not wait for a result; ask `kfcctl resume` to write or apply it instead")
        for place in filter(None, (self.output, self.results)) if target.kind == "project" else ():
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


async def deliver(session: "Session", result: "Result", delivery: Delivery) -> int:
    """Each way of delivery is tried, whatever becomes of the others."""
    from kfc import artifacts
    from kfc_schemas.spec import Reproduce

    status = exit_status(result.state)
    notes: list[str] = []
    failures: list[KfcError] = []
    if result.patch and delivery.output:
        with _collecting(failures, f"write {delivery.output}"):
            delivery.output.write_bytes(result.unmasked_patch())
            notes.append(f"Wrote the patch to {delivery.output}{_CAUTIONS.get(status, '')}")
    elif result.reproducer and delivery.output and isinstance(result.state.spec.task, Reproduce):
        with _collecting(failures, f"write {delivery.output}"):
            delivery.output.write_bytes(result.reproducer)
            notes.append(f"Wrote the reproducer to {delivery.output}")
    if delivery.results:
        with _collecting(failures, f"write to {delivery.results}"):
            await artifacts.write(session, result.state, result.patch, delivery.results)
            notes.append(f"Wrote the artifacts to {delivery.results}")
    if delivery.applies:
        with _collecting(failures, "apply the patch"):
            notes.append(await _apply(result, delivery))
    for file, report in ((delivery.junit, result.junit), (delivery.summary, result.markdown)):
        if file:
            with _collecting(failures, f"write {file}"):
                file.write_bytes(report().encode())
    # Last, since a pager may hold this up for good.
    with _collecting(failures, "print the result"):
        _print(result, delivery, *_ending(result, status, failures))
    status, cause = _ending(result, status, failures)
    for line in (*notes, *(f"kfcctl: {each}" for each in (*failures[1:], cause) if each)):
        note(line)
    return status


def _ending(result: "Result", status: int, failures: Sequence[KfcError]) -> tuple[int, str]:
    """The exit status, and the cause if it is that of an error."""
    causes = [] if result.verdict else [result.reason]
    if failures:
        status, cause = described(failures[0])
        causes += [cause, _where_it_is(result.job)] if result.patch else [cause]
    return status, "; ".join(causes)


def exit_status(job: "Job") -> int:
    from kfc_schemas.events import JobFailed, JobFinished

    if isinstance(job.end, JobFailed):
        return exits.BAD_INPUT if job.end.kind == "input" else exits.INFRASTRUCTURE
    return status_of(job.end.verdict, job.end.flags) if isinstance(job.end, JobFinished) else exits.OTHER_VERDICT


def status_of(verdict: "Verdict", flags: Sequence[str]) -> int:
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


def _print(result: "Result", delivery: Delivery, status: int, cause: str) -> None:
    try:
        if delivery.json:
            say_json(result.as_json() | error_fields(status, cause))
        elif result.verdict:
            say(result.text())
    except OSError as error:
        discard(sys.stdout)
        if not isinstance(error, BrokenPipeError):
            raise
        note(f"Standard output was closed; `kfcctl show {result.job}` prints the result")


async def _apply(result: "Result", delivery: Delivery) -> str:
    folder = result.state.spec.source.origin
    if not (result.passed and result.patch):
        return f"{folder} is unchanged: --apply takes only a patch that is shown to work"
    if result.flags and not delivery.apply_flagged:
        advice = f"Review it; `kfcctl apply {result.job} --flagged` applies it"
        return f"{folder} is unchanged: the patch is flagged. {advice}"
    changed = await result.apply(flagged=True)
    return f"Applied the patch to {folder}" if changed else f"{folder} already has the patch, and is unchanged"
