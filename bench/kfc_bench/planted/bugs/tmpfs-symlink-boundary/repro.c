#define _GNU_SOURCE
#include <string.h>
#include <unistd.h>

int main(void)
{
	char target[129] = "", back[256];

	memset(target, 'x', 128);
	symlink(target, "/dev/shm/link");
	readlink("/dev/shm/link", back, sizeof(back));
	unlink("/dev/shm/link");
	return 0;
}
