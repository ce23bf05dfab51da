#define _GNU_SOURCE
#include <assert.h>
#include <errno.h>
#include <linux/fib_rules.h>
#include <linux/rtnetlink.h>
#include <sys/socket.h>

static int change(int fd, int type, int side, int bits)
{
	struct {
		struct nlmsghdr header;
		struct fib_rule_hdr rule;
		struct nlattr attribute;
		unsigned char address[4];
	} request = {
		{ .nlmsg_len = sizeof(request), .nlmsg_type = type, .nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK },
		{ .family = AF_INET, .table = 100, .action = FR_ACT_TO_TBL },
		{ .nla_len = 8, .nla_type = side },
		{ 192, 0, 2, 1 },
	};
	struct {
		struct nlmsghdr header;
		struct nlmsgerr result;
	} reply;

	*(side == FRA_SRC ? &request.rule.src_len : &request.rule.dst_len) = bits;
	assert(send(fd, &request, sizeof(request), 0) == sizeof(request));
	assert(recv(fd, &reply, sizeof(reply), 0) == sizeof(reply));
	return -reply.result.error;
}

int main(void)
{
	int fd = socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE);

	assert(change(fd, RTM_NEWRULE, FRA_SRC, 32) == 0);
	assert(change(fd, RTM_DELRULE, FRA_SRC, 32) == 0);

	assert(change(fd, RTM_NEWRULE, FRA_DST, 33) == EINVAL);
	return 0;
}
