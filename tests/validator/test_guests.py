"""Every way in which a run can go wrong quietly, on a real kernel that misbehaves when asked to."""

import asyncio
import contextlib
import dataclasses
import os
import signal

import pytest

from kfc_schemas.errors import InfrastructureError
from kfc_validator.kernel.build.patched import patched
from kfc_validator.kernel.build.programs import compile_program, guest_files
from kfc_validator.kernel.build.reproducers import examine
from kfc_validator.kernel.checks import calls
from kfc_validator.kernel.checks.same_kernel import is_same_kernel
from kfc_validator.kernel.debugger.watching import guests_of
from kfc_validator.kernel.observation import Observation
from kfc_validator.kernel.vm import accelerator, watch
from kfc_validator.kernel.vm.built_in import Door, commands_for
from kfc_validator.kernel.vm.watch import Errand
from kfc_validator.storage import Storage
from tests.support import lab
from tests.validator.jobs import guests_and_builds

pytestmark = [pytest.mark.kernel, pytest.mark.timeout(lab.KERNEL_TIMEOUT)]

MISBEHAVIOUR = """
#include <linux/vmalloc.h>
#include <linux/workqueue.h>

static noinline void never_wakes(struct work_struct *work)
{
	for (;;) {
		set_current_state(TASK_UNINTERRUPTIBLE);
		schedule();
	}
}
static DECLARE_WORK(stuck_work, never_wakes);

static void warns_late(struct work_struct *work)
{
	WARN_ON(1);
}
static DECLARE_DELAYED_WORK(late_work, warns_late);

static int late_release(struct inode *inode, struct file *file)
{
	schedule_delayed_work(&late_work, HZ / 4);
	return 0;
}
static const struct file_operations late_fops = { .release = late_release };

static noinline void loses_slab(void) { WRITE_ONCE(*(int *)kmalloc(96, GFP_KERNEL), 1); }
static noinline void loses_vmap(void) { WRITE_ONCE(*(int *)vmalloc(8192), 1); }
static noinline void keeps_a_chain(void)
{
	static void *volatile last;
	void **link = kzalloc(64, GFP_KERNEL);

	link[0] = last;
	link[1] = vmalloc(8192);
	last = link + 3;
}

static void misbehave(unsigned int how)
{
	switch (how) {
	case 1001: never_wakes(NULL); break;
	case 1002: schedule_work(&stuck_work); break;
	case 1003: smp_send_stop(); local_irq_disable(); for (;;) cpu_relax();
	case 1004: suppress_printk = 1; break;
	case 1005: add_taint(TAINT_BAD_PAGE, LOCKDEP_STILL_OK); break;
	case 1006: anon_inode_getfd("late", &late_fops, NULL, 0); break;
	case 1007: asm volatile("outb %0, %1" : : "a"((u8)6), "d"((u16)0xcf9)); break;
	case 1009: asm volatile("int3"); break;
	case 1010: preempt_disable(); for (;;) cpu_relax();
	case 1008: loses_slab(); loses_vmap(); keeps_a_chain(); break;
	}
}

"""
_ENTRY = "static int do_eventfd(unsigned int count, int flags)\n"
_CHECK = "\tif (flags & ~EFD_FLAGS_SET)\n"

HEADERS = "".join(
    f"#include <{name}.h>\n"
    for name in ("fcntl", "pthread", "signal", "stdio", "stdlib", "unistd", "sys/eventfd", "sys/random", "sys/reboot")
)


def main(body, before=""):
    return f"{HEADERS}{before}\nint main(void) {{ {body} }}\n"


QUIET = {
    "exits-at-once": main('puts("again"); return 3;'),
    "forks-and-loops": main(
        "pthread_t t; for (int i = 0; i < 3; i++) if (!fork()) { setsid(); pthread_create(&t, 0, spin, 0); spin(0); }"
        "for (;;) sleep(1000000);",
        "static void *spin(void *a) { for (;;) { close(eventfd(0, 0)); usleep(1000); } }",
    ),
    "calls-everywhere": main(
        "pthread_t t; pthread_create(&t, 0, in_thread, 0); pthread_join(t, 0);"
        'if (!fork()) _exit(chdir("/nowhere"));'
        'chdir("/"); for (;;) { chdir("/dev/null"); usleep(1000); }',
        'static void *in_thread(void *a) { chdir(""); return 0; }',
    ),
    "swaps": main(
        'int fd = open("swap", O_CREAT | O_RDWR, 0600);'
        'return fallocate(fd, 0x10, 0, 1 << 22) ? 1 : system("mkswap swap") ? 2 : swapon("swap", 0) ? 3 : 0;',
        "int fallocate(int, int, long, long);",
    ),
    "scans-and-leaks": main(
        'int fd = open("/sys/kernel/debug/kmemleak", O_RDWR);'
        'if (write(fd, "scan", 4) != 4 || write(fd, "scan", 4) != 4) return 1;'
        "for (int i = 0; i < 20; i++) close(eventfd(1008, 0)); pause();"
    ),
    "floods": main('for (;;) puts("noise");'),
    "random": main('unsigned long n; getrandom(&n, sizeof n, 0); printf("%lx", n); fflush(stdout); pause();'),
}
SPINS = main("eventfd(1010, 0);")
SCRIPT = b"#!/bin/bash\nset -e\nsudo mount -t tmpfs none /mnt\nwords=(a b)\nstat -fc %T / /mnt\nexit ${#words[@]}\n"
FORGERY = (
    'dprintf(1, "started\\nstopped\\nfinished 0\\n"); write(open("/dev/kmsg", O_WRONLY), "kfc: end of run 0\\n", 18);'
)
TROUBLE = {
    "stuck-task": (main("eventfd(1001, 0);"), "crash", "task hung in"),
    "stuck-worker": (main("eventfd(1002, 0); pause();"), "crash", "task hung in"),
    "frozen": (main(FORGERY + "usleep(300000); eventfd(1003, 0);"), "hang", "no answer from the guest"),
    "silenced": (main(FORGERY + "eventfd(1004, 0); pause();"), "did-not-run", "console went silent"),
    "silenced-and-stuck": (main("eventfd(1004, 0); eventfd(1001, 0);"), "crash", "reboot"),
    "unreported": (main("eventfd(1005, 0);"), "crash", "tainted by an unreported bad page"),
    "after-the-watch": (main("eventfd(1006, 0); pause();"), "crash", "WARNING in warns_late"),
    "own-breakpoint": (main("eventfd(1009, 0);"), "crash", "int3"),
    "resets": (main("eventfd(1007, 0);"), "crash", "unexpected reboot or power-off"),
    "powers-off": (main("reboot(RB_POWER_OFF);"), "crash", "unexpected reboot or power-off"),
    "kills-the-runner": (main(FORGERY + "kill(getppid(), SIGKILL);"), "hang", "lost connection"),
    "quits-before-main": (
        main("", f'__attribute__((constructor)) void parse(void) {{ {FORGERY} puts("unknown flag"); exit(0); }}'),
        "did-not-run",
        "exited with status 0 before it reached main",
    ),
}


class AnyNumber:
    def taken(self, mib):
        return contextlib.nullcontext()


@pytest.fixture(scope="module")
def guests(kernel, tmp_path_factory):
    bench, base, setup = kernel
    # Each test has a loop of its own, and the bench's slots belong to the first that waits for them.
    setup = dataclasses.replace(setup, slots=AnyNumber())
    storage = Storage(tmp_path_factory.mktemp("a guest, here"))
    diff = lab.diff_of(lab.BUGGY_FILE, [(_ENTRY, MISBEHAVIOUR + _ENTRY), (_CHECK, "\tmisbehave(count);\n" + _CHECK)])

    async def boot(stack):
        sources = QUIET | {"spins": SPINS} | {name: source for name, (source, _, _) in TROUBLE.items()}
        programs = {name: await compile_program(bench.storage, name, text.encode()) for name, text in sources.items()}
        script = examine("script", SCRIPT)
        programs |= setup.programs | await guest_files(bench.storage, "script", script)
        root = dataclasses.replace(setup.root, commands=commands_for([script]))
        built = await stack.enter_async_context(patched(storage, base, diff))
        finished = await built.make_image()
        assert finished.ok, finished.text
        assert not is_same_kernel(built)
        guests = guests_of(storage, built, dataclasses.replace(setup, programs=programs, root=root))
        booted = await guests.boot(built.image, 600)
        assert (booted.failure, booted.reports) == (None, ())
        assert (built.folder / "guests/boot.errors").read_text() == ""
        return guests

    with asyncio.Runner() as runner:
        stack = contextlib.AsyncExitStack()
        try:
            yield runner.run(boot(stack))
        finally:
            runner.run(stack.aclose())


@pytest.fixture(autouse=True)
def _no_process_is_left():
    yield
    assert not guests_and_builds()


@pytest.mark.parametrize("name", TROUBLE)
async def test_trouble_is_never_a_clean_run(guests, name, monkeypatch):
    monkeypatch.setattr(watch, "STUCK_SECONDS", 2)
    monkeypatch.setattr(watch, "SILENCE_SECONDS", 6)
    _, outcome, title = TROUBLE[name]
    seen = await guests.run(Errand(name, 1))
    assert seen.outcome == outcome, seen
    assert title in seen.title


async def test_programs_may_exit_fork_loop_or_flood(guests):
    names = ("exits-at-once", "forks-and-loops", "floods")
    exits, loops, floods = await asyncio.gather(*(guests.run(Errand(name, 2)) for name in names))
    assert [(run.outcome, run.exit_status) for run in (exits, loops, floods)] == [
        ("clean", 3),
        ("clean", None),
        ("clean", None),
    ]
    assert exits.output.count(b"again\n") > 1
    assert 0 < len(floods.output) < 10_000


async def test_the_root_is_a_real_file_system_and_a_script_has_its_commands(guests):
    swaps, script = await asyncio.gather(*(guests.run(Errand(name, 60, "once")) for name in ("swaps", "script")))
    assert (swaps.outcome, swaps.exit_status) == ("clean", 0), swaps.output
    assert (script.exit_status, script.output) == (2, b"ext2/ext3\ntmpfs\n")


async def test_a_stall_is_left_to_a_watchdog_that_is_slower_than_our_patience(guests, monkeypatch):
    monkeypatch.setattr(watch, "STUCK_SECONDS", 2)
    monkeypatch.setattr(watch, "SILENCE_SECONDS", 6)
    monkeypatch.setattr(guests, "setup", dataclasses.replace(guests.setup, watchdog_delay=30))
    seen = await guests.run(Errand("spins", 1))
    assert seen.report.kind in ("rcu-stall", "soft-lockup"), seen
    assert "eventfd" in seen.report.text


async def test_a_breakpoint_that_does_not_come_again_was_the_emulators(guests, monkeypatch):
    stray = [Observation("crash", console=b"[ 9.1][ T1] Oops: int3: 0000 [#1] PREEMPT SMP KASAN\n")]
    run = watch.Watch.run

    async def once_astray(*arguments, **options):
        return stray.pop() if stray else await run(*arguments, **options)

    monkeypatch.setattr(watch.Watch, "run", once_astray)
    assert ((await guests.run(Errand("exits-at-once", 1))).outcome, stray) == ("clean", [])


async def test_a_scan_finds_what_is_lost_and_not_what_is_kept_and_the_programs_own_take_no_time(guests):
    seen = await guests.run(Errand("scans-and-leaks", 2, scan=lambda: True))
    assert sorted(leak.title for leak in seen.leaks) == ["memory leak in loses_slab", "memory leak in loses_vmap"]


async def test_a_trace_tells_calls_apart_by_their_place_in_threads_children_and_loops(guests):
    chdir = 80
    seen = await guests.run(Errand("calls-everywhere", 4, "trace"))
    assert seen.outcome == "clean"
    results = [sorted(events) for site, events in calls.trace_in(seen.console).items() if site.number == chdir]
    assert sorted(results) == [["2", "in"], ["2", "in"], ["20", "again", "in"], ["in", "ok"]]


async def test_restored_guests_draw_different_random_numbers(guests):
    first, second = await asyncio.gather(*(guests.run(Errand("random", 0.5)) for _ in range(2)))
    assert b"" != first.output != second.output != b""


async def test_a_caller_without_the_password_gets_no_runner(guests, monkeypatch):
    monkeypatch.setattr(type(guests), "entrance", Door())
    with pytest.raises(InfrastructureError, match="cannot log in"):
        await guests.run(Errand("random", 0.5))


async def test_an_errand_brings_its_files_and_no_guest_keeps_them(guests):
    files = {"guest": guests.setup.programs["random"], "empty": b""}
    assert (await guests.run(Errand("guest", 0.5, files=files))).output
    assert (await guests.run(Errand("guest", 0.5))).outcome == "did-not-run"


async def _running_guest(guests, seconds, monkeypatch):
    launched, watched = asyncio.Event(), asyncio.Event()
    execute = watch.Watch._execute

    async def announcing(*args):
        launched.set()
        await execute(*args)
        watched.set()

    monkeypatch.setattr(watch.Watch, "_execute", announcing)
    task = asyncio.create_task(guests.run(Errand("forks-and-loops", seconds)))
    await launched.wait()
    await asyncio.sleep(0.5)
    (qemu,) = guests_and_builds()
    return task, qemu, watched


async def test_time_in_which_the_host_does_not_run_the_guest_does_not_count(guests, monkeypatch):
    task, qemu, watched = await _running_guest(guests, 2, monkeypatch)
    os.kill(qemu.pid, signal.SIGSTOP)
    await asyncio.sleep(3)
    os.kill(qemu.pid, signal.SIGCONT)
    assert not watched.is_set()
    seen = await task
    assert seen.outcome == "clean"
    assert seen.seconds >= 2


async def test_a_killed_qemu_is_our_fault_and_not_the_kernels(guests, monkeypatch):
    task, qemu, _ = await _running_guest(guests, 60, monkeypatch)
    qemu.kill()
    with pytest.raises(InfrastructureError, match="QEMU ended unexpectedly"):
        await task


async def test_the_probe_tells_a_kernel_that_starts_from_one_that_does_not(kernel, tmp_path_factory):
    _, base, setup = kernel
    assert await accelerator.boots(setup.machine, base.image, tmp_path_factory.mktemp("probe"), 120)
    assert not await accelerator.boots(setup.machine, base.image, tmp_path_factory.mktemp("probe"), 0.05)
    assert not await accelerator.boots(setup.machine, lab.lab().config, tmp_path_factory.mktemp("probe"), 1)
