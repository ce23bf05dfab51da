#define _GNU_SOURCE
#include <sys/socket.h>

int main(void)
{
	char buffer[8];
	int pair[2];

	socketpair(AF_UNIX, SOCK_STREAM, 0, pair);
	send(pair[0], "a", 1, MSG_OOB);
	send(pair[0], "bc", 2, 0);
	recv(pair[1], buffer, sizeof(buffer), MSG_DONTWAIT);
	recv(pair[1], buffer, 1, MSG_OOB | MSG_DONTWAIT);
	return 0;
}
