#define _GNU_SOURCE
#include <assert.h>
#include <errno.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

static int cancelled_by_a_step(int fd, int flags)
{
	struct itimerspec later = { .it_value.tv_sec = time(NULL) + 100000 };
	struct timespec ahead = { .tv_sec = time(NULL) + 10 };
	unsigned long long ticks;

	assert(timerfd_settime(fd, TFD_TIMER_ABSTIME | flags, &later, NULL) == 0);
	assert(clock_settime(CLOCK_REALTIME, &ahead) == 0);
	assert(read(fd, &ticks, sizeof(ticks)) == -1);
	return errno == ECANCELED;
}

int main(void)
{
	int fd = timerfd_create(CLOCK_REALTIME, TFD_NONBLOCK);

	assert(cancelled_by_a_step(fd, TFD_TIMER_CANCEL_ON_SET));
	assert(!cancelled_by_a_step(fd, 0));
	assert(cancelled_by_a_step(fd, TFD_TIMER_CANCEL_ON_SET));
	assert(close(fd) == 0);
	return 0;
}
