#define _GNU_SOURCE
#include <assert.h>
#include <string.h>
#include <unistd.h>

int main(void)
{
	for (int length = 120; length < 136; length++) {
		char target[256] = "", back[256];

		memset(target, 'x', length);
		assert(symlink(target, "/dev/shm/link") == 0);
		assert(readlink("/dev/shm/link", back, sizeof(back)) == length && memcmp(back, target, length) == 0);
		assert(unlink("/dev/shm/link") == 0);
	}
	return 0;
}
