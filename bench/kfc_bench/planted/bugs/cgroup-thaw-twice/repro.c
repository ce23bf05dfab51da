#define _GNU_SOURCE
#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

static int store(const char *path, const char *digit)
{
	int fd = open(path, O_WRONLY), written = write(fd, digit, 1);

	close(fd);
	return written == 1;
}

int main(void)
{
	mkdir("/groups", 0755);
	mount("none", "/groups", "cgroup2", 0, NULL);
	mkdir("/groups/batch", 0755);
	store("/groups/batch/cgroup.freeze", "1");
	store("/groups/batch/cgroup.freeze", "0");
	store("/groups/batch/cgroup.freeze", "0");
	return 0;
}
