#define _GNU_SOURCE
#include <assert.h>
#include <signal.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static volatile sig_atomic_t fired;

static void note(int number)
{
	fired = 1;
}

/* By system call, since the C library turns these clock ids into others. */
static void timer_fires(clockid_t clock)
{
	struct itimerspec soon = { .it_value.tv_nsec = 20000000 };
	int timer;

	fired = 0;
	assert(syscall(SYS_timer_create, clock, NULL, &timer) == 0);
	assert(syscall(SYS_timer_settime, timer, 0, &soon, NULL) == 0);
	while (!fired)
		;
	assert(syscall(SYS_timer_gettime, timer, &soon) == 0 && soon.it_value.tv_nsec == 0);
	assert(syscall(SYS_timer_delete, timer) == 0);
}

int main(void)
{
	signal(SIGALRM, note);
	timer_fires(CLOCK_PROCESS_CPUTIME_ID);
	timer_fires(CLOCK_THREAD_CPUTIME_ID);
	return 0;
}
