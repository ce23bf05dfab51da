#define _GNU_SOURCE
#include <assert.h>
#include <pthread.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

static int fd;

static void *reader(void *info)
{
	assert(read(fd, info, sizeof(struct signalfd_siginfo)) > 0);
	return NULL;
}

int main(void)
{
	struct signalfd_siginfo info;
	sigset_t one, both;
	pthread_t thread;

	sigemptyset(&one);
	sigaddset(&one, SIGUSR2);
	both = one;
	sigaddset(&both, SIGUSR1);
	sigprocmask(SIG_BLOCK, &both, NULL);
	fd = signalfd(-1, &one, 0);
	assert(pthread_create(&thread, NULL, reader, &info) == 0);
	usleep(500000);

	/* A reader that is already waiting follows the new mask, and the lower signal comes first. */
	assert(signalfd(fd, &both, 0) == fd);
	kill(getpid(), SIGUSR1);
	kill(getpid(), SIGUSR2);
	pthread_join(thread, NULL);
	assert(info.ssi_signo == SIGUSR1);
	return 0;
}
