"""What counts as the reported crash, and what a program's author is told of a run."""

from dataclasses import replace

import pytest

from kfc_crash.execution import Execution, Place
from kfc_crash.parser import parse
from kfc_validator.kernel.bench import Bench
from kfc_validator.kernel.observation import Observation
from kfc_validator.kernel.search import progress, runs, witness
from kfc_validator.kernel.tasks import all_of
from tests.crash import logs
from tests.support import lab
from tests.validator import test_leaks
from tests.validator.jobs import Job
from tests.validator.scripted import REPORT


def crash(text):
    (report,) = parse(text)
    return Observation("crash", 1, report.title, report)


BUG, DUMPED = crash(logs.KASAN), {"show_stack"}
IN_THE_CONSOLE = crash(logs.KASAN.replace("vfs_read", "uart_write"))
STALL = crash(f"watchdog: BUG: soft lockup - CPU#1 stuck for 22s! [a.out:7]\n{logs.OOPS}")
(LEAK,) = test_leaks.run("foo_open").leaks

# The run, the report, the watched functions that ran, and why it does not count.
RUNS = {
    "the crash": (BUG, BUG.report, DUMPED, None),
    "none": (Observation("clean", 5, exit_status=1), BUG.report, (), "exited with status 1, and caused no crash"),
    "another": (crash(logs.WARNING), BUG.report, DUMPED, "caused another crash"),
    "a silent guest is no stall": (Observation("hang", 9, "no answer"), STALL.report, (), "caused another crash"),
    "printed, beside a real dump": (BUG, BUG.report, {*DUMPED, "uart_write"}, "wrote to the console"),
    "printed in an unknown way": (BUG, BUG.report, (), "did not make the kernel dump a stack"),
    "a bug in the console's own code": (IN_THE_CONSOLE, IN_THE_CONSOLE.report, {*DUMPED, "uart_write"}, None),
    "the leak": (test_leaks.run("bar_open", "foo_open"), LEAK, (), None),
    "another leak": (test_leaks.run("bar_open"), LEAK, (), "did not exit, and caused no crash"),
    "a printed leak": (
        replace(test_leaks.run("foo_open"), output=test_leaks.listed("foo_open").encode()),
        LEAK,
        (),
        "printed a leak itself",
    ),
}


@pytest.mark.parametrize(("seen", "reported", "entered", "why"), RUNS.values(), ids=list(RUNS))
def test_what_counts(seen, reported, entered, why):
    shortfall = witness.shortfall(witness.with_leak(seen, reported), reported, entered)
    assert shortfall.startswith(why) if why else shortfall is None


def test_the_way_along_a_stack_with_and_without_a_recording():
    symbols = {"foo_read", "vfs_read", "ksys_read", "foo_open"}
    blocks = tuple((Place("vfs_read", "fs/read_write.c", line),) for line in (450, 453))
    recorded = progress.along(BUG.report, symbols, (), Execution(blocks, usual_symbols=("ksys_read",)))
    assert "ksys_read: ran as in an idle guest\n  vfs_read: ran lines 450, 453\n  foo_read: NOT REACHED" in recorded
    probed = progress.along(BUG.report, symbols - {"foo_read"}, {"vfs_read"}, None)
    assert "vfs_read: ran\n  foo_read: not known" in probed
    assert ("foo_open: NOT REACHED" in probed, "kasan" in probed) == (True, False)


def test_background_work_does_not_drown_the_place_where_a_call_turned_back():
    (report,) = parse(REPORT.read_bytes())
    places = [
        Place("eventfd_write", "fs/eventfd.c", 290),
        *(Place(f"ext4_{n}", "fs/ext4/inode.c", n) for n in range(50)),
    ]
    told = progress.along(report, (), (), Execution(tuple((place,) for place in places)))
    assert told.endswith("the last at the end:\n  eventfd_write  fs/eventfd.c:290")


# It prints the report's headline, under a path that is in none of its strings.
PRINTING = r"""
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>
int main(void)
{
	char path[32], text[] = "BUG: KASAN: use-after-free in eventfd_release+0x9f/0x120\n"
		"Read of size 4 at addr ffff888004a1c008 by task reproducer/70\n";

	sprintf(path, "/dev/%s", "DEVICE");
	write(open(path, O_WRONLY), text, sizeof(text) - 1);
	return pause();
}
"""
CRASHING = "#include <sys/eventfd.h>\n#include <unistd.h>\nint main(void) { return close(eventfd(1, EFD_SEMAPHORE)); }"


@pytest.mark.kernel
@pytest.mark.timeout(lab.KERNEL_TIMEOUT)
async def test_a_printed_report_does_not_count_and_a_real_one_always_does():
    job = await Job.on_lab(report=REPORT.read_bytes())
    bench, work = Bench(job.home), job.work()
    sources = [PRINTING.replace("DEVICE", name) for name in ("kmsg", "console")] + [CRASHING] * 6
    async with runs.booted(bench, work, await bench.config(work)) as stand:
        seen = await all_of([stand.run(await runs.compiled(bench, work, source), 5) for source in sources])
    assert {each.seen.title for each in seen} == {lab.TITLE}
    shortfalls = [each.shortfall and each.shortfall.partition(",")[0] for each in seen]
    assert shortfalls == ["wrote to /dev/kmsg", "wrote to the console", *[None] * 6]
