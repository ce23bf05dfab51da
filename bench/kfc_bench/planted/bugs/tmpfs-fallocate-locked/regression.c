#define _GNU_SOURCE
#include <assert.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

int main(void)
{
	int fd = memfd_create("buffer", 0);
	struct stat status;
	char byte;

	assert(write(fd, "x", 1) == 1);
	assert(fallocate(fd, 0, 0, 4 * 4096) == 0);
	assert(fstat(fd, &status) == 0 && status.st_size == 4 * 4096 && status.st_blocks == 32);
	assert(pread(fd, &byte, 1, 0) == 1 && byte == 'x');
	assert(pread(fd, &byte, 1, 3 * 4096) == 1 && byte == 0);
	return 0;
}
