#define _GNU_SOURCE
#include <assert.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int main(void)
{
	const char *two = "monotonic 10 0\nboottime 20 0\n";
	const char *three = "monotonic 1 0\nboottime 2 0\nmonotonic 3 0";
	long monotonic, boottime;
	FILE *shown;
	int fd;

	assert(unshare(CLONE_NEWTIME) == 0);
	assert((fd = open("/proc/self/timens_offsets", O_WRONLY)) >= 0);
	assert(write(fd, two, strlen(two)) == (ssize_t)strlen(two));
	assert((shown = fopen("/proc/self/timens_offsets", "r")));
	assert(fscanf(shown, "monotonic %ld 0 boottime %ld", &monotonic, &boottime) == 2);
	assert(monotonic == 10 && boottime == 20);

	assert(write(fd, three, strlen(three)) < (ssize_t)strlen(three));
	return 0;
}
