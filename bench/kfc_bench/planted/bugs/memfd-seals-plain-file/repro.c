#define _GNU_SOURCE
#include <fcntl.h>
#include <unistd.h>

int main(void)
{
	int fd = open("/var/tmp/file0", O_RDWR | O_CREAT, 0600);

	fcntl(fd, F_GET_SEALS, 0);
	close(fd);
	return 0;
}
