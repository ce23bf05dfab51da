#define _GNU_SOURCE
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static int references(int sock)
{
	FILE *table = fopen("/proc/net/netlink", "r");
	int count, found = -1;
	unsigned long inode;
	struct stat status;
	char line[256];

	assert(table && fstat(sock, &status) == 0);
	while (fgets(line, sizeof(line), table))
		if (sscanf(line, "%*s %*s %*s %*s %*s %*s %*s %d %*s %lu", &count, &inode) == 2 && inode == status.st_ino)
			found = count;
	fclose(table);
	assert(found > 0);
	return found;
}

int main(void)
{
	struct sockaddr_nl address = { .nl_family = AF_NETLINK };
	char cookie[32] = "c", received[32];
	int queue = syscall(SYS_mq_open, "notified", O_RDWR | O_CREAT, 0600, NULL);
	int sock = socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE), before;
	struct sigevent event = { .sigev_notify = SIGEV_THREAD, .sigev_signo = sock, .sigev_value.sival_ptr = cookie };

	assert(syscall(SYS_mq_unlink, "notified") == 0);
	assert(bind(sock, (struct sockaddr *)&address, sizeof(address)) == 0);
	before = references(sock);
	assert(syscall(SYS_mq_notify, queue, &event) == 0);
	assert(syscall(SYS_mq_notify, queue, &event) == -1 && errno == EBUSY);
	assert(syscall(SYS_mq_notify, -1, &event) == -1 && errno == EBADF);
	assert(syscall(SYS_mq_notify, sock, &event) == -1 && errno == EBADF);
	assert(syscall(SYS_mq_timedsend, queue, "m", 1L, 0, NULL) == 0);
	assert(recv(sock, received, sizeof(received), MSG_DONTWAIT) == sizeof(received) && *received == 'c');
	assert(references(sock) == before);
	return 0;
}
