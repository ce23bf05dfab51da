#define _GNU_SOURCE
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

int main(void)
{
	struct itimerspec later = { .it_value.tv_sec = time(NULL) + 1000 };
	struct timespec now;
	int fd = timerfd_create(CLOCK_REALTIME, 0);

	timerfd_settime(fd, TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET, &later, NULL);
	timerfd_settime(fd, TFD_TIMER_ABSTIME, &later, NULL);
	close(fd);
	clock_gettime(CLOCK_REALTIME, &now);
	clock_settime(CLOCK_REALTIME, &now);
	return 0;
}
