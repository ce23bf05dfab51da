#define _GNU_SOURCE
#include <assert.h>
#include <errno.h>
#include <netinet/in.h>
#include <netinet/ip.h>
#include <string.h>
#include <sys/socket.h>

int main(void)
{
	unsigned char valid[] = { IPOPT_NOP, IPOPT_NOP, IPOPT_NOP, IPOPT_END }, too_long[] = { IPOPT_RR, 39, 4, 0 }, back[40];
	socklen_t length = sizeof(back);
	int fd = socket(AF_INET, SOCK_DGRAM, 0);

	assert(setsockopt(fd, IPPROTO_IP, IP_OPTIONS, valid, sizeof(valid)) == 0);
	assert(setsockopt(fd, IPPROTO_IP, IP_OPTIONS, too_long, sizeof(too_long)) == -1 && errno == EINVAL);
	assert(getsockopt(fd, IPPROTO_IP, IP_OPTIONS, back, &length) == 0);
	assert(length == sizeof(valid) && memcmp(back, valid, length) == 0);
	return 0;
}
