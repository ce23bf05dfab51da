import asyncio
import re
import signal
import time

import pytest
from msgspec.structs import replace
from playwright.async_api import expect

from kfc_bus.progress import Notice, Timed
from kfc_dashboard.app import PAGE_SIZE
from kfc_schemas import events as ev
from kfc_schemas.address import SUBMISSION, Address, Entry
from kfc_schemas.codex import CodexOrder
from kfc_schemas.earlier import Comment, Original, Response, Revision
from kfc_schemas.evidence import KernelEvidence, Run
from kfc_schemas.spec import Repair
from kfc_schemas.values import Verdict
from tests.dashboard.jobs import CONSOLE, VARIANT, append, diff, kernel_job, step
from tests.project.jobs import diff_of
from tests.project.samples import SHELL_FIX
from tests.project.test_proposals import ADD, GREEN, IDLE, RUN
from tests.sequels import jobs as sequels
from tests.support.kfcctl import Kfcctl
from tests.support.memory import MemoryBlobs, submission
from tests.support.trees import write_tree

pytestmark = [pytest.mark.timeout(900), pytest.mark.asyncio(loop_scope="module")]

MARKUP = """"'><img src=/x onerror="document.title='ran'"><script>document.title='ran'</script></pre>{{7*7}}&lt;"""

# What sticks out of the window, or is hidden at the side of a box. A step's summary is meant to be short.
CUT_OFF = """() => [...document.querySelectorAll("body *")]
    .filter((each) => each.checkVisibility() && !each.closest(".gist, svg, option"))
    .filter((each) => each.getBoundingClientRect().right > innerWidth || each.scrollWidth > each.clientWidth + 1)
    .filter((each) => !each.matches("input, select"))
    .map((each) => each.outerHTML.slice(0, 80))"""


async def open_job(bus, url, page, **how):
    blobs = MemoryBlobs()
    await append(bus, "j1", kernel_job(blobs, **how), blobs)
    await page.goto(f"{url}jobs/j1")


async def saved(page, link):
    async with page.expect_download() as started:
        await page.get_by_role("link", name=link).first.click()
    download = await started.value
    return download.suggested_filename, (await download.path()).read_bytes()


async def test_a_kernel_job_fills_in_as_it_runs_and_survives_an_outage(bus, server, url, page):
    blobs = MemoryBlobs()
    entries = kernel_job(blobs)
    await append(bus, "j1", entries[:1], blobs)
    await page.goto(f"{url}jobs/j1")
    await expect(page.locator("#outcome")).to_have_text("running")

    await append(bus, "j1", entries[1:11])
    await expect(page.locator("#a1s1 summary")).to_contain_text("echo words")
    for key in ("j", "j", "Enter"):
        await page.keyboard.press(key)
    await append(bus, "j1", entries[11:])
    await expect(page.locator("#outcome .badge.good")).to_have_text("fixed")
    await expect(page.locator("#a1s1 .output")).to_be_visible()
    await expect(page.locator("#a1s1 summary")).to_be_focused()

    await expect(page.locator("#crash")).to_contain_text("Write of size 4 at addr ffff888004a1c008")
    await expect(page.locator("#suspects li").first).to_contain_text("foo_read drivers/foo/read.c:88")
    await expect(page.locator("#plan")).to_contain_text("Off by one: words")
    await expect(page.locator("#patch .removed[data-old='89']")).to_contain_text("peek(n + 1);")
    await expect(page.locator("#evidence .before .run.crash")).to_have_count(6)
    await expect(page.locator("#evidence .after .run.clean")).to_have_count(3)
    await expect(page.locator("#evidence")).to_contain_text("It leaks words")
    await expect(page.locator("#cost .total td")).to_have_text(["total", "2,400", "400", "60", "$0.50"])
    await expect(page.locator("#timeline .bar")).to_have_count(8)
    assert await page.title() == "KASAN: words · KFC"

    server.kill()
    await expect(page.locator("#connection")).to_have_text("offline")
    await expect(page.locator("#outcome .badge")).to_have_text("fixed")
    await asyncio.to_thread(server.start)
    await expect(page.locator("#connection")).to_have_text("live")


async def test_outside_text_stays_text_even_in_an_unknown_event(bus, url, page):
    blobs, text = MemoryBlobs(), f"{MARKUP}\u202e\x1b]hidden\x07"
    graded = ev.PatchGraded(grade="solved", reason=text, model="judge", request=blobs.add(b"asked"))
    entries = [*kernel_job(blobs, text, flags=(text,)), Entry(Address("bench", "grade", "e0"), graded)]
    await append(bus, "j1", entries, blobs)
    await bus.client.jetstream().publish("kfc.j1.agent.later.e0", b'{"type": "<img src=/x>FromTheFuture"}')
    shown = rf"{MARKUP}\u202e\x1b]hidden\x07"

    await page.goto(f"{url}jobs/j1")
    for part in (
        "h1",
        "#summary .caution",
        "#patch .added",
        "#evidence",
        "#evidence .claims",
        "#plan",
        "#brief",
        "#timeline",
        "#a1s1 .output",
        "#more",
    ):
        await expect(page.locator(part)).to_contain_text(shown)
    await expect(page.locator("#crash")).to_contain_text(MARKUP)
    await expect(page.locator("#more h3")).to_contain_text(["PatchGraded", "<img src=/x>FromTheFuture"])
    await expect(page.locator("#outcome .badge.warn")).to_have_text("fixed, flagged")
    assert await page.locator("main :is(img, script, [onerror], [href^=javascript])").count() == 0

    for path in ("events", f"view/{blobs.add(diff(text)).digest}/<img src=x>"):
        await page.goto(f"{url}jobs/j1/{path}")
        await expect(page.locator("#log, #text")).to_contain_text(MARKUP)
        assert await page.locator("main :is(img, script, [onerror])").count() == 0
    await page.goto(url)
    await page.locator("input").fill(MARKUP)
    await page.keyboard.press("Enter")
    await expect(page.get_by_text("Clear")).to_be_visible()
    await expect(page.locator("input")).to_have_value(MARKUP)
    await expect(page.locator(".stop")).to_contain_text(MARKUP)
    assert await page.locator("main :is(img, script, [onerror])").count() == 0


async def test_the_list_is_paged_filtered_and_opened_by_keyboard(bus, url, page):
    blobs = MemoryBlobs()
    await append(bus, "abc123", kernel_job(blobs), blobs)
    submitted = submission(blobs)
    for number in range(PAGE_SIZE):
        await append(bus, f"n{number}", [Entry(SUBMISSION, replace(submitted, title=f"WARNING in f{number}"))])
    rows, press = page.locator(".stop"), page.keyboard.press

    await page.goto(url)
    await expect(rows).to_have_count(PAGE_SIZE)
    for key in "jjjk":
        await press(key)
    await append(bus, "newest", [Entry(SUBMISSION, replace(submitted, title="WARNING in the newest"))])
    await expect(rows.first).to_have_text("WARNING in the newest")
    await expect(page.locator(":focus")).to_have_text(f"WARNING in f{PAGE_SIZE - 2}")

    async def go(key):
        async with page.expect_navigation():
            await press(key)

    await go("n")
    await expect(rows).to_have_text(["WARNING in f0", "KASAN: words"])
    await press("/")
    await page.keyboard.type("words kasan")
    await go("Enter")
    await expect(rows).to_have_text(["KASAN: words"])
    await press("j")
    await go("Enter")
    await press("2")
    await expect(page).to_have_url(f"{url}jobs/abc123#patch")
    await press("e")
    await expect(page.locator("#a1r1 .diff")).to_be_visible()

    light, dark = "rgb(244, 244, 241)", "rgb(18, 20, 23)"
    await press("t")
    await go("u")
    await expect(page.locator("body")).to_have_css("background-color", dark)
    await press("t")
    await expect(page.locator("body")).to_have_css("background-color", light)
    await page.emulate_media(color_scheme="dark")
    await page.reload()
    await expect(page.locator("body")).to_have_css("background-color", dark)


async def test_what_the_model_was_told_and_what_it_said_can_be_read_whole(bus, url, page):
    blobs, long = MemoryBlobs(), " ".join(f"word{number}" for number in range(3000))
    order = ev.ModelRequested(attempt=1, step=3, codex=CodexOrder(prompt="Codex, mend it", replies=1))
    entries = [*kernel_job(blobs)[:13], *step(blobs, 2, long), Entry(Address("codex", "model", "e0-a1-s3"), order)]
    await append(bus, "j1", entries, blobs)
    await page.goto(f"{url}jobs/j1")
    await page.keyboard.press("e")

    told = await page.locator("#attempts .step").first.inner_text()
    assert re.search(r"told.*You repair words.*Fix the bug.\n\nwords.*bash\(command\).*Runs words", told, re.S)
    said = await page.locator("#a1s2 :is(.prose, pre)").all_inner_texts()
    assert said == [long, f"I think {long}", f"echo {long}", f'["{long}"]', f"printed {long}"]
    await expect(page.locator("#a1s3 pre")).to_have_text("Codex, mend it")


async def test_files_are_saved_under_telling_names_and_a_console_opens_at_its_crash(bus, url, page):
    await open_job(bus, url, page)
    assert await saved(page, "diff") == ("j1-foo-words.diff", diff("words"))
    assert await saved(page, "reproducer") == ("j1-reproducer.c", b"int main(){}\n")

    with_console, without = page.locator("#evidence .run.crash").nth(1), page.locator("#evidence .run.clean").first
    await expect(with_console).to_have_css("text-decoration-line", "underline")
    await expect(without).to_have_css("text-decoration-line", "none")
    await with_console.click()
    await expect(page.locator("mark")).to_contain_text("BUG: KASAN")
    await expect(page.locator("mark")).to_be_in_viewport()
    assert await saved(page, "Download") == ("j1-unpatched-run-2-console.log", CONSOLE)

    await page.goto(f"{url}jobs/last/events/3")
    await expect(page.locator("pre")).to_contain_text('"type": "BaselineDone"')


async def test_back_returns_to_the_same_filter_and_the_same_place(bus, url, page):
    await open_job(bus, url, page, text="line\n" * 60, steps=4)
    for number in (1, 3):
        await page.locator(f"#a1s{number} summary").click()
    output, link = page.locator("#a1s3 .output"), page.locator("#a1s3").get_by_text("whole output")
    await output.evaluate("(pre) => pre.scrollTo(0, 99)")
    await link.scroll_into_view_if_needed()
    place = await link.bounding_box()
    await link.click()
    await expect(page.locator("#text")).to_have_text("all that it printed")
    await page.go_back()
    await expect(link).to_be_focused()
    assert await page.locator("[open]").evaluate_all("(all) => all.map(({id}) => id)") == ["a1s1", "a1s3"]
    assert (await link.bounding_box(), await output.evaluate("(pre) => pre.scrollTop")) == (place, 99)

    await page.goto(url)
    for words, target in (("kasan", "kernel"), ("other", "project")):
        await page.locator("input").fill(words)
        await page.get_by_label("target").select_option(target)
        async with page.expect_navigation():
            await page.get_by_role("button", name="Filter").click()
    await page.go_back()
    await expect(page.locator(".stop")).to_have_count(1)
    assert [await page.locator(f"[name={name}]").input_value() for name in ("q", "target")] == ["kasan", "kernel"]


async def test_a_build_shows_its_stage_its_progress_and_the_time_left(bus, url, page):
    blobs = MemoryBlobs()
    entries = kernel_job(blobs)
    await append(bus, "j1", entries[:2], blobs)
    async with bus.progress.reporter("j1", await bus.log.last_seq()) as report:
        report(Notice("building the whole config's 900 files, with gcc; about 90 minutes"))
        report(Timed("building the base: 412 compiled, at fs/open.o", time.monotonic() - 600, 90 * 60))
        await page.goto(url)
        await expect(page.locator(".progress")).to_have_text(
            re.compile(r"about 1 h (20|1\d) min left\s+building the base")
        )
        await page.get_by_role("link", name="A crash in words").click()
        for words in ("Reproducing on the unpatched tree", "min left", "412 compiled", "900 files"):
            await expect(page.locator("#now")).to_contain_text(words)
        report(Timed("linking", time.monotonic() - 600, 60))
        await expect(page.locator(".progress")).to_have_text("longer than the 1 min expected linking")
        await append(bus, "j1", entries[2:4])
        await expect(page.locator("#now")).to_have_text(re.compile(r"^\s*Plan for [\w ]+\s*$"))


async def test_evidence_sets_the_runs_that_decided_beside_those_they_were_compared_with(bus, url, page):
    blobs = MemoryBlobs()
    entries = kernel_job(blobs)[:15]
    patch, passed, base = entries[13].event, entries[14].event, entries[2].event.evidence
    runs = (Run(outcome="clean", seconds=2), Run(outcome="did-not-run", seconds=0), Run(outcome="hang", seconds=2))
    evidence = KernelEvidence(runs=runs, baseline=replace(base, runs=base.runs[:4]))
    again = Address("validator", "confirm", "e0-p")
    entries += [
        Entry(again, replace(patch, confirmation=True)),
        Entry(again.reply, replace(passed, verdict=Verdict.SAME_CRASH, evidence=evidence)),
    ]
    await append(bus, "j1", entries, blobs)
    await page.goto(f"{url}jobs/j1")
    await expect(page.locator("#evidence h2 .badge")).to_have_text("same-crash")
    tallies = ["4 of 4 crashed", "1 of 2 crashed", "6 of 6 crashed", "0 of 3 crashed"]
    await expect(page.locator("#evidence .tally")).to_have_text(tallies)


async def test_a_verdict_says_what_was_shown_and_what_was_not(bus, url, page):
    await open_job(bus, url, page)
    claims = page.locator("#evidence .claims")
    await expect(claims).to_be_in_viewport()
    await expect(claims.locator(".good, .neutral, .warn")).to_have_text(["Shown", "Not shown", "Not shown"])
    await expect(claims.locator("dd")).to_contain_text(["changed lines ran", "no selftest", "a variant"])
    await expect(claims.locator("dt:has(.warn) + dd a")).to_have_text(["program", "save"])
    assert await saved(page, "save") == ("j1-attempt-1-patch-1-neighbours-3.c", VARIANT)
    await claims.get_by_text("program").click()
    await expect(page.locator("#text")).to_have_text(VARIANT.decode())


@pytest.mark.parametrize("width", [390, 1001])
async def test_nothing_is_cut_off_in_a_narrow_window(bus, url, page, width):
    await page.set_viewport_size({"width": width, "height": 800})
    await open_job(bus, url, page, text="use-after-free Read in a_rather_long_name_of_a_function_release")
    await page.keyboard.press("e")
    assert await page.evaluate(CUT_OFF) == []
    assert (await page.locator("#a1s1 .output").bounding_box())["width"] > 0.75 * width
    for path in ("", "jobs/j1/events", f"jobs/j1/view/{MemoryBlobs().add(CONSOLE).digest}/console.log"):
        await page.goto(f"{url}{path}")
        assert await page.evaluate(CUT_OFF) == [], path


async def test_a_pull_requests_tests_are_told_apart(tmp_path, page):
    tree, kfcctl = write_tree(tmp_path / "project", GREEN), Kfcctl(tmp_path / "home")
    patch = diff_of(tree, SHELL_FIX | {RUN: ('1 0)" 1\n', f'1 1)" 2\n{ADD}{IDLE}')})
    assert kfcctl("validate", tree, "-", stdin=patch).status == 4
    with kfcctl.started("dashboard", "--port", 0) as dashboard:
        await page.goto(dashboard.wait_for(lambda: dashboard.out.strip(), "its URL"))
        await page.locator(".stop").click()
        await expect(page.locator("#evidence .compare .label")).to_have_text(["add (new)", "idle (new)"])
        await expect(page.locator("#evidence .compare .badge")).to_have_text(["failed", "passed", "passed", "passed"])
        await expect(page.locator("#evidence")).to_contain_text("Changed by the patch: zero")
        await expect(page.locator("#evidence .claims")).to_contain_text("pass with or without the change: idle")
        await expect(page.locator("#failure, [href='#failure']")).to_have_count(0)


async def test_the_command_shows_a_real_project_job_and_works_on_none(tmp_path, page):
    kfcctl = Kfcctl(tmp_path / "home")
    with kfcctl.started("dashboard", "--port", 0, KFC_DASHBOARD_TOKEN="sesame\n") as dashboard:
        address = dashboard.wait_for(lambda: dashboard.out.strip(), "its URL")
        await page.goto(address.replace("//", "//me:sesame@"))
        await expect(page.locator(".empty")).to_contain_text("No jobs yet")

        job = kfcctl.ok("demo", "project", "--replay", "--json").json["job"]
        await expect(page.locator(f"#job-{job} .badge")).to_have_text("plausible")
        await page.locator(".stop").click()
        await expect(page.locator("#evidence .compare .badge")).to_have_text(["failed", "passed"])
        await expect(page.locator("#evidence .claims")).to_contain_text(re.compile(r"Shown\s+2 of 2 changed lines ran"))
        await expect(page.locator("#failure")).to_contain_text("AssertionError: Lists differ")
        await expect(page.locator("#suspects")).to_contain_text("tests/test_cache.py")
        await expect(page.locator("#patch .added").first).to_contain_text("> self.capacity")
        await expect(page.locator("#attempts .gist strong")).to_have_text(["view", "edit", "bash", "submit", "Patch 1"])
        name, mail = await saved(page, "mail")
        assert name == f"{job}-cache-do-not-evict-when-a-key-is-updated.patch"
        assert b"Subject: [PATCH] cache: do not evict" in mail and b"> self.capacity" in mail

        project, test = kfcctl.home / "cache/demo/project", await page.locator("h1").inner_text()
        with kfcctl.started("repair", project, "--test-id", test, "--driver", "external") as stopped:
            other = stopped.wait_for(lambda: re.search(r"job (\w+) submitted", stopped.err), "a job")[1]
            stopped.process.kill()
            stopped.finish()
        logged = kfcctl.events(other)
        await page.goto(f"{address}jobs/last")
        await expect(page.locator("#outcome")).to_have_text(f"interrupted kfcctl resume {other}")
        await expect(page.locator("#connection")).to_have_text("live")
        assert kfcctl.events(other) == logged

        (stopped_server,) = dashboard.descendants()
        stopped_server.send_signal(signal.SIGTERM)
        await asyncio.to_thread(dashboard.wait_for, lambda: not stopped_server.is_running(), "the server's end")
        await page.goto(address)
        await expect(page.locator(".stop")).to_have_count(2)
        await expect(page.locator("#connection")).to_have_text("live")

        (private_server,) = dashboard.descendants()
        dashboard.process.terminate()
        assert dashboard.finish().status == 0
        assert not private_server.is_running()


@pytest.mark.parametrize("width", [390, 1280])
async def test_a_backports_table_is_taken_in_at_a_glance(bus, url, page, width):
    blobs, crashed = MemoryBlobs(), sequels.measured(sequels.CRASHING)
    courses = {
        "linux-6.6.y": ("clean", crashed + sequels.judged(blobs)),
        "linux-6.1.y": ("conflict", crashed + sequels.judged(blobs, attempt=1, flags=(f"guard: {MARKUP}",))),
        "linux-5.15.y": ("conflict", sequels.measured(sequels.QUIET)),
        "/home/me/trees/of/vendors/a-vendors-tree": ("clean", sequels.failed("the unpatched kernel does not boot")),
        "linux-5.4.y": ("clean", []),
    }
    jobs = tuple(f"j{number}" for number in range(len(courses)))
    for job, (name, (fit, course)) in zip(jobs, courses.items(), strict=True):
        await append(bus, job, sequels.submitted(blobs, name, fit=fit, siblings=jobs) + course, blobs)
    await page.set_viewport_size({"width": width, "height": 900})
    await page.goto(f"{url}jobs/j0")
    for column, words in {
        "tree": ["linux-6.6.y", "linux-6.1.y", "linux-5.15.y", "a-vendors-tree", "linux-5.4.y"],
        "bug": ["affected", "affected", "unaffected", "unclear", "not known yet"],
        "fix": ["applies", "adapted", "not needed", "not tried", "not tried"],
        "verdict": ["fixed", "fixed, flagged", "nothing to do", "failed", "waiting"],
        "mail": ["mail", "mail", "", "", ""],
    }.items():
        await expect(page.locator(f"#backports td.{column}")).to_have_text(words)
    await expect(page.locator("#tree-j1")).to_contain_text(MARKUP)
    await expect(page.locator("#tree-j4")).to_be_in_viewport(ratio=1)
    assert await page.evaluate(CUT_OFF) == []

    # Another job's progress shows on this one's page.
    await append(bus, "j4", crashed + sequels.judged(blobs, Verdict.BUILD_FAILED))
    await expect(page.locator("#tree-j4.bad .fix")).to_have_text("needs adapting")
    await expect(page.locator("#backports h2")).to_contain_text("3 of 5 trees done")
    await page.get_by_role("link", name="linux-5.15.y").click()
    await expect(page.locator("#backports [aria-current] .bug")).to_have_text("unaffected")


async def test_a_revision_shows_its_changes_and_each_reply(bus, url, page):
    blobs = MemoryBlobs()
    patch, comments = blobs.add(sequels.DIFF), (Comment(text=blobs.add(b"Why?"), author="R <r@example.org>"),)
    earlier = Revision(original=Original(diff=patch, mail=patch), start=patch, version=2, comments=comments)
    course = sequels.judged(blobs, attempt=1, response=Response(changes=("Widen c too",), replies=(MARKUP,)))
    first = Entry(SUBMISSION, submission(blobs, task=Repair(earlier=earlier)))
    await append(bus, "j1", [first, *sequels.measured(sequels.CRASHING), *course], blobs)
    await page.goto(f"{url}jobs/j1")
    for text in ("Version 2", "Widen c too", "R <r@example.org>", MARKUP):
        await expect(page.locator("#revision")).to_contain_text(text)
    await page.get_by_role("link", name="comment").click()
    await expect(page.locator("#text")).to_have_text("Why?")
