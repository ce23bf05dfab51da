#define _GNU_SOURCE
#include <assert.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

static int store(const char *path, const char *digit)
{
	int fd = open(path, O_WRONLY), written = write(fd, digit, 1);

	close(fd);
	return written == 1;
}

static int child_is_frozen(void)
{
	char events[128] = "";
	int fd = open("/groups/parent/child/cgroup.events", O_RDONLY);

	assert(read(fd, events, sizeof(events) - 1) > 0);
	close(fd);
	return strstr(events, "frozen 1") != NULL;
}

int main(void)
{
	mkdir("/groups", 0755);
	assert(mount("none", "/groups", "cgroup2", 0, NULL) == 0);
	assert(mkdir("/groups/parent", 0755) == 0 && mkdir("/groups/parent/child", 0755) == 0);
	assert(store("/groups/parent/cgroup.freeze", "1") && child_is_frozen());
	assert(store("/groups/parent/child/cgroup.freeze", "0") && child_is_frozen());
	assert(store("/groups/parent/cgroup.freeze", "0") && !child_is_frozen());
	return 0;
}
