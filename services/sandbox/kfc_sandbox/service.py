"""Offers the workspace tools, and runs each call in its attempt's workspace."""

import asyncio

from msgspec.structs import replace

from kfc_bus.service import Service, Work, Worker
from kfc_bus.tools import Tool, run_tool, specs_of
from kfc_runtime.disk import require_room
from kfc_runtime.home import Home
from kfc_runtime.limits import DiskAtRisk, Limits
from kfc_sandbox.backends import Backend
from kfc_sandbox.backends.bubblewrap import Bubblewrap
from kfc_sandbox.backends.project import ProjectBackend
from kfc_sandbox.git_layer import GitLayer
from kfc_sandbox.horizon import Horizons
from kfc_sandbox.past import Past
from kfc_sandbox.pool import Pool
from kfc_sandbox.settings import SandboxSettings
from kfc_sandbox.tools.bash import Bash
from kfc_sandbox.tools.edit import Edit
from kfc_sandbox.tools.history import GitBlame, GitLog, GitShow
from kfc_sandbox.tools.view import View
from kfc_schemas.address import Queue
from kfc_schemas.errors import InfrastructureError
from kfc_schemas.events import (
    EndpointCheckRequested,
    ModelRequested,
    Reply,
    Request,
    ToolCall,
    ToolResult,
    ToolsOffered,
    ToolsRequested,
)
from kfc_schemas.project import ProjectTarget
from kfc_workspace.files import scratch_folder
from kfc_workspace.repository import History
from kfc_workspace.requirements import trial_overlay
from kfc_workspace.trees import Tree, TreeStore, secrets_of
from kfc_workspace.workspace import DiffTooLarge, Workspace

_TRIAL_SECONDS = 60


def create(home: Home) -> Service:
    settings = SandboxSettings.load()
    sandbox = Sandbox(home, _backend(settings))
    workers = [Worker(queue, sandbox.handle, settings.sandbox_concurrency) for queue in (Queue.SANDBOX, Queue.CODEX)]
    return Service("sandbox", workers, close=sandbox.close)


async def try_docker(home: Home) -> bool:
    """Runs a command as a job would, and raises what that raises. False if the settings do not choose Docker."""
    settings = SandboxSettings.load()
    if settings.sandbox != "docker":
        return False
    backend = _backend(settings)
    try:
        with scratch_folder(home.cache / "rooms") as folder:
            await backend.run("rm file", trial_overlay(folder), _TRIAL_SECONDS)
    finally:
        await backend.close()
    return True


def _backend(settings: SandboxSettings) -> Backend:
    if settings.sandbox == "bubblewrap":
        return Bubblewrap()
    # Only now, since aiodocker is slow to import.
    from kfc_workspace.docker import Docker

    return Docker(settings.sandbox_image, limits=Limits.for_model())


class Sandbox:
    def __init__(self, home: Home, backend: Backend) -> None:
        self._backend = backend
        self._cache = home.cache
        self._trees = TreeStore(home.cache)
        self._git_layers = home.cache / "git-layers"
        self._horizons = Horizons(self._git_layers / "scratch")
        self._cache = home.cache
        self._pool = Pool(home.cache / "workspaces", home.state)

    async def handle(self, request: Request, work: Work) -> Reply:
        tree = await self._trees.open(work.job.spec.source, work.blobs)
        history = await self._horizons.limit(tree.history, work.job.spec.cutoff)
        match request:
            case ToolsRequested():
                backend = self._backend_for(work, 1, tree)
                await backend.check()
                async with self._pool.lease(work.job.id, 1, tree, None, work.blobs) as lease:
                    return ToolsOffered(tools=specs_of(self._tools(tree, history, lease.workspace, backend, 0)))
            case ToolCall():
                return await self._call(request, tree, history, work)
            case EndpointCheckRequested() | ModelRequested():
                # Only now, since most jobs have no use for it.
                from kfc_sandbox.codex import rounds

                layer = GitLayer(tree, history, self._git_layers) if history else None
                return await rounds.serve(request, work, self._pool, tree, layer)
            case _:
                raise InfrastructureError(f"the sandbox cannot serve {type(request).__name__}", retryable=False)

    async def close(self) -> None:
        try:
            await self._backend.close()
        finally:
            await self._pool.close()

    def _backend_for(self, work: Work, attempt: int, tree: Tree) -> Backend:
        is_project = isinstance(work.job.spec.target, ProjectTarget)
        return ProjectBackend(work, attempt, self._cache, tree.id) if is_project else self._backend

    def _tools(
        self, tree: Tree, history: History | None, workspace: Workspace, backend: Backend, timeout: float
    ) -> list[Tool]:
        layer = GitLayer(tree, history, self._git_layers) if history else None
        tools: list[Tool] = [Bash(workspace, backend, timeout, layer), View(workspace), Edit(workspace)]
        if history:
            past = Past(history, workspace.directory / "past", timeout)
            tools += [GitLog(workspace, past), GitBlame(workspace, past), GitShow(workspace, past)]
        return tools

    async def _call(self, call: ToolCall, tree: Tree, history: History | None, work: Work) -> ToolResult:
        try:
            async with self._pool.lease(work.job.id, call.attempt, tree, call.diff, work.blobs) as lease:
                tools = self._tools(
                    tree, history, lease.workspace, self._backend_for(work, call.attempt, tree), call.timeout
                )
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
        return ToolResult(attempt=call.attempt, step=call.step, index=call.index, output=output, error=True)
