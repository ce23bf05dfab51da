#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/netlink.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(void)
{
	char cookie[32] = "";
	int queue = syscall(SYS_mq_open, "queue0", O_RDWR | O_CREAT, 0600, NULL);
	struct sigevent event = {
		.sigev_notify = SIGEV_THREAD,
		.sigev_signo = socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE),
		.sigev_value.sival_ptr = cookie,
	};

	syscall(SYS_mq_notify, queue, &event);
	syscall(SYS_mq_notify, queue, &event);
	syscall(SYS_mq_unlink, "queue0");
	return 0;
}
