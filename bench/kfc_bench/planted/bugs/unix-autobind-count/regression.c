#define _GNU_SOURCE
#include <assert.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

int main(void)
{
	struct sockaddr_un name = { AF_UNIX }, seen;
	socklen_t length = sizeof(name), seen_length = sizeof(seen);
	int server = socket(AF_UNIX, SOCK_STREAM, 0), client = socket(AF_UNIX, SOCK_STREAM, 0), accepted;

	assert(bind(server, (struct sockaddr *)&name, sizeof(sa_family_t)) == 0 && listen(server, 1) == 0);
	assert(getsockname(server, (struct sockaddr *)&name, &length) == 0);
	assert(connect(client, (struct sockaddr *)&name, length) == 0);
	assert((accepted = accept(server, NULL, NULL)) >= 0);
	assert(close(server) == 0);
	assert(getsockname(accepted, (struct sockaddr *)&seen, &seen_length) == 0);
	assert(seen_length == length && memcmp(&seen, &name, length) == 0);
	assert(close(accepted) == 0 && close(client) == 0);
	return 0;
}
