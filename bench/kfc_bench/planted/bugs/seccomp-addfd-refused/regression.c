#define _GNU_SOURCE
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <stddef.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

int main(void)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getppid, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = { 4, filter };
	int listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &program);
	struct pollfd pending = { .fd = listener, .events = POLLIN };
	struct seccomp_notif first = {}, second = {};
	struct seccomp_notif_addfd add = {};
	int ends[2], status;
	char byte;

	assert(listener >= 0);
	if (fork() == 0) {
		close(listener);
		_exit(syscall(SYS_getppid) != 7 || syscall(SYS_getppid) != 8);
	}
	assert(pipe2(ends, O_NONBLOCK) == 0);
	add.srcfd = ends[1];

	assert(ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &first) == 0);
	add.id = first.id - 1;
	assert(ioctl(listener, SECCOMP_IOCTL_NOTIF_ADDFD, &add) == -1 && errno == ENOENT);
	assert(ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &(struct seccomp_notif_resp){ .id = first.id, .val = 7 }) == 0);

	/* The next notification is there, and has not been received. */
	assert(poll(&pending, 1, -1) == 1);
	add.id = first.id + 1;
	assert(ioctl(listener, SECCOMP_IOCTL_NOTIF_ADDFD, &add) == -1 && errno == EINPROGRESS);
	assert(ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &second) == 0);
	assert(ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &(struct seccomp_notif_resp){ .id = second.id, .val = 8 }) == 0);
	assert(wait(&status) > 0 && status == 0);

	/* The refused requests hold the pipe's write end no longer. */
	close(ends[1]);
	assert(read(ends[0], &byte, 1) == 0);
	return 0;
}
