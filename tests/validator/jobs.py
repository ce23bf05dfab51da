"""A job whose requests go straight to the validator's handlers."""

import dataclasses
import functools
import json

import psutil
from msgspec.structs import replace

from kfc_bench.demo.lab import QUICK_BOOT
from kfc_schemas.address import Address, Entry, Queue
from kfc_schemas.events import BaselineRequested, ComparisonRequested, PatchSubmitted, ToolCall, ValidationDone
from kfc_schemas.evidence import KernelEvidence
from kfc_schemas.spec import RunPolicy
from kfc_schemas.values import Verdict
from kfc_validator.service import create
from kfc_workspace.trees import TreeStore
from tests.support import lab
from tests.support.memory import MemoryBlobs, MemoryLog, submission

_sources = {}


class Job:
    def __init__(self, home, source, *, report=None, regression=None, reuse=False, **target):
        target["policy"] = replace(target.get("policy", RunPolicy()), fresh_baseline=not reuse)
        self.home = home
        self.blobs = MemoryBlobs()
        self.progress = []
        optional = {
            name: self.blobs.add(data) for name, data in [("report", report), ("regression", regression)] if data
        }
        self.log = MemoryLog(submission(self.blobs, source=source, **optional, **target), self.blobs)

    @classmethod
    async def on_lab(cls, tree=None, effort="quick", **target):
        target["policy"] = replace(target.get("policy", RunPolicy()), effort=effort)
        kernel = lab.lab()
        tree = tree or kernel.tree
        if tree not in _sources:
            _sources[tree] = await TreeStore(lab.CACHE).snapshot(str(tree))
        files = {"config": kernel.config.read_bytes(), "repro": kernel.repro.read_bytes()}
        return cls(lab.home(lab.CACHE), _sources[tree], **({"kernel_args": QUICK_BOOT, "reuse": True} | files | target))

    def work(self):
        return self.log.work(self.progress.append)

    def change(self, how, at=-1):
        """Rewrites one event of the log."""
        record = self.log.records[at]
        self.log.records[at] = dataclasses.replace(record, event=how(record.event))

    async def ask(self, queue, request):
        (worker,) = (worker for worker in create(self.home).workers if worker.queue == queue)
        return await worker.handle(request, self.work())

    async def baseline(self):
        address = Address(Queue.VALIDATOR, "baseline", "e0")
        self.log.append(Entry(address, BaselineRequested()))
        done = await self.ask(Queue.VALIDATOR, BaselineRequested())
        self.log.append(Entry(address.reply, done))
        return done

    async def validate(self, diff):
        return await self.ask(Queue.VALIDATOR, PatchSubmitted(attempt=1, round=1, diff=self.blobs.add(diff)))

    async def compare(self, diff, program):
        """As if the patch had passed."""
        address, blob = Address(Queue.VALIDATOR, "validate", "e0-p"), self.blobs.add(diff)
        passed = ValidationDone(
            attempt=1, round=1, verdict=Verdict.FIXED, reason="", evidence=KernelEvidence(diff=blob)
        )
        self.log.append(Entry(address, PatchSubmitted(attempt=1, round=1, diff=blob)))
        self.log.append(Entry(address.reply, passed))
        return await self.ask(Queue.VALIDATOR, ComparisonRequested(attempt=-1, diff=blob, program=program))

    async def compile(self, diff):
        call = functools.partial(ToolCall, attempt=1, step=1, index=0, name="compile", arguments="{}")
        return await self.ask(Queue.COMPILER, call(diff=self.blobs.add(diff) if diff else None))

    async def experiment(self, diff, **arguments):
        call = functools.partial(ToolCall, attempt=1, step=1, index=0, name="experiment", timeout=0.1)
        return await self.ask(Queue.COMPILER, call(arguments=json.dumps(arguments), diff=self.blobs.add(diff)))


def guests_and_builds():
    """Those that this process has started."""
    names = ("qemu", "bwrap", "make", "cc1", "ld")
    return [child for child in psutil.Process().children(recursive=True) if _name(child).startswith(names)]


def _name(process):
    try:
        return process.name()
    except psutil.NoSuchProcess:
        return ""
