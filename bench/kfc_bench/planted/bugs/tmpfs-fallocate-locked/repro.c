#define _GNU_SOURCE
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

int main(void)
{
	int fd = memfd_create("buffer", 0);
	char byte = 'x';

	write(fd, &byte, 1);
	fallocate(fd, 0, 0, 4 * 4096);
	pread(fd, &byte, 1, 0);
	return 0;
}
