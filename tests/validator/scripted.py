"""A validator that builds nothing, for whole jobs in which the kernel is not the point. It knows the lab's patches.

`python -m tests.validator.scripted MODULE ...` runs a program with it in the place of the real one.
"""

import runpy
import shutil
import sys
from pathlib import Path

from kfc_bus.tools import Output
from kfc_crash.parser import parse
from kfc_schemas.events import BaselineDone, ProgramRan, ProgramShrunk, ValidationDone
from kfc_schemas.evidence import KernelBaseline, KernelEvidence, Run
from kfc_schemas.values import Verdict
from tests.support import lab
from tests.support.kfcctl import Kfcctl
from tests.support.trees import write_tree

REPORT = Path(__file__).with_name("lab-report.txt")
"""The real validator's, of the lab's crash."""
SHRUNK = b"int main(void) { return close(eventfd(1, EFD_SEMAPHORE)); }\n"


def scripted_kfcctl(folder, **env):
    program = folder / "kfcctl"
    program.write_text(
        f'#!/bin/sh\nPYTHONPATH="{Path(__file__).parents[2]}" exec "{sys.executable}" -m {__name__} kfcctl "$@"\n'
    )
    program.chmod(0o755)
    return Kfcctl(folder / "home", program, KFC_CACHE=folder / "cache", **env)


def small_target(folder):
    """The arguments of a job on a tree that has only the lab's buggy file."""
    kernel = lab.lab()
    tree = write_tree(folder / "linux", dict.fromkeys(("Kbuild", "Kconfig", "Makefile", lab.BUGGY_FILE), "\n"))
    shutil.copy(kernel.tree / lab.BUGGY_FILE, tree / lab.BUGGY_FILE)
    return [tree, "--config", kernel.config, "--repro", kernel.repro]


async def baseline(bench, work):
    (report,) = parse(REPORT.read_bytes())
    evidence = KernelBaseline(
        runs=(Run(outcome="crash", seconds=1, title=report.title),) * 6,
        run_seconds=5,
        runs_needed=3,
        accelerator="tcg",
        build_id="scripted",
        build_cached=True,
        report=await work.blobs.put(REPORT.read_bytes()),
    )
    return BaselineDone(reason="6 of 6 runs crashed", title=report.title, detail=report.text, evidence=evidence)


async def validate(bench, request, work):
    diff = await work.blobs.get(request.diff)
    verdict, detail, evidence = Verdict.SAME_CRASH, "", KernelEvidence(diff=request.diff)
    if b"put(context)" in diff:
        verdict, detail = Verdict.BUILD_FAILED, "error: 'context' undeclared"
    elif b"\n+\teventfd_ctx_put(ctx);" in diff:
        runs = (Run(outcome="clean", seconds=5),) * 3
        verdict, evidence = Verdict.FIXED, KernelEvidence(diff=request.diff, runs=runs, run_seconds=5, p_value=1 / 84)
    return ValidationDone(
        attempt=request.attempt,
        round=request.round,
        verdict=verdict,
        reason="scripted",
        detail=detail,
        evidence=evidence,
    )


async def run_program(bench, request, work):
    fires, program = "EFD_SEMAPHORE" in request.program, await work.blobs.put(request.program.encode())
    run = Run(outcome="crash", seconds=1, title=lab.TITLE) if fires else Run(outcome="clean", seconds=1)
    return ProgramRan(attempt=request.attempt, program=program, reason="ran", run=run, reproduces=fires)


async def shrink(bench, request, work):
    sizes = {"statements": 1, "original_statements": 2, "is_minimal": True}
    return ProgramShrunk(attempt=request.attempt, program=await work.blobs.put(SHRUNK), **sizes)


async def compiles(tool, args):
    return Output("Compiled: fs/eventfd.o")


if __name__ == "__main__":
    from kfc_validator import service

    service.screened_baseline, service.validate, service.Compile.__call__ = baseline, validate, compiles
    service.search.run_program, service.search.shrink = run_program, shrink
    service.search.measure = lambda bench, repro, work: baseline(bench, work)
    del sys.argv[0]
    runpy.run_module(sys.argv[0], run_name="__main__")
