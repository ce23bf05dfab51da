#define _GNU_SOURCE
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>

int main(void)
{
	int one = creat("/dev/shm/lock", 0600), two = open("/dev/shm/lock", O_RDONLY);

	assert(flock(one, LOCK_SH) == 0 && flock(two, LOCK_SH) == 0);
	assert(flock(two, LOCK_UN) == 0 && flock(one, LOCK_EX | LOCK_NB) == 0);
	assert(flock(two, LOCK_SH | LOCK_NB) == -1 && errno == EWOULDBLOCK);
	assert(flock(one, LOCK_UN) == 0 && flock(two, LOCK_EX | LOCK_NB) == 0);
	return 0;
}
