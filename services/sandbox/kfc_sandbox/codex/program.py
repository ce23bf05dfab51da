"""Finding the Codex CLI, and starting it in a sandbox that has no network."""

import json
import shutil
import sys
from pathlib import Path

from kfc_runtime.process import Finished, Listener, require_program
from kfc_schemas.errors import InfrastructureError
from kfc_text.showing import one_line
from kfc_workspace.confine import Mount, ReadOnly, Writable, run_confined
from kfc_workspace.rooms.confined import ConfinedRoom
from kfc_workspace.workspace import MOUNT_POINT

# Codex makes its helper programs in its home, but not if that is under /tmp.
_HOME = "/codex/home"
_PACKAGE = "/codex/package"
_PORT = 47811

# A socket belongs to the network that it was made in. This one is made inside and handed out, so that Codex's only
# peer is our relay.
_LAUNCHER = f"""\
import os, socket, sys
with socket.socket(fileno=int(sys.argv[1])) as out, socket.create_server(("127.0.0.1", {_PORT})) as listener:
    socket.send_fds(out, [b"."], [listener.fileno()])
os.dup2(os.open("{_HOME}/prompt", os.O_RDONLY), 0)
os.execv(sys.argv[2], sys.argv[2:])
"""
_FEATURES_OFF = (
    "api_key_model_discovery",
    "apps",
    "daemon_auto_start",
    "daemon_updates",
    "enable_request_compression",
    "image_generation",
    "plugins",
    "remote_plugin",
    "unbounded_connection_retries",
)
_CONFIG = """\
model = {model}
model_provider = "kfc"
model_auto_compact_token_limit = {context_tokens}
approval_policy = "never"
allow_login_shell = false
shell_environment_policy.inherit = "all"
check_for_update_on_startup = false
web_search = "disabled"
analytics.enabled = false
feedback.enabled = false
agents.enabled = false

[model_providers.kfc]
name = "kfc"
base_url = "http://127.0.0.1:{port}/v1"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
stream_idle_timeout_ms = 86400000

[features]
{features}
"""


def find_codex() -> Path:
    """The native program. npm puts a Node script on the PATH, which only starts it."""
    found = shutil.which("codex")
    if found is None:
        message = "codex is not installed; --driver codex needs it on the PATH: npm install --global @openai/codex"
        raise InfrastructureError(message, retryable=False)
    program = Path(found).resolve()
    if program.suffix != ".js":
        return program
    package = program.parents[1]
    places = ("vendor", "node_modules/@openai/codex-linux-*/vendor", "../codex-linux-*/vendor")
    native = next((path for place in places for path in package.glob(f"{place}/*linux*/*/codex")), None)
    if native is None:
        raise InfrastructureError(f"{package} lacks its Linux program; install @openai/codex again", retryable=False)
    return native.resolve()


async def check_nesting() -> None:
    """Where its sandbox cannot start, Codex fails every command without a word and exits with 0."""
    argv = [f"{_PACKAGE}/bwrap", "--unshare-user", "--unshare-net", "--ro-bind", "/", "/", "true"]
    trial = await run_confined(argv, mounts={argv[0]: ReadOnly(Path(require_program("bwrap")))}, cwd="/", nesting=True)
    if not trial.ok:
        message = f"Codex's sandbox cannot start in ours; are nested user namespaces allowed? ({one_line(trial.text)})"
        raise InfrastructureError(message, retryable=False)


def write_home(room: ConfinedRoom, prompt: str, model: str, context_tokens: int) -> None:
    features = "\n".join(f"{name} = false" for name in _FEATURES_OFF)
    name = json.dumps(model, ensure_ascii=False)
    config = _CONFIG.format(model=name, context_tokens=context_tokens, port=_PORT, features=features)
    (home := room.scratch / "home").mkdir()
    (home / "config.toml").write_text(config, "utf-8")
    (home / "prompt").write_text(prompt, "utf-8", "backslashreplace")


async def run_codex(room: ConfinedRoom, handover: int, timeout: float | None, on_output: Listener) -> Finished:
    """The listening socket will arrive over the descriptor `handover`."""
    program = find_codex()
    packaged = program.parents[2].name == "vendor" if len(program.parents) > 2 else False
    if packaged or (program.parent.parent / "codex-package.json").exists():
        shown, inside = program.parent.parent, f"{_PACKAGE}/{program.parent.name}/{program.name}"
        mounts: dict[str, Mount] = {_PACKAGE: ReadOnly(shown)}
    else:
        inside = f"{_PACKAGE}/codex"
        mounts = {inside: ReadOnly(program)}
    python = Path(sys.executable).resolve()
    for path in (python, Path(sys.base_prefix, sys.platlibdir).resolve()):
        mounts[str(path)] = ReadOnly(path)
    options = f"--json --ephemeral --color never --skip-git-repo-check --sandbox workspace-write --cd {MOUNT_POINT}"
    argv = [str(python), "-I", "-S", "-c", _LAUNCHER, str(handover), inside, "exec", *options.split(), "-"]
    return await run_confined(
        argv,
        mounts=mounts | {_HOME: Writable(room.scratch / "home")} | room.mounts(),
        cwd=MOUNT_POINT,
        env=room.variables() | {"CODEX_HOME": _HOME},
        timeout=timeout,
        on_output=on_output,
        pass_fds=[handover],
        nesting=True,
        limits=room.limits,
    )
