/* Process 1 of the built-in guest. It is no shell script, because each fork costs an emulated debug kernel dearly. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <net/if.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define OUR_MAC "\x52\x54\x00\x12\x34\x56"
#define MAX_INTERFACES 256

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

/* Dropbear goes into the background once it listens. */
static bool start_ssh(void)
{
	int status = -1;
	pid_t child = vfork();

	if (!child) {
		execl("/bin/dropbear", "dropbear", "-s", "-m", "-r", "/etc/host_key", "-P", "/run/dropbear.pid", NULL);
		_exit(127);
	}
	waitpid(child, &status, 0);
	return !status;
}

int main(void)
{
	for (size_t i = 0; i < sizeof(mounts) / sizeof(*mounts); i++) {
		mkdir(mounts[i][1], 0755);
		mount(mounts[i][0], mounts[i][1], mounts[i][0], 0, NULL);
	}
	for (int fd = 0; fd < 3; fd++) {
		close(fd);
		open("/dev/console", O_RDWR);
	}
	puts(start_network() && start_ssh() ? "kfc: ready" : "kfc: cannot start the network or SSH");
	fflush(stdout);
	signal(SIGCHLD, SIG_IGN);
	for (;;)
		pause();
}
