"""A scripted Responses API on loopback, for the real Codex CLI that `scripts/setup --tests` installs."""

import itertools
import json
import os
from pathlib import Path

from tests.support.model_server import ModelServer, Response, error, is_challengers

PROGRAMS = Path(__file__).parents[2] / ".tools/codex/node_modules/.bin"
USAGE = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110, "input_tokens_details": {"cached_tokens": 40}}

_ids = itertools.count(1)


def stream(*events):
    return Response(200, "".join(f"data: {json.dumps(e)}\n\n" for e in events), {"Content-Type": "text/event-stream"})


def _reply(item):
    completed = {"type": "response.completed", "response": {"id": f"r{next(_ids)}", "usage": USAGE}}
    return stream({"type": "response.output_item.done", "item": item}, completed)


def runs(command):
    arguments = json.dumps({"cmd": command, "yield_time_ms": 30_000})
    return _reply(
        {"type": "function_call", "call_id": f"c{next(_ids)}", "name": "exec_command", "arguments": arguments}
    )


def says(text):
    return _reply({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]})


class CodexServer(ModelServer):
    @property
    def env(self):
        assert (PROGRAMS / "codex").exists(), "run scripts/setup --tests"
        return super().env | {"PATH": f"{PROGRAMS}:{os.environ['PATH']}"}

    def _answer(self, path, headers, request):
        if is_challengers(request):
            return super()._answer(path, headers, request)
        self.paths.append(path)
        if self.key and headers["Authorization"] != f"Bearer {self.key}":
            return error(401, f"Incorrect API key provided: {headers['Authorization']}")
        self.requests.append(request)
        self.headers.append(headers)
        return self.script.pop(0) if self.script else error(400, "the script has ended")
