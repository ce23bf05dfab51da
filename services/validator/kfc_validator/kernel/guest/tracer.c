/*
 * Follows a program's system calls, in all its threads and children. It uses ptrace, which no config can leave out.
 *
 * Results go to the kernel's log while the caller is stopped, so they reach the console before any later panic, and in
 * order with a report. A line is "kfc: call SITE NUMBER EVENT", where SITE stands for the place in the program and
 * EVENT is "in" (first entry), "again" (second entry), "ok" or an errno. Each is written once, however long a loop runs.
 */
#define _GNU_SOURCE
#include <elf.h>
#include <errno.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runner.h"

#define MAX_SITES 1024
#define TASK_SLOTS 65536
#define MAX_ERRNO 4095
#define WRAPPER_STACK_WORDS 24
#define WRAPPER_BYTES 512
#define CALLERS 3
#define CALL_OPCODE 0xe8
#define STATIC_TEXT_START 0x400000
#define STATIC_TEXT_END 0x4000000
#define SYSCALL_STOP (SIGTRAP | 0x80)
#define OPTIONS \
	(PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC | \
	 PTRACE_O_EXITKILL)

struct site {
	uint32_t id;
	int number, entries;
	bool results[256]; /* Those written so far: success, then the errors. */
};

/* What a task's registers say at a system call. */
struct stop {
	bool is_entry;
	uint64_t number, result, counter, stack, frame, link;
};

/* Shared by the tracers of all executions. */
static struct {
	int count;
	struct site sites[MAX_SITES];
} *known;
static struct site *pending[TASK_SLOTS];
static int kernel_log;

void prepare_tracing(int log)
{
	kernel_log = log;
	known = mmap(NULL, sizeof(*known), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (known == MAP_FAILED)
		fail("mmap");
}

static void note(const struct site *site, const char *event)
{
	char line[80];

	(void)!write(kernel_log, line, sprintf(line, "<3>kfc: call %08x %d %s\n", site->id, site->number, event));
}

static uint64_t peek(pid_t task, uint64_t address)
{
	return ptrace(PTRACE_PEEKDATA, task, address, 0);
}

static bool is_code(uint64_t address)
{
	return address >= STATIC_TEXT_START && address < STATIC_TEXT_END;
}

#ifdef __aarch64__
/* The kernel lends x7 to tell the way in from the way out. */
static struct stop stop_in(const struct user_regs_struct *regs)
{
	return (struct stop){ !regs->regs[7], regs->regs[8], regs->regs[0], regs->pc, regs->sp, regs->regs[29], regs->regs[30] };
}

/* A wrapper that has changed the link register has a frame, which then leads to its caller. */
static uint64_t wrappers_caller(pid_t task, const struct stop *stop)
{
	return stop->link;
}
#else
static struct stop stop_in(const struct user_regs_struct *regs)
{
	return (struct stop){ regs->rax == (uint64_t)-ENOSYS, regs->orig_rax, regs->rax, regs->rip, regs->rsp, regs->rbp, 0 };
}

/* The C library keeps no frame pointers, so we look for the return address of a call to the code that is running. */
static uint64_t wrappers_caller(pid_t task, const struct stop *stop)
{
	for (int i = 0; i < WRAPPER_STACK_WORDS; i++) {
		uint64_t word = peek(task, stop->stack + 8 * i), code;

		if (!is_code(word))
			continue;
		code = peek(task, word - 5);
		if ((uint8_t)code == CALL_OPCODE && stop->counter - (word + (int32_t)(code >> 8)) < WRAPPER_BYTES)
			return word;
	}
	return 0;
}
#endif

static uint32_t mixed(uint32_t hash, uint64_t value)
{
	return (hash ^ value) * 16777619;
}

/* Programs are static and unoptimised: their addresses are the same on every kernel, and their frames are linked. */
static struct site *site_of(pid_t task, const struct stop *stop)
{
	uint32_t id = mixed(mixed(0, stop->number), wrappers_caller(task, stop));
	uint64_t frame = stop->frame, caller;

	for (int i = 0; i < CALLERS && frame >= stop->stack && is_code(caller = peek(task, frame + 8)); i++) {
		id = mixed(id, caller);
		frame = peek(task, frame);
	}
	for (struct site *site = known->sites; site < known->sites + known->count; site++)
		if (site->id == id)
			return site;
	if (known->count == MAX_SITES)
		return NULL;
	known->sites[known->count] = (struct site){ .id = id, .number = stop->number };
	return &known->sites[known->count++];
}

static void at_system_call(pid_t task)
{
	struct site **slot = &pending[task % TASK_SLOTS], *site = *slot;
	struct user_regs_struct regs;
	struct iovec room = { &regs, sizeof(regs) };
	struct stop stop;
	char text[16];

	if (ptrace(PTRACE_GETREGSET, task, NT_PRSTATUS, &room) || room.iov_len != sizeof(regs))
		return;
	stop = stop_in(&regs);
	if (site) {
		int error = stop.result >= (uint64_t)-MAX_ERRNO ? -stop.result : 0;
		bool *seen = &site->results[error ? 1 + error % (sizeof(site->results) - 1) : 0];

		sprintf(text, "%d", error);
		if (!*seen)
			note(site, error ? text : "ok");
		*seen = true;
		*slot = NULL;
	} else if (stop.is_entry && (site = *slot = site_of(task, &stop)) && site->entries < 2) {
		note(site, site->entries++ ? "again" : "in");
	}
}

/* Returns in a new, traced process, which must go on to execve. The caller's own ends with the last of its tasks. */
void continue_traced(void)
{
	int status, first_status = 127;
	bool has_options = false;
	pid_t first = fork(), task;

	if (!first) {
		ptrace(PTRACE_TRACEME, 0, 0, 0);
		return;
	}
	while ((task = waitpid(-1, &status, __WALL)) > 0) {
		long signal = WSTOPSIG(status);

		if (!WIFSTOPPED(status)) {
			pending[task % TASK_SLOTS] = NULL;
			if (task == first)
				first_status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
			continue;
		}
		if (signal == SYSCALL_STOP)
			at_system_call(task);
		/* These stops are ptrace's own doing. Every new task starts with SIGSTOP. */
		if (!has_options || signal == SYSCALL_STOP || signal == SIGSTOP || status >> 16)
			signal = 0;
		if (!has_options)
			has_options = !ptrace(PTRACE_SETOPTIONS, task, 0, OPTIONS);
		ptrace(PTRACE_SYSCALL, task, 0, signal);
	}
	_exit(first_status);
}
