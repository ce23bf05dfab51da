#define _GNU_SOURCE
#include <arpa/inet.h>
#include <assert.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#define PACKETS 32

int main(void)
{
	struct sockaddr_ll lo = { .sll_family = AF_PACKET, .sll_protocol = htons(0x88b6), .sll_ifindex = 1, .sll_halen = 6 };
	struct ifreq up = { .ifr_name = "lo", .ifr_flags = IFF_UP };
	int fanout = (PACKET_FANOUT_LB | PACKET_FANOUT_FLAG_ROLLOVER) << 16 | (getpid() & 0xffff);
	int sender = socket(AF_PACKET, SOCK_DGRAM, 0), smallest = 0;
	struct pollfd members[2];
	char buffer[8];

	assert(ioctl(sender, SIOCSIFFLAGS, &up) == 0);
	for (int i = 0; i < 2; i++) {
		members[i] = (struct pollfd){ .fd = socket(AF_PACKET, SOCK_DGRAM, 0), .events = POLLIN };
		assert(bind(members[i].fd, (struct sockaddr *)&lo, sizeof(lo)) == 0);
		assert(setsockopt(members[i].fd, SOL_PACKET, PACKET_FANOUT, &fanout, sizeof(fanout)) == 0);
	}

	/* What the second member has no room for goes to the first. */
	assert(setsockopt(members[1].fd, SOL_SOCKET, SO_RCVBUF, &smallest, sizeof(smallest)) == 0);
	for (int i = 0; i < PACKETS; i++)
		assert(sendto(sender, "hello", 5, 0, (struct sockaddr *)&lo, sizeof(lo)) == 5);
	for (int i = 0; i < PACKETS; i++) {
		assert(poll(members, 2, 1000) > 0);
		assert(recv(members[members[0].revents ? 0 : 1].fd, buffer, sizeof(buffer), 0) == 5);
	}
	return 0;
}
