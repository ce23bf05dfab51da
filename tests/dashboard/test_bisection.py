import pytest
from msgspec.structs import replace
from playwright.async_api import expect

from benchmarks.bisection_histories import History, Shape
from kfc_agent.bisecting import outcome
from kfc_schemas import events as ev
from kfc_schemas.address import SUBMISSION, Address, Entry, end_of
from kfc_schemas.evidence import Run
from kfc_schemas.spec import Bisect
from tests.dashboard.jobs import CONSOLE, append, exchange, kernel_job
from tests.dashboard.test_browser import CUT_OFF, MARKUP
from tests.support.memory import MemoryBlobs, submission

pytestmark = [pytest.mark.timeout(900), pytest.mark.asyncio(loop_scope="module")]


def bisection_job(blobs, found, subject):
    def named(commit):
        return commit and replace(commit, id=commit.id.ljust(40, "f"), subject=subject)

    crash = Run(outcome="crash", seconds=1, title=subject, console=blobs.add(CONSOLE))
    entries = [Entry(SUBMISSION, submission(blobs, task=Bisect(good="0"))), *kernel_job(blobs)[1:3]]
    entries += exchange(
        "validator", "confirm", "e0-l", ev.CommitsRequested(good=(), bad=""), ev.CommitsListed(line=found.lines[0])
    )
    for number, probe in enumerate(found.probes):
        runs = (Run(outcome="clean", seconds=2),) * probe.clean + (crash,) * probe.failures
        done = ev.ProbeDone(probe=replace(probe, commit=named(probe.commit), runs=runs))
        entries += exchange("validator", "confirm", f"e0-b{number}", ev.ProbeRequested(commit="", runs=1), done)
    blame = replace(found.blame, **{name: named(getattr(found.blame, name)) for name in ("commit", "good", "bad")})
    ended = Entry(Address("agent", "blame", "e0"), ev.BisectionEnded(blame=blame))
    return [*entries, ended, Entry(end_of(0), outcome(blame))]


@pytest.mark.parametrize("width", [390, 1280])
async def test_a_bisection_narrows_as_it_runs_and_shows_its_commit_or_its_range(bus, url, page, width):
    blobs, history = MemoryBlobs(), History(4, Shape())
    found = history.bisected()
    entries = bisection_job(blobs, found, MARKUP)
    await page.set_viewport_size({"width": width, "height": 844})
    await append(bus, "j1", entries[:9], blobs)
    await page.goto(f"{url}jobs/j1")
    await expect(page.locator("#bisection .probe")).to_have_count(2)
    await append(bus, "j1", entries[9:])
    await expect(page.locator("#outcome .badge.good")).to_have_text("bisected")
    await expect(page.locator(".culprit")).to_have_text(f"{history.guilty:f<12} {MARKUP}")
    await expect(page.locator(".proofs")).to_be_in_viewport()
    await expect(page.locator(".probe > .badge")).to_have_text([probe.outcome for probe in found.probes])
    assert {probe.outcome for probe in found.probes} == {"good", "bad", "skipped"}
    widths = await page.locator(".funnel .left").evaluate_all("bars => bars.map(bar => bar.getBBox().width)")
    assert widths == sorted(widths, reverse=True)
    assert widths[0] > 20 * widths[-1]
    assert await page.evaluate(CUT_OFF) == []
    await expect(page.locator("#more")).to_have_count(0)
    await page.locator("#bisection .run.crash").first.click()
    await expect(page.locator("#text mark")).to_be_visible()

    cut_short = History(4, Shape()).bisected(Bisect(good="0", max_builds=3))
    await append(bus, "j2", bisection_job(blobs, cut_short, "mm: tidy"), blobs)
    await page.goto(f"{url}jobs/j2")
    await expect(page.locator(".culprit")).to_have_text(f"One of {cut_short.blame.count} commits")
    await expect(page.locator(".proofs")).to_have_count(0)
