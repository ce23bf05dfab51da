#define _GNU_SOURCE
#include <linux/fib_rules.h>
#include <linux/rtnetlink.h>
#include <sys/socket.h>

int main(void)
{
	struct {
		struct nlmsghdr header;
		struct fib_rule_hdr rule;
		struct nlattr attribute;
		unsigned char address[4];
	} request = {
		{ .nlmsg_len = sizeof(request), .nlmsg_type = RTM_NEWRULE, .nlmsg_flags = NLM_F_REQUEST | NLM_F_CREATE },
		{ .family = AF_INET, .src_len = 128, .table = 100, .action = FR_ACT_TO_TBL },
		{ .nla_len = 8, .nla_type = FRA_SRC },
		{ 192, 0, 2, 1 },
	};

	send(socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE), &request, sizeof(request), 0);
	return 0;
}
