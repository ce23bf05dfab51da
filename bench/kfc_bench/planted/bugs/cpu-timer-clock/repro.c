#define _GNU_SOURCE
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int main(void)
{
	struct itimerspec later = { .it_value.tv_sec = 100 };
	int timer;

	syscall(SYS_timer_create, CLOCK_PROCESS_CPUTIME_ID, NULL, &timer);
	syscall(SYS_timer_settime, timer, 0, &later, NULL);
	return 0;
}
