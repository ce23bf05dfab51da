#define _GNU_SOURCE
#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

int main(void)
{
	static const char lines[] = "monotonic 1 0\nboottime 2 0\nmonotonic 3 0\n";

	unshare(CLONE_NEWTIME);
	write(open("/proc/self/timens_offsets", O_WRONLY), lines, sizeof(lines) - 1);
	return 0;
}
