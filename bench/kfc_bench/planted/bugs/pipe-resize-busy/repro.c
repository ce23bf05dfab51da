#define _GNU_SOURCE
#include <fcntl.h>
#include <unistd.h>

int main(void)
{
	static char data[3 * 4096];
	int ends[2];

	pipe(ends);
	write(ends[1], data, sizeof(data));
	fcntl(ends[1], F_SETPIPE_SZ, 4096);
	read(ends[0], data, sizeof(data));
	return 0;
}
