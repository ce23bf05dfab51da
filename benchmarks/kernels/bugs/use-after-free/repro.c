// Sends a Phonet datagram while each of its allocations fails in turn, from inside a fuzzer's kind of sandbox.
// Every step of the set-up is fatal, so the crash shows that the guest offers them all.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/swap.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <linux/if_tun.h>

#define SWAP_FILE "./swap-file"
#define SWAP_BYTES (32 << 20)
// An emulated guest takes seconds to print the stacks of one round's faults.
#define ROUND_SECONDS 15
#define MOST_FAULTS 64

static long must(long result, const char *step)
{
	if (result < 0) {
		perror(step);
		exit(1);
	}
	return result;
}

static void allow_faults(void)
{
	int fd = must(open("/sys/kernel/debug/failslab/ignore-gfp-wait", O_WRONLY), "open ignore-gfp-wait");

	must(write(fd, "N", 1), "write ignore-gfp-wait");
	close(fd);
}

static int arm_fault(int nth)
{
	int fd = must(open("/proc/thread-self/fail-nth", O_RDWR), "open fail-nth");
	char text[16];

	must(write(fd, text, sprintf(text, "%d", nth)), "write fail-nth");
	return fd;
}

// Whether the fault was spent. One that was not may hit this read or write, which disarms it just as well.
static int disarm_fault(int fd)
{
	char left = 0;
	int spent = read(fd, &left, 1) == 1 && left == '0';

	(void)!write(fd, "0", 1);
	close(fd);
	return spent;
}

static void add_swap(void)
{
	// An earlier start may have left its file.
	swapoff(SWAP_FILE);
	unlink(SWAP_FILE);

	int fd = must(open(SWAP_FILE, O_CREAT | O_WRONLY, 0600), "create the swap file");

	must(fallocate(fd, FALLOC_FL_ZERO_RANGE, 0, SWAP_BYTES), "fallocate");
	close(fd);
	if (system("mkswap " SWAP_FILE)) {
		fputs("mkswap failed\n", stderr);
		exit(1);
	}
	must(swapon(SWAP_FILE, SWAP_FLAG_PREFER), "swapon");
}

static void add_tun(void)
{
	struct ifreq request = { .ifr_name = "syz_tun", .ifr_flags = IFF_TAP | IFF_NO_PI };
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr.s_addr = inet_addr("192.0.2.1") };
	int tun = must(open("/dev/net/tun", O_RDWR | O_NONBLOCK), "open /dev/net/tun");
	int control = must(socket(AF_INET, SOCK_DGRAM, 0), "socket");

	// The device lasts as long as `tun` stays open.
	must(ioctl(tun, TUNSETIFF, &request), "TUNSETIFF");
	memcpy(&request.ifr_addr, &address, sizeof(address));
	must(ioctl(control, SIOCSIFADDR, &request), "SIOCSIFADDR");
	request.ifr_flags = IFF_UP;
	must(ioctl(control, SIOCSIFFLAGS, &request), "SIOCSIFFLAGS");
	close(control);
}

static void change_root(void)
{
	static const char *const folders[] = { "root/dev", "root/proc", "root/sys", "root/tmp", "root/old" };

	must(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), "make the mounts private");
	must(mkdir("root", 0777), "mkdir root");
	must(mount("none", "root", "tmpfs", 0, NULL), "mount tmpfs");
	for (size_t i = 0; i < sizeof(folders) / sizeof(*folders); i++)
		must(mkdir(folders[i], 0777), folders[i]);
	must(mount("/dev", "root/dev", NULL, MS_BIND | MS_REC, NULL), "bind /dev");
	must(mount("/sys", "root/sys", NULL, MS_BIND | MS_REC, NULL), "bind /sys");
	must(mount("none", "root/proc", "proc", 0, NULL), "mount proc");
	must(syscall(__NR_pivot_root, "root", "root/old"), "pivot_root");
	must(chdir("/tmp"), "chdir /tmp");
	must(umount2("/old", MNT_DETACH), "detach the old root");
}

static void execute_one(void)
{
	long fd = syscall(__NR_socket, /*domain=*/0x23ul, /*type=*/2ul, /*proto=*/1);

	memcpy((void *)0x200000000000, "\x2a\x11\x00\x07\x5c\x00\x00\x00", 8);
	*(uint16_t *)0x200000000040 = 0x23;
	*(uint8_t *)0x200000000042 = 0x41;
	*(uint8_t *)0x200000000043 = 0x6c;
	*(uint8_t *)0x200000000044 = 9;
	// How many allocations come before the one that matters differs between kernels.
	for (int nth = 1; nth <= MOST_FAULTS; nth++) {
		int fault = arm_fault(nth);

		syscall(__NR_sendto, fd, /*buf=*/0x200000000000ul, /*len=*/8ul, /*flags=*/0ul,
			/*addr=*/0x200000000040ul, /*addrlen=*/0x10ul);
		if (!disarm_fault(fault))
			break;
	}
}

static time_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec;
}

static int reap(pid_t child)
{
	time_t deadline = now() + ROUND_SECONDS;
	int status = 0;

	while (must(waitpid(child, &status, WNOHANG), "waitpid") == 0) {
		if (now() > deadline)
			kill(child, SIGKILL);
		usleep(10000);
	}
	return status;
}

static void loop(void)
{
	for (int round = 0;; round++) {
		char folder[32];

		sprintf(folder, "./%d", round);
		must(mkdir(folder, 0777), "mkdir");

		pid_t child = must(fork(), "fork");

		if (child == 0) {
			prctl(PR_SET_PDEATHSIG, SIGKILL);
			must(chdir(folder), "chdir");
			execute_one();
			exit(0);
		}
		if (WEXITSTATUS(reap(child)))
			exit(1);
		must(rmdir(folder), "rmdir");
	}
}

int main(void)
{
	char folder[] = "./repro.XXXXXX";

	must(syscall(__NR_mmap, /*addr=*/0x200000000000ul, /*len=*/0x1000000ul, /*prot=*/3ul, /*flags=*/0x32ul,
		     /*fd=*/-1, /*offset=*/0ul), "mmap");
	allow_faults();
	add_swap();
	must(mkdtemp(folder) ? chdir(folder) : -1, "make a temporary folder");
	must(unshare(CLONE_NEWPID), "unshare the pids");
	if (must(fork(), "fork") == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		must(unshare(CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS), "unshare");
		change_root();
		add_tun();
		loop();
	}
	// The loop ends only if it fails.
	wait(NULL);
	return 1;
}
