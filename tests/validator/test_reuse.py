"""A second job takes the first one's baseline. The builds are real, of a tree of one file; guests are scripted."""

import asyncio
import dataclasses
import itertools
import os
import shutil
import time

import pytest
from msgspec.structs import replace

from kfc.reports.outcome import _baseline_rows
from kfc.upkeep.inventory import inventory
from kfc_bus.progress import Notice
from kfc_crash.report import Suspect
from kfc_runtime.home import Home
from kfc_schemas.intake import blobs_in
from kfc_schemas.spec import Aids, Repair, RunPolicy, Validate
from kfc_validator.kernel import locating, reuse
from kfc_validator.kernel.build import kernels
from kfc_validator.kernel.observation import Observation
from kfc_validator.kernel.vm.guests import Guests
from kfc_workspace.trees import TreeStore
from tests.support.trees import write_tree
from tests.validator.jobs import Job
from tests.validator.test_checks import BUG, CONFIG, MAKEFILE, PROGRAM, crash, errands, fix, warning  # noqa: F401


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reuse")
    files = {"Makefile": MAKEFILE, "Kconfig": "", "arch/x86/Kconfig": "", "box.c": BUG}
    source = asyncio.run(TreeStore(folder / "cache").snapshot(str(write_tree(folder / "tree", files))))
    return Home(folder, folder / "cache"), source


@pytest.fixture
def kept(tree):
    folder = tree[0].cache / "validator/baselines"
    shutil.rmtree(folder, ignore_errors=True)
    return folder


@pytest.fixture
def measured(tree, kept):
    """Each job has a log and an object store of its own."""
    names = (f"job{number}" for number in itertools.count(1))

    async def measured(task=None, **target):
        usual = {"config": CONFIG, "repro": PROGRAM, "memory_mib": 1, "reuse": True}
        job = Job(*tree, **usual | {"policy": RunPolicy(effort="quick")} | target)
        job.log.records[0] = dataclasses.replace(job.log.records[0], job=next(names))
        job.change(lambda spec: replace(spec, task=task or Validate(patch=job.blobs.add(fix()))), at=0)
        job.evidence = (await job.baseline()).evidence
        return job

    return measured


def firing(monkeypatch, pattern):
    fires = itertools.cycle(pattern)

    async def watch(self, machine, errand):
        return crash() if errand.mode == "repeat" and next(fires) else Observation("clean", exit_status=0)

    monkeypatch.setattr(Guests, "_watch", watch)


async def test_a_second_job_starts_no_guest_says_so_and_judges_as_the_first(measured, errands, tree):  # noqa: F811
    first = await measured(regression=PROGRAM)
    errands.clear()
    second = await measured(regression=PROGRAM, policy=RunPolicy(runs=4, effort="quick"))
    assert (errands, first.evidence.reused, second.evidence.reused.job) == ([], None, "job1")
    assert replace(second.evidence, reused=None) == replace(first.evidence, build_cached=True, build_seconds=0)
    assert all(blob.digest in second.blobs.stored for blob in blobs_in(first.evidence))
    assert any(isinstance(line, Notice) and "reused from job job1" in line for line in second.progress)
    assert "reused from job job1" in dict(_baseline_rows(second.evidence, "", ""))["Baseline"]
    judged = await second.validate(fix("refuses"))
    assert (judged.verdict, len(judged.evidence.runs), len(judged.flags)) == ("fixed", 4, 1)
    assert (await second.validate(fix("still"))).verdict == "same-crash"
    assert any(item.name.startswith("validator/baselines/") for item in inventory(tree[0].cache, (), {}))


async def test_whatever_could_change_the_runs_gets_its_own_baseline(measured, monkeypatch):
    await measured()
    for change in (
        {"repro": PROGRAM + b"\n"},
        {"config": CONFIG + b"CONFIG_BOX=y\n"},
        {"report": warning("box")},
        {"regression": PROGRAM},
        {"kernel_args": "maxcpus=1"},
        {"policy": RunPolicy(effort="quick", run_seconds=9)},
    ):
        assert not (await measured(**change)).evidence.reused, change
    assert (await measured(policy=RunPolicy(effort="thorough", max_runs=9))).evidence.reused
    monkeypatch.setenv("KFC_ACCEL", "kvm")
    assert not (await measured()).evidence.reused
    monkeypatch.setattr(reuse, "_code", lambda: "a later version")
    assert not (await measured()).evidence.reused


async def test_a_replaced_program_of_the_host_counts(measured, monkeypatch, tmp_path):
    monkeypatch.setattr(reuse, "_LIBRARIES", library := tmp_path / "library")
    library.write_text("old")
    await measured()
    library.write_text("new")
    assert not (await measured()).evidence.reused


async def test_a_fresh_baseline_takes_the_old_ones_place(measured):
    await measured()
    assert not (await measured(reuse=False)).evidence.reused
    assert (await measured()).evidence.reused.job == "job2"


@pytest.mark.parametrize("pattern", [[False], [True, True, False]], ids=["never", "flaky"])
async def test_once_a_run_has_not_crashed_no_baseline_is_reused(measured, monkeypatch, pattern):
    await measured()
    firing(monkeypatch, pattern)
    await measured(reuse=False)
    firing(monkeypatch, [True])
    assert [(await measured()).evidence.reused for _ in range(2)] == [None, None]


async def test_another_crash_than_the_reported_one_is_not_reused(measured):
    await measured(report=warning("bar_put"))
    assert not (await measured(report=warning("bar_put"))).evidence.reused


async def test_a_repair_needs_more_than_a_validation_leaves(measured, monkeypatch):
    monkeypatch.setattr(locating, "_ranked", lambda *_: (Suspect("box.c", "box", 1.0, "it warns"),))
    repair = Repair(aids=Aids(trace=True))
    await measured()
    own = (await measured(repair)).evidence
    assert (own.reused, bool(own.suspects), bool(own.sources)) == (None, True, True)
    again, plain = (await measured(repair)).evidence, (await measured()).evidence
    assert (again.reused.job, again.suspects, again.sources) == ("job2", own.suspects, own.sources)
    assert (plain.reused.job, plain.suspects, plain.sources) == ("job2", (), None)


async def test_what_depends_on_the_task_is_found_anew(measured, monkeypatch):
    async def unbuilt(*_):
        return ("lid.c",)

    await measured()
    monkeypatch.setattr(kernels, "unbuilt", unbuilt)
    second = (await measured()).evidence
    assert (second.reused.job, second.unbuilt) == ("job1", ("lid.c",))


async def test_what_is_old_or_damaged_is_measured_again(measured, kept):
    report = (await measured()).evidence.report.digest
    (folder,) = kept.iterdir()
    long_ago = time.time() - reuse.KEPT_SECONDS - 1
    for harm in (
        lambda: os.utime(folder, (long_ago, long_ago)),
        lambda: (folder / "record").write_text("{"),
        lambda: (folder / report).write_text("other"),
        lambda: (folder / report).unlink(),
    ):
        harm()
        assert not (await measured()).evidence.reused
    assert (await measured()).evidence.reused


async def test_a_cut_kernel_that_was_given_up_is_skipped(measured, monkeypatch, errands):  # noqa: F811
    whole_only, watch = kernels.candidates, Guests._watch

    async def with_a_cut(*arguments):
        async for whole in whole_only(*arguments):
            yield dataclasses.replace(whole, text=f"{whole.text}# cut\n", scope="cut", whole=whole)
            yield whole

    async def quiet_at_first(self, machine, errand):
        is_cut = errands.count("boot") == 1
        return Observation("clean", exit_status=1) if is_cut else await watch(self, machine, errand)

    monkeypatch.setattr(kernels, "candidates", with_a_cut)
    monkeypatch.setattr(Guests, "_watch", quiet_at_first)
    (why,) = (await measured()).evidence.discarded
    second = (await measured()).evidence
    assert (second.discarded, second.scope, errands.count("boot")) == ((f"{why} (in an earlier job)",), "whole", 2)
    assert (await measured(reuse=False)).evidence.scope == "cut"
