#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

int main(void)
{
	static char filling[65536];
	int in[2], out[2];

	signal(SIGPIPE, SIG_IGN);
	pipe(in);
	pipe2(out, O_NONBLOCK);
	write(in[1], "a", 1);
	write(out[1], filling, sizeof(filling));
	close(out[0]);
	splice(in[0], NULL, out[1], NULL, 1, 0);
	return 0;
}
