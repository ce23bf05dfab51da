"""What other programs may submit, and how they are answered."""

import hashlib
import re
from collections.abc import Callable, Iterator
from datetime import date
from enum import StrEnum
from typing import Any

import msgspec
from msgspec.structs import replace

from kfc_schemas.defaults import RANGES as RANGES
from kfc_schemas.defaults import out_of_range, with_defaults
from kfc_schemas.events import SCHEMA_VERSION, CrashSubmitted
from kfc_schemas.project import VARIABLE_NAME, ProjectTarget
from kfc_schemas.sizes import MAX_FILE_BYTES, MAX_SUBMISSION_BYTES, MAX_TREE_BYTES, in_units
from kfc_schemas.spec import KernelTarget, Repair, Reproduce, Target, Task, bisect_in
from kfc_schemas.values import Blob, Source, Value
from kfc_text.showing import one_line

ROOT = "kfc-intake"
SUBMIT = f"{ROOT}.submit"
"""Followed by the submitter's key, as is `ANSWER`."""
ANSWER = f"{ROOT}.answer"
OBJECT = f"{ROOT}.object"
"""Followed by a digest, and the offset of the chunk."""

KEY_PATTERN = "[A-Za-z0-9_-]{1,128}"
UPLOAD_PREFIX = "upload:"

PATTERNS = {
    "digest": "[0-9a-f]{64}",
    **dict.fromkeys(("commit", "good"), "[0-9a-f]{40}"),
    "before": r"[1-9]\d{3}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])",
    "compiler": r"[a-z]+(-[\d.]+)?",
    "excluded_fixes": r"\w[\w.:/=?-]*",
    "test_ids": r"[^-\x00-\x20\x7f][^\x00-\x1f\x7f]*",
    "kernel_args": "[ -~]{0,1500}",
    **dict.fromkeys(("address", "url", "repository"), "[!-~]*"),
}

OF_THE_WORKER = ("image", "vmcore", "build_image", "container", "backend")
"""Fields that name a worker's files or containers. They must keep their defaults."""
OF_THE_CLIENT = ("blame", "history")
"""Fields that only KFC's own client can fill in."""


class Reason(StrEnum):
    NOT_JSON = "not-json"
    WRONG_TYPE = "wrong-type"
    UNSUPPORTED_VERSION = "unsupported-version"
    BAD_FIELD = "bad-field"
    UNKNOWN_FIELD = "unknown-field"
    LOCAL_PATH = "local-path"
    REMOTE_NOT_ALLOWED = "remote-not-allowed"
    TOO_LARGE = "too-large"
    MISSING_OBJECT = "missing-object"
    DAMAGED_OBJECT = "damaged-object"
    BAD_KEY = "bad-key"
    KEY_REUSED = "key-reused"


class SubmissionAccepted(Value, frozen=True, kw_only=True, tag=True, tag_field="type"):
    job: str


class SubmissionRejected(Value, frozen=True, kw_only=True, tag=True, tag_field="type"):
    """No job was made. The same key can be used again."""

    reason: Reason
    message: str


Answer = SubmissionAccepted | SubmissionRejected


class Rejected(Exception):
    def __init__(self, reason: Reason, message: str) -> None:
        self.answer = SubmissionRejected(reason=reason, message=one_line(message))


def job_for(key: str) -> str:
    """The log takes one submission per job, which makes it one per key however often it is sent."""
    if not re.fullmatch(KEY_PATTERN, key):
        raise Rejected(Reason.BAD_KEY, f"the key, which ends the subject, must match {KEY_PATTERN}")
    return hashlib.sha256(f"intake {key}".encode()).hexdigest()[:12]


def admit(payload: bytes, may_fetch: Callable[[str], bool]) -> CrashSubmitted:
    """The event to log. Nothing in it leads a worker to its own files."""
    submitted = _decoded(payload)
    for path, name, value in fields_in(submitted):
        _check_field(path, name, value)
    _check_target(submitted.target)
    _check_task(task := submitted.task, submitted.target)
    if submitted.source.parcel and bisect_in(task):
        # Its files may differ from its commit's, and be the cause.
        raise Rejected(Reason.BAD_FIELD, "a bisection needs a git server's URL and a `commit` as $.source")
    _check_day(submitted.cutoff.before)
    if isinstance(task, Repair):
        task = replace(task, endpoint_checked=False)
    title = one_line(submitted.title) if submitted.title else None
    return replace(submitted, source=_source(submitted.source, may_fetch), task=task, title=title)


def blobs_in(value: msgspec.Struct) -> list[Blob]:
    return list(dict.fromkeys(field for _, _, field in fields_in(value) if isinstance(field, Blob)))


def _decoded(payload: bytes) -> CrashSubmitted:
    if len(payload) > MAX_SUBMISSION_BYTES:
        raise Rejected(Reason.TOO_LARGE, f"a submission may take up to {in_units(MAX_SUBMISSION_BYTES)}")
    try:
        given = msgspec.json.decode(payload.removeprefix(b"\xef\xbb\xbf"))
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Rejected(Reason.NOT_JSON, f"the message is not JSON in UTF-8: {error}") from None
    if not isinstance(given, dict) or given.get("type") != CrashSubmitted.__name__:
        raise Rejected(Reason.WRONG_TYPE, f"the message must be an object whose `type` is {CrashSubmitted.__name__}")
    if given.get("v", SCHEMA_VERSION) != SCHEMA_VERSION:
        raise Rejected(Reason.UNSUPPORTED_VERSION, f"this server reads schema version {SCHEMA_VERSION}")
    try:
        submitted = msgspec.convert(given, CrashSubmitted)
    except msgspec.ValidationError as error:
        raise Rejected(Reason.BAD_FIELD, str(error)) from None
    # A misspelt `repro` would otherwise make a job without a reproducer.
    if unknown := next(_unknown(given, msgspec.to_builtins(submitted), "$"), None):
        raise Rejected(Reason.UNKNOWN_FIELD, f"there is no field {unknown}")
    if isinstance(submitted.task, Repair):
        task = with_defaults(given["task"], submitted.target.kind)
        return replace(submitted, task=msgspec.convert(task, type(submitted.task)))
    return submitted


def _unknown(given: Any, read: Any, path: str) -> Iterator[str]:
    if isinstance(given, dict):
        for name, value in given.items():
            yield from _unknown(value, read[name], f"{path}.{name}") if name in read else [f"{path}.{name}"]
    elif isinstance(given, list):
        for pair in zip(given, read, strict=True):
            yield from _unknown(*pair, path)


def fields_in(value: msgspec.Struct, path: str = "$") -> Iterator[tuple[str, str, object]]:
    """The path, name and value of everything that is set, at any depth. Each item of a list counts."""
    for name in value.__struct_fields__:
        field = getattr(value, name)
        for item in field if isinstance(field, tuple) else () if field is None else (field,):
            yield f"{path}.{name}", name, item
            if isinstance(item, msgspec.Struct):
                yield from fields_in(item, f"{path}.{name}")


def _check_field(path: str, name: str, value: object) -> None:
    if name in OF_THE_WORKER and (name, value) != ("backend", "local"):
        raise Rejected(Reason.LOCAL_PATH, f"{path} names something on a worker, which only its operator may do")
    if name in OF_THE_CLIENT:
        raise Rejected(Reason.UNKNOWN_FIELD, f"there is no field {path}")
    if isinstance(value, Blob) and value.size > MAX_FILE_BYTES:
        raise Rejected(Reason.TOO_LARGE, f"{path} is larger than the limit of {in_units(MAX_FILE_BYTES)}")
    if problem := out_of_range(name, value):
        raise Rejected(Reason.BAD_FIELD, f"{path} {problem}")
    if name == "test_ids" and not str(value).isprintable():
        raise Rejected(Reason.BAD_FIELD, f"{path} holds {value!r:.80}, which is not a test id")
    if isinstance(value, str) and not re.fullmatch(PATTERNS.get(name, r"[^\x00]*"), value, re.ASCII):
        rule = f"must match {PATTERNS[name]}" if name in PATTERNS else "holds a NUL"
        raise Rejected(Reason.BAD_FIELD, f"{path} {rule}")


def _check_target(target: Target) -> None:
    if isinstance(target, KernelTarget) and not (target.repro or target.report):
        raise Rejected(Reason.BAD_FIELD, "there is no crash to fix: $.target needs `repro` or `report`")
    if isinstance(target, ProjectTarget) and not (target.run_baseline or (target.test_ids and target.failure_output)):
        raise Rejected(Reason.BAD_FIELD, "without `run_baseline`, $.target needs `test_ids` and `failure_output`")
    for name, value in target.variables.items() if isinstance(target, ProjectTarget) else ():
        if not VARIABLE_NAME.fullmatch(name) or "\0" in value:
            raise Rejected(Reason.BAD_FIELD, f"$.target.variables: {one_line(name, 80)!r} cannot be set")


def _check_task(task: Task, target: Target) -> None:
    if bisect_in(task) and isinstance(target, ProjectTarget) and not target.run_baseline:
        raise Rejected(Reason.BAD_FIELD, "a bisection needs $.target.run_baseline")
    if isinstance(task, Reproduce) and (target.kind != "kernel" or target.repro or not task.traits.makes_attempts):
        raise Rejected(Reason.BAD_FIELD, "`reproduce` takes a kernel without `repro`, and a driver that replies")
    if not isinstance(task, Repair):
        if isinstance(target, KernelTarget) and not target.repro:
            raise Rejected(Reason.BAD_FIELD, "validating a kernel patch, or bisecting, needs $.target.repro")
    elif task.traits.is_recorded != (task.trajectory is not None):
        raise Rejected(Reason.BAD_FIELD, "the driver `replay` and $.task.trajectory go together")
    elif not (task.traits.makes_attempts or task.earlier) and not (
        task.aids.planner and isinstance(target, KernelTarget)
    ):
        raise Rejected(Reason.BAD_FIELD, "the driver `history` needs a kernel and $.task.aids.planner")


def _check_day(before: str | None) -> None:
    try:
        if before is not None:
            date.fromisoformat(before)
    except ValueError:
        raise Rejected(Reason.BAD_FIELD, f"$.cutoff.before: there is no day {before}") from None


def _source(source: Source, may_fetch: Callable[[str], bool]) -> Source:
    """A claimed tree id is dropped: it could name another job's tree in a worker's cache."""
    if parcel := source.parcel:
        if not (parcel.pieces or parcel.base):
            raise Rejected(Reason.BAD_FIELD, "$.source.parcel needs `pieces` or a `base`")
        if sum(piece.size for piece in parcel.pieces) > MAX_TREE_BYTES:
            raise Rejected(Reason.TOO_LARGE, f"a tree may take up to {in_units(MAX_TREE_BYTES)}")
        if parcel.base:
            _require_remote("$.source.parcel.base.url", parcel.base.url, may_fetch)
        label = one_line(source.origin.removeprefix(UPLOAD_PREFIX), 200).replace("/", " ").strip()
        return Source(origin=UPLOAD_PREFIX + label, commit=parcel.base.commit if parcel.base else None, parcel=parcel)
    _require_remote("$.source.origin", source.origin, may_fetch)
    if source.commit is None:
        raise Rejected(Reason.BAD_FIELD, "$.source needs a `commit` or a `parcel`")
    return Source(origin=source.origin, commit=source.commit, from_commit=True)


def _require_remote(path: str, url: str, may_fetch: Callable[[str], bool]) -> None:
    if not re.match(r"(https?|git|ssh)://|\w+@", url):
        raise Rejected(Reason.LOCAL_PATH, f"{path} must be a git server's URL; send a folder as a `parcel`")
    if not may_fetch(url):
        raise Rejected(Reason.REMOTE_NOT_ALLOWED, f"{path} is not a plain URL under this fleet's KFC_GIT_REMOTES")
