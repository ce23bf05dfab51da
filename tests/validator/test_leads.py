"""Whose fault a neighbour's crash is."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from kfc_crash.report import Frame, Report, Stack
from kfc_schemas.values import Claim
from kfc_validator.findings import Flag, Refuted
from kfc_validator.kernel.checks import neighbourhood
from kfc_validator.kernel.checks.neighbourhood import Lead, Neighbourhood
from kfc_validator.kernel.flags.source import ChangedFile
from kfc_validator.kernel.neighbours.plans import Change, Site, Variant
from kfc_validator.kernel.observation import Observation

CLEAN = Observation("clean")
PATCH = ChangedFile("mm/box.c", "int box_walk(void)\n{\n\treturn 0;\n}\n", "int box_walk(void)\n{\n\treturn 1;\n}\n")


def crash(*functions, kind="out-of-bounds"):
    stacks = (Stack("access", tuple(Frame(function=name) for name in functions)),)
    report = Report(title=f"{kind} in {functions[0]}", kind=kind, text="", function=functions[0], stacks=stacks)
    return Observation("crash", title=report.title, report=report)


BUG = crash("box_fill", "box_walk")
ELSEWHERE = crash("sys_other")
UNDER_THE_PATCH = crash("box_clear", "box_walk")


@pytest.mark.parametrize(
    ("searched", "patched", "unpatched", "expected"),
    [
        (BUG, BUG, BUG, "same-crash"),
        (BUG, crash("sys_box"), BUG, "same-crash"),
        (crash("sys_box"), BUG, BUG, "same-crash"),
        (crash("sys_box"), UNDER_THE_PATCH, UNDER_THE_PATCH, "sibling-crash"),
        (crash("sys_box"), UNDER_THE_PATCH, CLEAN, "different-crash"),
        (ELSEWHERE, ELSEWHERE, ELSEWHERE, "so it does without the patch"),
        (UNDER_THE_PATCH, CLEAN, CLEAN, "did not recur"),
        (UNDER_THE_PATCH, crash("box_walk", kind="rcu-stall"), CLEAN, "did not recur"),
    ],
)
async def test_the_plain_kernels_report_is_judged_and_not_the_searchs(
    monkeypatch, searched, patched, unpatched, expected
):
    sides = {False: patched, True: unpatched}

    class Scripted(Neighbourhood):
        def alone(self, variants, *orders):
            return []

        async def run(self, plan, *, unpatched=False, scan=False):
            return sides[unpatched]

        async def claim(self, check, text, plan, *, doubted=""):
            return Claim(check, not doubted, text)

    async def symbolized(storage, report, build):
        assert report is patched.report
        return report

    monkeypatch.setattr(neighbourhood, "symbolized_on", symbolized)
    trial = SimpleNamespace(
        titles=[BUG.title],
        crash=BUG.report,
        files=[PATCH],
        allow=lambda seconds: None,
        bench=SimpleNamespace(storage=None),
        build=None,
    )
    found = [each async for each in Scripted(trial, None, None).follow("near", [Lead(searched, [Variant("", ())])])]

    (said,) = [each for each in found if isinstance(each, Refuted | Flag)] or found
    assert expected in (said.verdict if isinstance(said, Refuted) else said.text)


async def test_a_report_that_does_not_stop_the_kernel_is_put_down_to_the_run_that_it_came_in():
    lines = [f"kfc: run {number}\nkfc: ended 1 0 0\n" for number in range(20)]
    lines[2] = "kfc: run 2\nWARNING: bad unlock balance detected!\nkfc: ended 1 0 0\n"

    async def run(errand):
        return replace(BUG, console="".join([*lines, "kfc: plan done\n"]).encode())

    trial = SimpleNamespace(titles=[BUG.title], crash=BUG.report, unpatched=True, guests=SimpleNamespace(run=run))
    variants = [Variant("", (Change("x", Site(0, 1), (times,)),)) for times in range(20)]
    batch = await Neighbourhood(trial, None, SimpleNamespace(plan=lambda runs: runs)).batch(variants, 600)

    assert [lead.variants for lead in batch.leads] == [variants[:3]]
    assert (list(batch.runs), batch.fatal) == ([each.key for each in variants[:2]], {variants[2].key})
