#define _GNU_SOURCE
#include <fcntl.h>
#include <unistd.h>

int main(void)
{
	int fd = open("/proc/sys/vm/swappiness", O_WRONLY);

	return write(fd, "184467440737095516150000000000", 30) < 0;
}
