#define _GNU_SOURCE
#include <assert.h>
#include <errno.h>
#include <sys/socket.h>

int main(void)
{
	int pair[2], on = 1, off = 0;
	char buffer[8];

	assert(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair) == 0);
	assert(send(pair[0], "abc", 3, MSG_OOB) == 3);
	assert(recv(pair[1], buffer, sizeof(buffer), 0) == 2);
	assert(recv(pair[1], buffer, 1, MSG_OOB) == 1 && *buffer == 'c');

	assert(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair) == 0);
	assert(setsockopt(pair[1], SOL_SOCKET, SO_OOBINLINE, &on, sizeof(on)) == 0);
	assert(send(pair[0], "d", 1, MSG_OOB) == 1);
	assert(recv(pair[1], buffer, 1, 0) == 1 && *buffer == 'd');
	assert(setsockopt(pair[1], SOL_SOCKET, SO_OOBINLINE, &off, sizeof(off)) == 0);
	assert(recv(pair[1], buffer, 1, MSG_OOB) == -1 && errno == EINVAL);
	return 0;
}
