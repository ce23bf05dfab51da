/*
 * Runs one program in the guest, on the host's orders. The host keeps all deadlines, as only it knows how much
 * processor time the guest was given.
 *
 *   host              runner
 *   NONCE SEED        ready
 *   prepare           finished (in place of all that follows)
 *   MODE PATH [WISH]  started, output HEX, exit STATUS
 *   stop              asleep STACK (where it sleeps, if it never exited), stopped (its processes are gone)
 *   scan              leak LINE (of kmemleak's list), scanned yes|no (this step may be left out)
 *   describe ADDRESS  described ADDRESS (on the console; any number of these)
 *   finish            finished NEW_TAINT (no task is stuck, and NONCE was printed on the console)
 *   diagnose          (while a task is stuck: have the kernel report it)
 *
 * MODE is once, repeat, trace (repeat, under the tracer) or idle (once, leaving out the program's own code).
 * The MODE test is like once, with much more of the output.
 * With the WISH no-scans, what the program asks of kmemleak is not done.
 * Every answer starts with NONCE, which the program never sees. "alive" and "stuck FUNCTION" come unasked.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <linux/random.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "runner.h"

#define STARTED_FD 3
#define MAX_OUTPUT (mode_is("test") ? 1 << 18 : 4096)
#define MAX_TASKS 256
#define TICK_MS 50
#define BLOCKED_AT_BOOT "blocked-at-boot"
#define PROCESSES "/proc/[0-9]*"
#define THREADS PROCESSES "/task/*"

struct task {
	int id, parent;
	char state;
	long switches;
};

static char nonce[65], order[512], unread[sizeof(order)], mode[16];

double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec + time.tv_nsec / 1e9;
}

void say(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	printf("%s ", nonce);
	vprintf(format, arguments);
	printf("\n");
	fflush(stdout);
	va_end(arguments);
}

void fail(const char *what)
{
	say("failed %s: %s", what, strerror(errno));
	exit(1);
}

static bool load(const char *path, char *text, size_t size)
{
	int fd = open(path, O_RDONLY);
	ssize_t length = fd < 0 ? -1 : read(fd, text, size - 1);

	if (fd >= 0)
		close(fd);
	text[length > 0 ? length : 0] = 0;
	return length > 0;
}

static void store(const char *path, const char *text)
{
	int fd = open(path, O_WRONLY);

	if (fd >= 0) {
		(void)!write(fd, text, strlen(text));
		close(fd);
	}
}

static void read_orders(void)
{
	size_t length = strlen(unread);
	ssize_t more = read(STDIN_FILENO, unread + length, sizeof(unread) - 1 - length);

	if (more <= 0)
		exit(1);
	unread[length + more] = 0;
}

static bool take_order(void)
{
	char *end = strchr(unread, '\n');

	if (!end)
		return false;
	*end = 0;
	strcpy(order, unread);
	memmove(unread, end + 1, strlen(end + 1) + 1);
	return true;
}

/* Waits one tick, or until `other` can be read. Returns whether an order came. */
static bool tick(int other)
{
	static double last_sign;
	struct pollfd fds[] = { { STDIN_FILENO, POLLIN }, { other, POLLIN } };

	if (*nonce && now() - last_sign > 1) {
		say("alive");
		last_sign = now();
	}
	if (!take_order()) {
		if (poll(fds, 2, TICK_MS) <= 0 || !fds[0].revents)
			return false;
		read_orders();
		if (!take_order())
			return false;
	}
	if (strcmp(order, "diagnose"))
		return true;
	store("/proc/sys/kernel/hung_task_timeout_secs", "1");
	return false;
}

static void await_order(void)
{
	while (!tick(-1))
		;
}

/* Guests that are restored from one snapshot would all draw the same random numbers. */
static void reseed(const char *seed)
{
	struct { int bits, size; char data[64]; } entropy = { 256, 64 };
	int fd = open("/dev/urandom", O_WRONLY);

	memcpy(entropy.data, seed, sizeof(entropy.data));
	if (ioctl(fd, RNDADDENTROPY, &entropy))
		fail("reseeding");
	ioctl(fd, RNDRESEEDCRNG);
	close(fd);
}

static long taint(void)
{
	char text[32];

	if (!load("/proc/sys/kernel/tainted", text, sizeof(text)))
		fail("reading the kernel's taint");
	return atol(text);
}

static bool read_task(int id, struct task *task)
{
	char path[64], text[4096], *at;

	sprintf(path, "/proc/%d/stat", id);
	if (!load(path, text, sizeof(text)) || !(at = strrchr(text, ')')))
		return false;
	*task = (struct task){ .id = id };
	sscanf(at, ") %c %d", &task->state, &task->parent);
	return true;
}

static long count_switches(int id)
{
	char path[64], text[4096], *at;

	sprintf(path, "/proc/%d/status", id);
	load(path, text, sizeof(text));
	at = strstr(text, "\nvoluntary_ctxt_switches:");
	return at ? atol(strchr(at, ':') + 1) : -1;
}

static int find_tasks(const char *pattern, bool (*wanted)(const struct task *), struct task *found)
{
	glob_t paths = { 0 };
	int count = 0;

	if (glob(pattern, GLOB_NOSORT, NULL, &paths))
		fail("listing processes");
	for (size_t i = 0; i < paths.gl_pathc && count < MAX_TASKS; i++) {
		int id = atoi(strrchr(paths.gl_pathv[i], '/') + 1);

		if (read_task(id, &found[count]) && wanted(&found[count]))
			found[count++].switches = count_switches(id);
	}
	globfree(&paths);
	return count;
}

static bool is_blocked(const struct task *task)
{
	return task->state == 'D';
}

static bool is_child(const struct task *task)
{
	return task->parent == getpid();
}

static bool is_ours_and_asleep(const struct task *task)
{
	struct task above = *task;

	if (task->state != 'S' && task->state != 'D')
		return false;
	while (above.parent > getpid() && read_task(above.parent, &above))
		;
	return is_child(&above);
}

static void say_sleepers(void)
{
	struct task sleepers[MAX_TASKS];
	char path[64], stack[4096];
	int count = find_tasks(THREADS, is_ours_and_asleep, sleepers);

	if (count)
		usleep(500000);
	for (struct task *task = sleepers; task < sleepers + count; task++) {
		sprintf(path, "/proc/%d/stack", task->id);
		if (count_switches(task->id) != task->switches || !load(path, stack, sizeof(stack)))
			continue;
		for (char *at = stack; (at = strchr(at, '\n'));)
			*at = ' ';
		say("asleep %s", stack);
	}
}

static void say_stuck(int id)
{
	char path[64], function[128];

	sprintf(path, "/proc/%d/wchan", id);
	load(path, function, sizeof(function));
	say("stuck %s", function);
}

static bool mode_is(const char *name)
{
	return !strcmp(mode, name);
}

static pid_t launch(char *path, int output, int started)
{
	char *argv[] = { path, mode_is("idle") ? "--kfc-idle" : NULL, NULL };
	char *envp[] = { "KFC_START=1", "PATH=/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/root", NULL };
	pid_t child = fork();

	if (child)
		return child;
	if (mode_is("trace"))
		continue_traced();
	setsid();
	store("/proc/self/oom_score_adj", "0");
	signal(SIGPIPE, SIG_DFL);
	dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
	dup2(output, STDOUT_FILENO);
	dup2(output, STDERR_FILENO);
	dup2(started, STARTED_FD);
	execve(path, argv, envp);
	perror("cannot execute the program");
	_exit(127);
}

static bool forward_output(int fd)
{
	static size_t sent;
	unsigned char data[4096];
	char hex[2 * sizeof(data) + 1];
	ssize_t length = read(fd, data, sizeof(data));

	if (length <= 0 || sent >= MAX_OUTPUT)
		return false;
	for (ssize_t i = 0; i < length; i++)
		sprintf(hex + 2 * i, "%02x", data[i]);
	say("output %s", hex);
	sent += length;
	return true;
}

/* Returns whether any process of the program is left. We adopt its orphans, so none escapes. */
static bool reap(pid_t first, int *first_status)
{
	int status;
	pid_t child;

	while ((child = waitpid(-1, &status, WNOHANG | __WALL)) > 0)
		if (child == first)
			*first_status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
	return child == 0;
}

static void run(char *path)
{
	int output[2], started[2], status = -1;
	bool repeat = mode_is("repeat") || mode_is("trace"), has_started = false, has_exited = false;
	double begin = now(), next = 0;
	pid_t first;
	char mark;

	if (pipe2(output, O_CLOEXEC) || pipe2(started, O_CLOEXEC | O_NONBLOCK))
		fail("pipe");
	fcntl(output[0], F_SETFL, O_NONBLOCK);
	if ((first = launch(path, output[1], started[1])) < 0)
		fail("fork");
	while (!tick(output[0])) {
		bool busy = reap(has_exited ? 0 : first, &status);

		if (read(started[0], &mark, 1) == 1 && !has_started) {
			say("started");
			has_started = true;
		}
		while (forward_output(output[0]))
			;
		if (status >= 0 && !has_exited) {
			say("exit %d", status);
			has_exited = true;
		}
		if (busy || !repeat || !has_started)
			continue;
		/* The pauses grow, so that a timer which each execution sets anew still gets to expire. */
		if (!next) {
			next = now() + (now() - begin) / 10;
		} else if (now() >= next) {
			launch(path, output[1], started[1]);
			next = 0;
		}
	}
	forward_output(output[0]);
	if (!has_exited)
		say_sleepers();
}

static void end_program(void)
{
	struct task children[MAX_TASKS];
	int ignored;

	for (int round = 1; reap(0, &ignored); round++) {
		int count = find_tasks(PROCESSES, is_child, children);

		for (int i = 0; i < count; i++) {
			kill(-children[i].id, SIGKILL);
			kill(children[i].id, SIGKILL);
		}
		if (count && round % 20 == 0)
			say_stuck(children[0].id);
		tick(-1);
	}
}

static bool is_among(int id, const struct task *tasks, int count)
{
	while (count--)
		if (tasks[count].id == id)
			return true;
	return false;
}

/* A task in uninterruptible sleep is fine once it has been seen to run again. */
static void await_blocked_tasks(int blocked_at_boot)
{
	struct task before[MAX_TASKS], blocked[MAX_TASKS], later;
	ssize_t size = read(blocked_at_boot, before, sizeof(before));
	int count_before = size > 0 ? size / sizeof(*before) : 0;
	int count = find_tasks(PROCESSES, is_blocked, blocked);

	for (struct task *task = blocked; task < blocked + count; task++) {
		if (is_among(task->id, before, count_before))
			continue;
		for (int round = 1; read_task(task->id, &later) && is_blocked(&later); round++) {
			if (count_switches(task->id) != task->switches)
				break;
			if (round % 20 == 0)
				say_stuck(task->id);
			tick(-1);
		}
	}
}

/* Done once, before the guest is saved. */
static void prepare(void)
{
	struct task blocked[MAX_TASKS];
	int count = find_tasks(PROCESSES, is_blocked, blocked), fd = creat(BLOCKED_AT_BOOT, 0600);

	if (write(fd, blocked, count * sizeof(*blocked)) < 0)
		fail("writing to the home folder");
	store("/proc/sys/kernel/panic_on_warn", "1");
	store("/proc/sys/kernel/hung_task_panic", "1");
	store("/proc/sys/kernel/softlockup_panic", "1");
	store("/proc/sys/kernel/panic_on_rcu_stall", "1");
}

int main(void)
{
	struct sched_param priority = { .sched_priority = 50 };
	char seed[65], path[256], mark[128], address[32], wish[16] = "";
	/* Opened first, as the program may remove them. This also keeps STARTED_FD from being one of our pipes. */
	int log = open("/dev/kmsg", O_WRONLY | O_CLOEXEC), blocked_at_boot = open(BLOCKED_AT_BOOT, O_RDONLY | O_CLOEXEC);
	int kmemleak = open_kmemleak();
	long taint_before;
	double ended;

	await_order();
	if (sscanf(order, "%64s %64s", nonce, seed) != 2)
		return 1;
	if (log < 0)
		fail("opening /dev/kmsg");
	reseed(seed);
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	store("/proc/self/oom_score_adj", "-1000");
	sched_setscheduler(0, SCHED_FIFO | SCHED_RESET_ON_FORK, &priority);
	taint_before = taint();
	say("ready");

	await_order();
	if (sscanf(order, "%15s %255s %15s", mode, path, wish) >= 2) {
		if (!strcmp(wish, "no-scans"))
			hide_kmemleak();
		if (mode_is("trace"))
			prepare_tracing(log);
		run(path);
		end_program();
		ended = now();
		say("stopped");
		for (await_order(); strcmp(order, "finish"); await_order()) {
			if (sscanf(order, "describe %31s", address) == 1) {
				describe_object(kmemleak, address);
				say("described %s", address);
			} else {
				scan_for_leaks(kmemleak, ended);
			}
		}
		await_blocked_tasks(blocked_at_boot);
	} else {
		prepare();
		stop_automatic_scans(kmemleak);
	}
	if (write(log, mark, sprintf(mark, "<3>kfc: end of run %s\n", nonce)) < 0)
		fail("writing to /dev/kmsg");
	say("finished %ld", taint() & ~taint_before);
	return 0;
}
