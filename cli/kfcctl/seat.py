"""What `tool` does."""

import json
import sys

import msgspec

from kfc import starting
from kfc.client import Client
from kfc.seat import Answer
from kfc_runtime.home import Home
from kfc_schemas.events import BriefReady
from kfc_schemas.sizes import MAX_FILE_BYTES
from kfc_schemas.values import ToolSpec
from kfc_text.showing import one_line
from kfcctl import exits
from kfcctl.failures import failed
from kfcctl.render import terminal
from kfcctl.render.terminal import note, say, say_json
from kfcctl.results import exit_status, status_of


async def take(job_text: str, tool: str | None, words: list[str], attempt: int, thought: str, as_json: bool) -> int:
    if words == ["-"]:
        from kfc.inputs import Contents, read_file
        from kfc_crash.decoding import decode

        words = [decode(read_file(Contents.named("-", sys.stdin.buffer.read(MAX_FILE_BYTES + 1)), "arguments"))]
    if job_text == "last":
        await starting.others_submitted(Home.from_settings())
    async with Client() as client:
        job = await client.job(job_text)
        said = await (job.call(tool, words, attempt=attempt, thought=thought) if tool else job.brief(attempt))
    return _print_answer(said, as_json) if isinstance(said, Answer) else _print_brief(job.id, said, as_json)


def _print_brief(job_id: str, brief: BriefReady, as_json: bool, *heading: str) -> int:
    parts = [*heading, brief.system.strip(), brief.task.strip(), f"Tools, as in: kfcctl tool {job_id} bash command=ls"]
    for spec in brief.tools:
        parts.append("\n    ".join(_usage(spec)))
    terminal.answer(as_json, {"job": job_id, **msgspec.to_builtins(brief)}, "\n\n".join(parts))
    return exits.DONE


def _usage(spec: ToolSpec) -> list[str]:
    properties = spec.parameters.get("properties", {})
    lines = [f"{spec.name}({', '.join(properties)})", one_line(spec.description, 2000)]
    for name, schema in properties.items():
        forms = [form for form in schema.get("anyOf", [schema]) if form.get("type") != "null"]
        kind = "|".join(str(value) for form in forms for value in form.get("enum", [form.get("type", "JSON")]))
        if name in spec.parameters.get("required", ()):
            need = "required"
        else:
            need = "optional" if schema.get("default") in (None, "") else f"default {json.dumps(schema['default'])}"
        lines.append(f"{name}: {kind}, {need}. {schema.get('description', '')}".rstrip())
    return lines


def _print_answer(answer: Answer, as_json: bool) -> int:
    job, judged = answer.state, answer.judged
    if answer.challenge:
        return _print_brief(job.id, answer.challenge, as_json, "The patch has passed so far. You now challenge it.")
    if answer.next_task and not (as_json and answer.logged):
        said = answer.logged.output if answer.logged else "The search for a reproducer is over."
        return _print_brief(job.id, answer.next_task, as_json, said, "You now write the patch.")
    if answer.logged is None:
        return failed(exit_status(job) if job.status == "failed" else exits.OTHER_VERDICT, answer.output, as_json)
    if as_json:
        verdict = {"verdict": judged.verdict, "flags": judged.flags} if judged else {}
        say_json({"job": job.id, "status": job.status, **msgspec.to_builtins(answer.logged), **verdict})
    else:
        say(answer.output.rstrip("\n"))
        if job.end:
            note(f"Job {job.id} has ended; `kfcctl show {job.id}` prints its result")
    if job.end and job.search and not job.brief:
        return exit_status(job)
    if judged:
        return status_of(judged.verdict, judged.flags)
    return exits.OTHER_VERDICT if answer.error else exits.DONE
