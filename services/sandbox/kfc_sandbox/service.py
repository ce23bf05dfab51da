"""Offers the workspace tools, and runs each call in its attempt's workspace."""

import asyncio
from contextlib import AsyncExitStack
from typing import Literal

from msgspec.structs import replace
from pydantic import Field

from kfc_bus.service import Service, Work, Worker
from kfc_bus.tools import Tool, run_tool, specs_of
from kfc_runtime.disk import require_room
from kfc_runtime.home import Home
from kfc_runtime.limits import DiskAtRisk, Limits
from kfc_runtime.settings import Settings
from kfc_sandbox.backends import Backend, Bubblewrap, ProjectBackend
from kfc_sandbox.git_layer import GitLayer
from kfc_sandbox.horizon import Horizons
from kfc_sandbox.pool import Pool
from kfc_sandbox.tools.bash import Bash
from kfc_sandbox.tools.diff import Diff
from kfc_sandbox.tools.edit import Edit
from kfc_sandbox.tools.history import GitBlame, GitLog, GitShow
from kfc_sandbox.tools.view import View
from kfc_schemas import events as ev
from kfc_schemas.address import Queue
from kfc_schemas.errors import InfrastructureError
from kfc_workspace.files import scratch_folder
from kfc_workspace.requirements import trial_overlay
from kfc_workspace.trees import Tree, TreeStore, secrets_of
from kfc_workspace.workspace import DiffTooLarge, Workspace

_TRIAL_SECONDS = 60


class SandboxSettings(Settings):
    sandbox: Literal["bubblewrap", "docker"] = "bubblewrap"
    sandbox_image: str | None = None
    """For Docker. Without one, commands see this machine's programs, as they do under bubblewrap."""
    sandbox_concurrency: int = Field(default=8, ge=1)


def create(home: Home) -> Service:
    settings, cleanup = SandboxSettings.load(), AsyncExitStack()
    sandbox = Sandbox(home, settings, cleanup)
    workers = [Worker(queue, sandbox.handle, settings.sandbox_concurrency) for queue in (Queue.SANDBOX, Queue.CODEX)]
    return Service("sandbox", workers, close=cleanup.aclose)


async def try_docker(home: Home) -> bool:
    """Runs a command as a job would, and raises what that raises. False if the settings do not choose Docker."""
    settings = SandboxSettings.load()
    if settings.sandbox != "docker":
        return False
    async with AsyncExitStack() as cleanup:
        with scratch_folder(home.cache / "rooms") as folder:
            await _backend(settings, cleanup).run("rm file", trial_overlay(folder), _TRIAL_SECONDS)
    return True


def _backend(settings: SandboxSettings, cleanup: AsyncExitStack) -> Backend:
    if settings.sandbox == "bubblewrap":
        return Bubblewrap()
    # Only now, since aiodocker is slow to import.
    from kfc_workspace.docker import Docker

    docker = Docker(settings.sandbox_image, limits=Limits.for_model())
    cleanup.push_async_callback(docker.close)
    return docker


class Sandbox:
    def __init__(self, home: Home, settings: SandboxSettings, cleanup: AsyncExitStack) -> None:
        self._cache = home.cache
        self._pool = Pool(home.cache / "workspaces", home.state)
        cleanup.push_async_callback(self._pool.close)
        self._backend = _backend(settings, cleanup)
        self._trees = TreeStore(home.cache)
        self._git_layers = home.cache / "git-layers"
        self._horizons = Horizons(self._git_layers / "scratch")

    async def handle(self, request: ev.Request, work: Work) -> ev.Reply:
        tree = await self._trees.open(work.job.spec.source, work.blobs)
        history = await self._horizons.limit(tree.history, work.job.spec.cutoff)
        git = GitLayer(tree, history, self._git_layers) if history else None
        match request:
            case ev.ToolsRequested():
                backend = self._backend_for(work, 1, tree)
                await backend.check()
                async with self._pool.lease(work, 1, tree, None) as lease:
                    return ev.ToolsOffered(tools=specs_of(_tools(lease.workspace, backend, 0, git)))
            case ev.ToolCall():
                return await self._call(request, work, tree, git)
            case ev.EndpointCheckRequested() | ev.ModelRequested():
                # Only now, since most jobs have no use for it.
                from kfc_sandbox.codex import rounds

                return await rounds.serve(request, work, self._pool, tree, git)
            case _:
                raise InfrastructureError(f"the sandbox cannot serve {type(request).__name__}", retryable=False)

    def _backend_for(self, work: Work, attempt: int, tree: Tree) -> Backend:
        match work.job.spec.target.kind:
            case "kernel":
                return self._backend
            case "project":
                return ProjectBackend(work, attempt, self._cache, tree.id)

    async def _call(self, call: ev.ToolCall, work: Work, tree: Tree, git: GitLayer | None) -> ev.ToolResult:
        try:
            async with self._pool.lease(work, call.attempt, tree, call.diff) as lease:
                tools = _tools(lease.workspace, self._backend_for(work, call.attempt, tree), call.timeout, git)
                result = await run_tool(tools, call, work.blobs, await asyncio.to_thread(secrets_of, tree))
                diff = await lease.record(work.blobs)
                # An edit that was cut short must not count as the model's.
                require_room(lease.workspace.directory)
                return replace(result, diff=diff)
        except DiffTooLarge as excess:
            cause = f"{excess}. Keep scratch files in /tmp"
        except DiskAtRisk:
            # If the disk is full without the call's files too, the model is not to blame.
            require_room(self._cache)
            cause = "it was filling the disk. Write less"
        output = f"What this call changed was undone: {cause}."
        return ev.ToolResult(attempt=call.attempt, step=call.step, index=call.index, output=output, error=True)


def _tools(workspace: Workspace, backend: Backend, timeout: float, git: GitLayer | None) -> list[Tool]:
    tools: list[Tool] = [Bash(workspace, backend, timeout, git), View(workspace), Edit(workspace), Diff(workspace)]
    if git:
        tools += [kind(workspace, git.history, timeout) for kind in (GitLog, GitBlame, GitShow)]
    return tools
