#define _GNU_SOURCE
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

int main(void)
{
	static char sent[3 * 4096], received[sizeof(sent)];
	int ends[2];

	for (size_t i = 0; i < sizeof(sent); i++)
		sent[i] = i % 251;
	assert(pipe(ends) == 0);
	assert(write(ends[1], sent, sizeof(sent)) == sizeof(sent));
	assert(fcntl(ends[1], F_SETPIPE_SZ, 32 * 4096) == 32 * 4096);
	assert(fcntl(ends[1], F_SETPIPE_SZ, 4096) == -1 && errno == EBUSY);
	assert(fcntl(ends[1], F_SETPIPE_SZ, 4 * 4096) == 4 * 4096);
	assert(read(ends[0], received, sizeof(received)) == sizeof(sent));
	assert(memcmp(sent, received, sizeof(sent)) == 0);
	return 0;
}
