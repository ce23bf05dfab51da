#define _GNU_SOURCE
#include <arpa/inet.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

int main(void)
{
	struct sockaddr_ll lo = { .sll_family = AF_PACKET, .sll_protocol = htons(0x88b5), .sll_ifindex = 1, .sll_halen = 6 };
	struct ifreq up = { .ifr_name = "lo", .ifr_flags = IFF_UP };
	int fanout = PACKET_FANOUT_ROLLOVER << 16 | (getpid() & 0xffff);
	int first = socket(AF_PACKET, SOCK_DGRAM, 0), second = socket(AF_PACKET, SOCK_DGRAM, 0);

	ioctl(first, SIOCSIFFLAGS, &up);
	bind(first, (struct sockaddr *)&lo, sizeof(lo));
	bind(second, (struct sockaddr *)&lo, sizeof(lo));
	setsockopt(first, SOL_PACKET, PACKET_FANOUT, &fanout, sizeof(fanout));
	setsockopt(second, SOL_PACKET, PACKET_FANOUT, &fanout, sizeof(fanout));
	close(first);
	sendto(second, "hello", 5, 0, (struct sockaddr *)&lo, sizeof(lo));
	return 0;
}
