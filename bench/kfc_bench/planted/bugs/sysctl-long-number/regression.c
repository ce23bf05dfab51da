#define _GNU_SOURCE
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

static int set(const char *path, const char *text)
{
	return write(open(path, O_WRONLY), text, strlen(text)) < 0 ? errno : 0;
}

int main(void)
{
	const char limits[] = "32000\t1024000000\t500\t31000\n";
	char back[64] = "";

	assert(set("/proc/sys/vm/swappiness", "30\n") == 0);
	assert(set("/proc/sys/kernel/sem", limits) == 0);
	assert(read(open("/proc/sys/kernel/sem", O_RDONLY), back, sizeof(back)) > 0 && !strcmp(back, limits));
	assert(set("/proc/sys/kernel/shmmax", "184467440737095516150000000000") == EINVAL);
	return 0;
}
