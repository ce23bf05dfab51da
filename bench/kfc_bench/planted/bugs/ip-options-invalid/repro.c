#define _GNU_SOURCE
#include <netinet/in.h>
#include <netinet/ip.h>
#include <sys/socket.h>

int main(void)
{
	unsigned char too_long[] = { IPOPT_RR, 39, 4, 0 };
	int fd = socket(AF_INET, SOCK_DGRAM, 0);

	for (int i = 0; i < 8; i++)
		setsockopt(fd, IPPROTO_IP, IP_OPTIONS, too_long, sizeof(too_long));
	return 0;
}
