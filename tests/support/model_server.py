"""A scripted OpenAI-compatible server on loopback.

    with ModelServer([call("bash", command="ls"), call("submit", subject="s", explanation="e")]) as server:
        run(env=server.env)
    assert len(server.requests) == 2

A script is a list, or a function of the request's JSON. An item is a completion (`reply`, `call`), a `Response`
(`error`), `DROP`, `HANG`, or a function of the request that returns one of these.

It serves chat completions unless `routes` says otherwise. At `RESPONSES` a completion is sent as a response, and
`response` makes one of any items. A challenger has a script of its own, and gives up when that has ended.
"""

import itertools
import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from kfc_llm.client import PROBE

MODEL = "scripted-model"
CHAT, RESPONSES = "/v1/chat/completions", "/v1/responses"
DROP = "close the connection without a response"
HANG = "never respond"
USAGE = {"prompt_tokens": 100, "completion_tokens": 10}

_ids = itertools.count(1)


@dataclass(frozen=True)
class Response:
    status: int
    body: object
    headers: dict = field(default_factory=dict)


def tool_call(name, arguments, id=None):
    """Arguments that are a string are sent as they are."""
    arguments = arguments if isinstance(arguments, str) else json.dumps(arguments)
    id = f"call_{next(_ids)}" if id is None else id
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def reply(text=None, *calls, finish_reason=None, usage=USAGE, **message):
    message = {"role": "assistant", "content": text, **({"tool_calls": list(calls)} if calls else {}), **message}
    choice = {"index": 0, "message": message, "finish_reason": finish_reason or ("tool_calls" if calls else "stop")}
    return {"object": "chat.completion", "model": MODEL, "choices": [choice], **({"usage": usage} if usage else {})}


def call(name, /, **arguments):
    return reply(None, tool_call(name, arguments))


def review(*objections):
    """A reviewer's reply. With no objection it accepts the patch."""
    verdict = "reject" if objections else "accept"
    return reply(json.dumps({"root_cause": "A rule was broken.", "verdict": verdict, "objections": objections}))


def error(status, message, retry_after=None, **fields):
    return Response(
        status, {"error": {"message": message, **fields}}, {} if retry_after is None else {"Retry-After": retry_after}
    )


def response(*output, **fields):
    usage = {"input_tokens": 100, "output_tokens": 10}
    return {"object": "response", "status": "completed", "output": list(output), "usage": usage, **fields}


def message_item(text, **fields):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "id": f"msg_{next(_ids)}", "role": "assistant", "content": content, **fields}


def call_item(made):
    """Of a `tool_call`."""
    return {"type": "function_call", "id": f"fc_{next(_ids)}", "call_id": made["id"], **made["function"]}


def _as_response(item):
    if not (isinstance(item, dict) and item.get("object") == "chat.completion"):
        return item
    message = item["choices"][0]["message"]
    said = [message_item(message["content"])] if message["content"] else []
    return response(*said, *map(call_item, message.get("tool_calls", ())))


def step_of(request):
    """Counts from 1. It lets one function script parallel attempts, as long as nothing is compacted away."""
    return sum(message["role"] == "assistant" for message in request["messages"]) + 1


def is_challengers(request):
    system = request.get("instructions") or request.get("messages", request.get("input"))[:1]
    return "You are the challenger" in json.dumps(system)


class ModelServer:
    """`requests` and `headers` leave out endpoint checks and challengers', which are in `probes` and `challenges`.

    `key`, if given, is required. `rule` plays a provider's demands: it returns an error for a request that breaks them,
    which goes to `turned_away`.
    """

    def __init__(
        self, script=(), *, key=None, probe=None, models=None, routes=(CHAT,), rule=lambda request: None, challenger=()
    ):
        self.challenger, self.challenges = challenger if callable(challenger) else list(challenger), []
        self.routes, self.rule, self.turned_away = routes, rule, []
        self.script = script if callable(script) else list(script)
        self.key = key
        self.probe = probe or reply("OK")
        self.models = models or error(404, "no such route")
        self.requests, self.probes, self.headers, self.paths = [], [], [], []
        self._lock = threading.Lock()
        self._stopping = threading.Event()

    def __enter__(self):
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        self._thread = threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True)
        self._thread.start()
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._http.shutdown()
        self._http.server_close()
        self._thread.join()

    @property
    def env(self):
        return {"KFC_MODEL": MODEL, "OPENAI_BASE_URL": self.url, "OPENAI_API_KEY": self.key or ""}

    def _answer(self, path, headers, request):
        self.paths.append(path)
        route = urlsplit(path).path
        if route not in self.routes:
            return error(404, "no such route")
        if self.key and headers["Authorization"] != f"Bearer {self.key}":
            return error(401, f"Incorrect API key provided: {headers['Authorization']}")
        if refusal := self.rule(request):
            self.turned_away.append(request)
            return refusal
        item = self._next(headers, request)
        return _as_response(item) if route == RESPONSES else item

    def _next(self, headers, request):
        with self._lock:
            if request.get("messages", request.get("input")) == [{"role": "user", "content": PROBE}]:
                self.probes.append(request)
                return self.probe
            if is_challengers(request):
                self.challenges.append(request)
                script, last = self.challenger, call("give_up", reason="It looks right.")
            else:
                self.requests.append(request)
                self.headers.append(headers)
                script, last = self.script, error(400, "the script has ended")
            item = script if callable(script) else script.pop(0) if script else last
        return item(request) if callable(item) else item


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self._send(self.server.owner._answer(self.path, self.headers, request))

    def do_GET(self):
        self._send(self.server.owner.models)

    def _send(self, item):
        if item is HANG:
            self.server.owner._stopping.wait()
        if item is HANG or item is DROP:
            return
        response = item if isinstance(item, Response) else Response(200, item)
        is_text = isinstance(response.body, str)
        body = response.body
        if not isinstance(body, bytes):
            body = (body if is_text else json.dumps(body)).encode()
        headers = {"Content-Type": "text/html" if is_text else "application/json", "Content-Length": len(body)}
        try:
            self.send_response(response.status)
            for name, value in (headers | response.headers).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)
        except ConnectionError:
            pass  # The client was cancelled.

    def log_message(self, *_):
        pass
