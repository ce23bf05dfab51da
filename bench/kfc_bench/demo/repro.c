#include <sys/eventfd.h>
#include <unistd.h>

int main(void)
{
	eventfd_t unit;
	int fd = eventfd(3, EFD_SEMAPHORE);

	eventfd_read(fd, &unit);
	close(fd);
	return 0;
}
