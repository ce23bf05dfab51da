/*
 * Process 1 of the built-in guest. It starts the runner for a caller who knows the password.
 *
 * It is no shell script and no SSH server, because each fork and each handshake costs an emulated debug kernel dearly.
 */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#define OUR_MAC "\x52\x54\x00\x12\x34\x56"
#define MAX_INTERFACES 256
#define PORT 22
#define FOLDER "/root/.kfc"
#define HEADER_BYTES 320
#define PASSWORD_BYTES 32

/* Reproducers expect these, where the kernel has them. */
static const char *const mounts[][2] = {
	{ "devtmpfs", "/dev" },
	{ "devpts", "/dev/pts" },
	{ "tmpfs", "/dev/shm" },
	{ "proc", "/proc" },
	{ "sysfs", "/sys" },
	{ "debugfs", "/sys/kernel/debug" },
	{ "tracefs", "/sys/kernel/tracing" },
	{ "securityfs", "/sys/kernel/security" },
	{ "configfs", "/sys/kernel/config" },
	{ "bpf", "/sys/fs/bpf" },
	{ "binfmt_misc", "/proc/sys/fs/binfmt_misc" },
	{ "fusectl", "/sys/fs/fuse/connections" },
	{ "selinuxfs", "/sys/fs/selinux" },
	{ "smackfs", "/sys/fs/smackfs" },
	{ "pstore", "/sys/fs/pstore" },
};

static bool bring_up(int fd, struct ifreq *interface)
{
	interface->ifr_flags = IFF_UP | IFF_RUNNING;
	return !ioctl(fd, SIOCSIFFLAGS, interface);
}

/* A large config brings virtual interfaces of its own, so ours is found by its address. */
static bool start_network(void)
{
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr.s_addr = inet_addr("10.0.2.15") };
	struct ifreq interface = { .ifr_name = "lo" };
	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (!bring_up(fd, &interface))
		return false;
	for (int index = 1; index < MAX_INTERFACES; index++) {
		interface.ifr_ifindex = index;
		if (ioctl(fd, SIOCGIFNAME, &interface) || ioctl(fd, SIOCGIFHWADDR, &interface) ||
		    memcmp(interface.ifr_hwaddr.sa_data, OUR_MAC, sizeof(OUR_MAC) - 1))
			continue;
		memcpy(&interface.ifr_addr, &address, sizeof(address));
		return !ioctl(fd, SIOCSIFADDR, &interface) && bring_up(fd, &interface);
	}
	return false;
}

static int listener(void)
{
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_port = htons(PORT) };
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), yes = 1;

	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &yes, sizeof(yes));
	return bind(fd, (struct sockaddr *)&address, sizeof(address)) || listen(fd, 8) ? -1 : fd;
}

static bool receive(int from, void *data, size_t size)
{
	for (ssize_t length; size; size -= length, data += length)
		if ((length = read(from, data, size)) <= 0)
			return false;
	return true;
}

static bool receive_file(int from, const char *name, size_t size)
{
	static char data[1 << 16];
	int fd = open(name, O_WRONLY | O_CREAT | O_TRUNC, 0755);

	for (size_t length; size; size -= length) {
		length = size < sizeof(data) ? size : sizeof(data);
		if (!receive(from, data, length) || write(fd, data, length) != length)
			return false;
	}
	return !close(fd);
}

/* The caller sends headers, "PASSWORD SIZE NAME", each with that file after it. One with only the password is the last. */
static void serve(int caller, const char *password)
{
	char header[HEADER_BYTES + 1] = "", name[HEADER_BYTES];
	size_t size;

	while (receive(caller, header, HEADER_BYTES) && !memcmp(header, password, PASSWORD_BYTES)) {
		if (sscanf(header + PASSWORD_BYTES, "%zu %s", &size, name) != 2) {
			for (int fd = 0; fd < 3; fd++)
				dup2(caller, fd);
			signal(SIGCHLD, SIG_DFL);
			execl("./runner", "./runner", NULL);
			perror("cannot execute the runner");
			return;
		}
		if (!receive_file(caller, name, size)) {
			dprintf(caller, "cannot copy %s to the guest: %m\n", name);
			return;
		}
	}
}

static bool load_password(char *password)
{
	int fd = open("/etc/password", O_RDONLY);

	return receive(fd, password, PASSWORD_BYTES) && !close(fd);
}

int main(void)
{
	char password[PASSWORD_BYTES];
	int door;

	for (size_t i = 0; i < sizeof(mounts) / sizeof(*mounts); i++) {
		mkdir(mounts[i][1], 0755);
		mount(mounts[i][0], mounts[i][1], mounts[i][0], 0, NULL);
	}
	for (int fd = 0; fd < 3; fd++) {
		close(fd);
		open("/dev/console", O_RDWR);
	}
	if (!start_network() || !load_password(password) || chdir(FOLDER) || (door = listener()) < 0) {
		printf("kfc: cannot start: %m\n");
		fflush(stdout);
		for (;;)
			pause();
	}
	signal(SIGCHLD, SIG_IGN);
	puts("kfc: ready");
	fflush(stdout);
	for (;;) {
		int caller = accept4(door, NULL, NULL, SOCK_CLOEXEC);

		if (caller >= 0 && !fork()) {
			serve(caller, password);
			_exit(1);
		}
		close(caller);
	}
}
