#define _GNU_SOURCE
#include <linux/rtnetlink.h>
#include <string.h>
#include <sys/socket.h>

static int alternative_name(int fd, int command, const char *name)
{
	struct {
		struct nlmsghdr header;
		struct ifinfomsg link;
		struct rtattr list, attribute;
		char name[32];
	} request = {
		{ sizeof(request), command, NLM_F_REQUEST | NLM_F_ACK },
		{ .ifi_index = 1 },
		{ RTA_LENGTH(RTA_LENGTH(32)), IFLA_PROP_LIST | NLA_F_NESTED },
		{ RTA_LENGTH(32), IFLA_ALT_IFNAME },
	};
	struct {
		struct nlmsghdr header;
		struct nlmsgerr result;
	} answer = { 0 };

	strcpy(request.name, name);
	send(fd, &request, sizeof(request), 0);
	recv(fd, &answer, sizeof(answer), 0);
	return answer.result.error;
}

int main(void)
{
	int fd = socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE);

	for (int i = 0; i < 8; i++)
		alternative_name(fd, RTM_NEWLINKPROP, "loopback");
	return 0;
}
