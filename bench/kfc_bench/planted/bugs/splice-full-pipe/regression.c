#define _GNU_SOURCE
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

static void wake(int number)
{
	(void)number;
}

int main(void)
{
	struct sigaction action = { .sa_handler = wake };
	static char filling[65536];
	int in[2], out[2];

	assert(pipe(in) == 0 && pipe2(out, O_NONBLOCK) == 0);
	assert(write(in[1], "a", 1) == 1);
	while (write(out[1], filling, sizeof(filling)) > 0)
		;
	assert(fcntl(out[1], F_SETFL, 0) == 0);
	assert(splice(in[0], NULL, out[1], NULL, 1, SPLICE_F_NONBLOCK) == -1 && errno == EAGAIN);

	assert(sigaction(SIGALRM, &action, NULL) == 0);
	ualarm(50000, 50000);
	assert(splice(in[0], NULL, out[1], NULL, 1, 0) == -1 && errno == EINTR);
	ualarm(0, 0);

	assert(read(out[0], filling, sizeof(filling)) > 0);
	assert(splice(in[0], NULL, out[1], NULL, 1, 0) == 1);
	return 0;
}
