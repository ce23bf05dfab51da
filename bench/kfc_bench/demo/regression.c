/* Checks that eventfd counters and semaphores work. Exits with 0 if they do. */
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define CHECK(condition)                                                    \
	do {                                                                \
		if (!(condition)) {                                         \
			printf("line %d failed: %s\n", __LINE__, #condition); \
			exit(1);                                            \
		}                                                           \
	} while (0)

static int readable(int fd)
{
	struct pollfd request = { .fd = fd, .events = POLLIN };

	return poll(&request, 1, 0) == 1;
}

static void counter_is_read_whole(void)
{
	eventfd_t value;
	int fd = eventfd(2, EFD_NONBLOCK);

	CHECK(fd >= 0);
	CHECK(eventfd_write(fd, 5) == 0);
	CHECK(eventfd_read(fd, &value) == 0 && value == 7);
	CHECK(!readable(fd));
	CHECK(close(fd) == 0);
}

static void semaphore_is_read_unit_by_unit(void)
{
	eventfd_t value;
	int fd = eventfd(2, EFD_SEMAPHORE | EFD_NONBLOCK);

	CHECK(fd >= 0);
	CHECK(eventfd_read(fd, &value) == 0 && value == 1);
	CHECK(readable(fd));
	CHECK(eventfd_read(fd, &value) == 0 && value == 1);
	CHECK(eventfd_read(fd, &value) == -1 && errno == EAGAIN);
	CHECK(close(fd) == 0);
}

int main(void)
{
	counter_is_read_whole();
	semaphore_is_read_unit_by_unit();
	return 0;
}
