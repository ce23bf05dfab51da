/*
 * Preloaded into a project's tests. On a fatal signal, or at $KFC_DEADLINE, it adds the stack to $KFC_PROBE/frames, as
 * lines of address and file.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <execinfo.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { OWN_FRAMES = 2, MAX_FRAMES = 24 };

static char stack[1 << 17], program[4096], destination[4096], text[1 << 17];
static long deadline;

static void report(int number)
{
	void *frames[MAX_FRAMES];
	int count = backtrace(frames, MAX_FRAMES);
	int file = open(destination, O_WRONLY | O_CREAT | O_APPEND, 0644);
	/* One write, since all processes meet the deadline at once. */
	int length = sprintf(text, "signal %d\n", number);

	for (int i = OWN_FRAMES; i < count; i++) {
		struct link_map *map;
		Dl_info info;

		/* All but the first are return addresses, which lie just after the call. */
		if (dladdr1(frames[i], &info, (void **)&map, RTLD_DL_LINKMAP))
			length += sprintf(text + length, "%#lx %.4096s\n",
					  (unsigned long)frames[i] - map->l_addr - (i > OWN_FRAMES),
					  *map->l_name ? map->l_name : program);
	}
	/* A parent that ends may take its children with it, before they have written. */
	if (write(file, text, length) > 0 && number == SIGALRM)
		sleep(1);
	raise(number);
}

static void await_deadline(void)
{
	if (deadline)
		alarm(deadline > time(NULL) ? deadline - time(NULL) : 1);
}

__attribute__((constructor)) static void install(void)
{
	static const int fatal[] = { SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT };
	struct sigaction action = { .sa_handler = report, .sa_flags = SA_ONSTACK | SA_RESETHAND };
	stack_t spare = { .ss_sp = stack, .ss_size = sizeof(stack) };
	void *first;

	if (!getenv("KFC_PROBE") || readlink("/proc/self/exe", program, sizeof(program) - 1) < 0)
		return;
	snprintf(destination, sizeof(destination), "%s/frames", getenv("KFC_PROBE"));
	/* The first call loads a library, which a handler cannot safely do. */
	backtrace(&first, 1);
	sigaltstack(&spare, NULL);
	for (unsigned i = 0; i < sizeof(fatal) / sizeof(*fatal); i++)
		sigaction(fatal[i], &action, NULL);
	if (getenv("KFC_DEADLINE")) {
		deadline = atol(getenv("KFC_DEADLINE"));
		sigaction(SIGALRM, &action, NULL);
		pthread_atfork(NULL, NULL, await_deadline);
		await_deadline();
	}
}
