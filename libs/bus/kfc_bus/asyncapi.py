"""The intake's AsyncAPI document, made from the types and rules that the intake itself applies."""

import ast
import inspect
import itertools
import json
from typing import Any

import msgspec

from kfc_bus.intake import KEPT_DAYS, STREAM
from kfc_schemas import events, intake, project, spec, values
from kfc_schemas.defaults import RANGES, with_defaults
from kfc_schemas.drivers import DRIVERS
from kfc_schemas.events import SCHEMA_VERSION, CrashSubmitted
from kfc_schemas.intake import SubmissionAccepted, SubmissionRejected
from kfc_schemas.sizes import KIB, MAX_FILE_BYTES, MAX_SUBMISSION_BYTES, in_units

CHUNK_BYTES = 512 * KIB

_DESCRIPTION = f"""\
Submit a kernel crash or a failing test to KFC.

1. Publish each file that the submission names to `object`, in chunks.
2. Subscribe to `answer`, with a key of your choice.
3. Publish a CrashSubmitted to `submit`, with the same key.

The JetStream stream {STREAM} keeps every message for {KEPT_DAYS} days, and acknowledges those that are sent as \
requests. A key makes at most one job. If no answer comes, send the same submission again.

The user `intake` of KFC's deployments must set its inbox prefix to `_INBOX_intake`.

`source` is a git URL in `origin` with a `commit`, or a `parcel` with any label in `origin`."""

_KEY = {"key": {"description": f"Names the submission for good. It matches {intake.KEY_PATTERN}."}}


def rendered() -> str:
    return json.dumps(document(), indent=2) + "\n"


def document() -> dict[str, Any]:
    channels = {
        "object": _channel(
            f"{intake.OBJECT}.{{digest}}.{{offset}}",
            f"A file of up to {in_units(MAX_FILE_BYTES)}, in chunks that follow each other.",
            {
                "digest": {"description": "The SHA-256 of the whole file, in lower-case hex."},
                "offset": {"description": "Where the chunk starts, in bytes, in decimal. The first is at 0."},
            },
            "Chunk",
        ),
        "submit": _channel(
            f"{intake.SUBMIT}.{{key}}", f"Up to {in_units(MAX_SUBMISSION_BYTES)}.", _KEY, "CrashSubmitted"
        ),
        "answer": _channel(
            f"{intake.ANSWER}.{{key}}", "Follows each submission.", _KEY, "SubmissionAccepted", "SubmissionRejected"
        ),
    }
    return {
        "asyncapi": "3.0.0",
        "info": {"title": "KFC intake", "version": str(SCHEMA_VERSION), "description": _DESCRIPTION},
        "defaultContentType": "application/json",
        "servers": {"nats": {"host": "{host}", "protocol": "nats", "variables": {"host": {"default": "nats:4222"}}}},
        "channels": channels,
        "operations": {
            "receiveChunk": {"action": "receive", "channel": _ref("channels/object")},
            "receiveSubmission": {
                "action": "receive",
                "channel": _ref("channels/submit"),
                "reply": {"channel": _ref("channels/answer")},
            },
        },
        "components": {"messages": _messages(), "schemas": _schemas()},
    }


def _ref(path: str) -> dict[str, str]:
    return {"$ref": f"#/{path}"}


def _channel(address: str, description: str, parameters: dict[str, Any], *messages: str) -> dict[str, Any]:
    named = {name: _ref(f"components/messages/{name}") for name in messages}
    return {"address": address, "description": description, "parameters": parameters, "messages": named}


def _messages() -> dict[str, Any]:
    names = (kind.__name__ for kind in (CrashSubmitted, SubmissionAccepted, SubmissionRejected))
    messages: dict[str, Any] = {name: {"payload": _ref(f"components/schemas/{name}")} for name in names}
    example = {
        "type": "CrashSubmitted",
        "source": {
            "origin": "https://git.kernel.org/pub/scm/linux/kernel/git/torvalds/linux.git",
            "commit": "0123456789abcdef0123456789abcdef01234567",
        },
        "target": {
            "kind": "kernel",
            "config": {"digest": "c0" * 32, "size": 140_000},
            "repro": {"digest": "e1" * 32, "size": 2_000},
        },
        "task": {"kind": "repair"},
    }
    messages["CrashSubmitted"]["examples"] = [{"summary": "The commit and digests are made up.", "payload": example}]
    chunk = {"type": "string", "format": "binary", "minLength": 1, "maxLength": CHUNK_BYTES}
    return {"Chunk": {"contentType": "application/octet-stream", "payload": chunk}, **messages}


def _schemas() -> dict[str, Any]:
    kinds = (CrashSubmitted, SubmissionAccepted, SubmissionRejected)
    _, schemas = msgspec.json.schema_components(kinds, ref_template="#/components/schemas/{name}")
    notes = _field_notes()
    for name, schema in schemas.items():
        fields = schema.get("properties", {})
        for field in list(fields):
            # AsyncAPI gives this keyword another form, and the tags' enums say the same.
            fields[field].pop("discriminator", None)
            _constrain(field, fields[field])
            if note := notes.get((name, field)):
                fields[field]["description"] = note
            if field in (*intake.OF_THE_WORKER, *intake.OF_THE_CLIENT):
                del fields[field]
            elif isinstance(fields[field].get("default"), dict):
                del fields[field]["default"]
            elif usual := _when_absent(name, field):
                del fields[field]["default"]
                fields[field]["description"] = f"{note or ''} {usual}".lstrip()
        if fields and not name.startswith("Submission"):
            schema["additionalProperties"] = False
    used = [kind.__name__ for kind in kinds]
    for user in used:
        text = json.dumps(schemas[user])
        used += [name for name in schemas if f'/{name}"' in text and name not in used]
    return {name: schemas[name] for name in sorted(used)}


def _when_absent(name: str, field: str) -> str | None:
    """For a switch that the intake turns on, though the stored event's default is off."""
    cases = []
    if name == "Aids":
        cases = [f"a {kind}" for kind in ("kernel", "project") if with_defaults({}, kind)["aids"].get(field)]
    elif name == "Repair":
        cases = [f"the driver {d}" for d in DRIVERS if with_defaults({"driver": d}, "kernel").get(field) is True]
    return f"If absent, it is true for {' or '.join(cases)}, and else false." if cases else None


def _constrain(field: str, schema: dict[str, Any]) -> None:
    for form in (schema, *schema.get("anyOf", ()), schema.get("items", {})):
        if form.get("type") == "string" and field in intake.PATTERNS:
            form["pattern"] = f"^{intake.PATTERNS[field]}$"
        elif form.get("type") in ("integer", "number") and field in RANGES:
            form["minimum"], form["maximum"] = RANGES[field]


def _field_notes() -> dict[tuple[str, str], str]:
    """The string that follows a field, by class and field. Python keeps it only in the source."""
    notes = {}
    for module in (events, project, spec, values):
        for kind in (node for node in ast.parse(inspect.getsource(module)).body if isinstance(node, ast.ClassDef)):
            for pair in itertools.pairwise(kind.body):
                match pair:
                    case ast.AnnAssign(target=ast.Name(id=field)), ast.Expr(value=ast.Constant(value=str(note))):
                        notes[kind.name, field] = " ".join(note.split())
    return notes
