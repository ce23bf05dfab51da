#define _GNU_SOURCE
#include <fcntl.h>
#include <sys/file.h>

int main(void)
{
	flock(creat("/dev/shm/lock", 0600), LOCK_EX);
	return 0;
}
