"""`guest/vary.c` on this machine's own kernel, in a sandbox in which a file stands for the kernel's log."""

import errno

import pytest

from kfc_validator.kernel.build.programs import guest_files
from kfc_validator.kernel.build.reproducers import examine
from kfc_validator.kernel.neighbours import plans, survey
from kfc_validator.kernel.neighbours.plans import Site
from kfc_validator.kernel.neighbours.search import Search
from kfc_validator.kernel.neighbours.signatures import call_numbers
from kfc_validator.storage import Storage
from kfc_workspace.confine import Writable, run_confined

PROGRAM = rb"""
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static void put(int fd, const char *text) { write(fd, text, 4); }

int main(void)
{
	char back[64] = "";
	int ends[2];
	struct iovec piece = { "wxyz", 4 };
	struct msghdr message = { .msg_iov = &piece, .msg_iovlen = 1 };

	if (mkdir("own", 0700) || socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends))
		return 1;
	put(ends[0], "abcd");
	put(ends[0], "efgh");
	sendmsg(ends[0], &message, 0);
	syscall(SYS_read, ends[1], back, sizeof(back));
	if (close(99) == -1 && errno == EBADF)
		fsync(99);
	lseek(open("/work/log", O_RDONLY), 0, SEEK_END);
	return 0;
}
"""

# In the shape of a fuzzer's: a slow set-up, and then for ever a child for each round, whose threads make the calls.
ENDLESS = rb"""
#define _GNU_SOURCE
#include <pthread.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static void *calls(void *unused)
{
	syscall(__NR_ftruncate, syscall(__NR_memfd_create, 0x20000000ul, 0ul), 100ul);
	return 0;
}

int main(void)
{
	pthread_t thread;

	syscall(__NR_mmap, 0x20000000ul, 0x1000ul, 7ul, 0x32ul, -1, 0ul);
	usleep(400000);
	for (;; usleep(20000)) {
		if (!fork()) {
			for (int fd = 3; fd < 30; fd++)
				close(fd);
			pthread_create(&thread, 0, calls, 0);
			_exit(pthread_join(thread, 0));
		}
		wait(0);
	}
}
"""


def site(name, rank=1):
    return Site(call_numbers()[name], rank)


@pytest.fixture
def run(tmp_path):
    async def run(source, plan, *, alone=False):
        (folder := tmp_path / "guest").mkdir(exist_ok=True)
        program = plans.varied(examine("reproducer", source), plan if alone else None)
        (folder / "varied").write_bytes((await guest_files(Storage(tmp_path), "varied", program))["varied"])
        (folder / "varied").chmod(0o755)
        (folder / "plan").write_bytes(b"" if alone else plans.as_file(plan))
        (folder / "log").write_bytes(b"")
        script = "ln -s /work/log /dev/kmsg; ./varied & until grep -q 'plan done' log; do sleep 0.1; done"
        await run_confined(["sh", "-c", script], mounts={"/work": Writable(folder)}, cwd="/work", timeout=100)
        return plans.runs_in((folder / "log").read_bytes())

    return run


async def test_each_kind_of_change_reaches_the_kernel(run):
    found = survey.survey_of(await run(PROGRAM, survey.plan(20)))
    names = "mkdir() socketpair() write() write() no. 2 sendmsg() read() close() fsync() open() lseek()"
    assert " ".join(str(call.site) for call in found.calls) == names
    by_words = {each.words: each for each in Search(found).upcoming(5000)}
    read_by = {
        "without write() no. 2": 8,
        "with write() made twice": 16,
        "with write() made again after sendmsg()": 16,
        "with 5 as argument 3 of write()": 13,
        "with 2 in the 32 bits at offset 8 of what the pointer at 16 in argument 2 of sendmsg() points to": 10,
        "with writev(fd, iovec, 1) in place of write()": 12,
        "with pipe2(ends, 0) and write(end1, a1, a2) and splice(end0, 0, fd, 0, a2, 0) in place of write()": 12,
        "with close(fd) after write()": 4,
    }
    data = "what the pointer at 0 in the pointer at 16 in argument 2 of sendmsg() points to"
    other_data = by_words[f"with 0x7a797878 in the 32 bits at offset 0 of {data}"]
    racing = by_words["with write() made by two threads at once"]
    variants = [
        *map(by_words.get, read_by),
        found.plain,
        other_data,
        racing,
        by_words["with plan as the file of open()"],
    ]
    runs = await run(PROGRAM, found.plan(plans.runs_of(variants), patience=20), alone=True)
    *changed, plain, poked, raced = (each.results[site("read"), 0] for each in runs[:-1])
    assert runs[-1].results[site("lseek"), 0].value == 0 < found.results[site("lseek"), 0].value
    assert [result.value for result in changed] == list(read_by.values())
    assert plain == found.results[site("read"), 0]
    assert (poked.value, poked.written != plain.written, raced.value >= 12) == (12, True, True)


async def test_a_fuzzers_program_is_set_up_once_and_varied_in_its_rounds(run):
    fork = survey.loop_of((await run(ENDLESS, [plans.line("w", 1500, 1500), "r 0"]))[0])
    found = survey.survey_of(await run(ENDLESS, survey.plan(20, fork)), fork)
    assert [call.site.name for call in found.calls] == ["close", "memfd_create", "ftruncate"]
    (variant,) = (each for each in Search(found).upcoming(5000) if each.words == "with -1 as argument 2 of ftruncate()")
    runs = await run(ENDLESS, found.plan(plans.runs_of([variant, found.plain]), patience=20))
    assert [(each.has_exited, each.results[site("ftruncate"), 0].error) for each in runs] == [
        (True, errno.EINVAL),
        (True, 0),
    ]


async def test_a_run_takes_away_only_what_it_has_made(run, tmp_path):
    source = b"""#include <fcntl.h>
    #include <stdio.h>
    int main(void) { creat("new", 0600); creat("old", 0600); creat("moved", 0600); rename("kept", "moved"); }"""
    (folder := tmp_path / "guest").mkdir()
    for name in ("old", "kept"):
        (folder / name).touch()
    await run(source, ["v 0"])
    assert {path.name for path in folder.iterdir()} - {"varied", "plan", "log"} == {"old", "moved"}


async def test_a_result_is_the_same_in_another_process(run):
    source = b"""#define _GNU_SOURCE
    #include <sys/socket.h>
    int main(void) {
        int ends[2], size = 12;
        static int peer[32];
        socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
        getsockopt(ends[0], SOL_SOCKET, SO_PEERCRED, peer, &size);
    }"""
    first, second = (each.results[site("getsockopt"), 0] for each in await run(source, ["r 0", "r 1"]))
    assert first == second


NETLINK = rb"""
#include <linux/netlink.h>
#include <sys/socket.h>

int main(void)
{
	struct nlmsghdr unknown = { sizeof(unknown), 0x7000, NLM_F_REQUEST }, idle = { sizeof(idle), NLMSG_NOOP };
	int fd = socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE);
	char reply[64];

	send(fd, &idle, sizeof(idle), 0);
	if (send(fd, &unknown, sizeof(unknown), 0) == sizeof(unknown))
		send(fd, &idle, sizeof(idle), 0);
	return recv(fd, reply, sizeof(reply), MSG_DONTWAIT);
}
"""


async def test_a_netlink_refusal_counts_as_its_requests_error_and_is_left_for_the_program(run):
    found = survey.survey_of(await run(NETLINK, survey.plan(20)))
    assert [result.value for result in found.results.values()][1:] == [16, -errno.EOPNOTSUPP, 16, 36]
