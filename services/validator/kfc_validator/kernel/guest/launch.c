/*
 * Runs a static program or a script. PROGRAM, its path, is defined before this text.
 *
 * A run counts only once main is reached, so the program is executed before main: a kernel that cannot load it must not
 * pass for one that runs it cleanly.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#define STARTED_FD 3

__attribute__((constructor)) static void execute(void)
{
	int failed[2];
	char mark = 0;

	if (pipe2(failed, O_CLOEXEC))
		_exit(127);
	switch (fork()) {
	case -1:
		_exit(127);
	case 0:
		close(STARTED_FD);
		execl(PROGRAM, PROGRAM, NULL);
		perror("cannot execute " PROGRAM);
		_exit(write(failed[1], &mark, 1));
	}
	close(failed[1]);
	if (read(failed[0], &mark, 1))
		_exit(127);
}

int main(void)
{
	int status = 0;

	wait(&status);
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
