#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <sys/random.h>
#include <sys/signalfd.h>
#include <unistd.h>

static int fd;

static void wait_up_to(unsigned int milliseconds)
{
	unsigned int number;

	getrandom(&number, sizeof(number), 0);
	usleep(number % milliseconds * 1000);
}

static void *reader(void *unused)
{
	struct signalfd_siginfo info;

	wait_up_to(500);
	read(fd, &info, sizeof(info));
	return NULL;
}

int main(void)
{
	pthread_t thread;
	sigset_t mask;

	sigemptyset(&mask);
	sigaddset(&mask, SIGUSR1);
	sigprocmask(SIG_BLOCK, &mask, NULL);
	fd = signalfd(-1, &mask, 0);
	pthread_create(&thread, NULL, reader, NULL);
	wait_up_to(800);
	sigaddset(&mask, SIGUSR2);
	signalfd(fd, &mask, 0);
	pthread_join(thread, NULL);
	return 0;
}
