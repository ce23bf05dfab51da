#define _GNU_SOURCE
#include <fcntl.h>
#include <sys/inotify.h>
#include <unistd.h>

int main(void)
{
	int fd = creat("/dev/shm/journal", 0600);

	inotify_add_watch(inotify_init(), "/dev/shm", IN_MODIFY);
	write(fd, "a", 1);
	write(fd, "b", 1);
	return 0;
}
