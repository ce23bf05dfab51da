/* Asking kmemleak what a program has left behind. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <unistd.h>

#include "runner.h"

#define DEBUGFS "/sys/kernel/debug"
/* kmemleak reports no object that is younger than 5 s. */
#define MIN_AGE_SECONDS 5.1
/* Printing a stack is slow, and a program in a loop leaks the same objects again and again. */
#define MAX_PROGRAMS_OBJECTS 64
#define MAX_OBJECTS 4096

int open_kmemleak(void)
{
	if (access(DEBUGFS "/kmemleak", F_OK))
		mount("debugfs", DEBUGFS, "debugfs", 0, NULL);
	return open(DEBUGFS "/kmemleak", O_RDWR | O_CLOEXEC);
}

static bool command(int kmemleak, const char *text)
{
	return write(kmemleak, text, strlen(text)) > 0;
}

/* One would take its time from whichever run it fell into. */
void stop_automatic_scans(int kmemleak)
{
	command(kmemleak, "scan=off");
}

/* A fuzzer's reproducer scans before it starts and after each round, and emulated, every scan takes a minute. */
void hide_kmemleak(void)
{
	mount("/dev/null", DEBUGFS "/kmemleak", NULL, MS_BIND, NULL);
}

/* For an object that the host has found to be leaked. The kernel prints where it was allocated. */
void describe_object(int kmemleak, const char *address)
{
	char text[64];

	snprintf(text, sizeof(text), "dump=%s", address);
	command(kmemleak, text);
}

static bool has_suspects(int kmemleak)
{
	char first;

	return pread(kmemleak, &first, 1, 0) == 1;
}

/* The oldest come first. Process ids grow, so those above the runner's are the program's. */
static void say_leaks(int kmemleak)
{
	int objects = 0, programs_objects = 0, pid;
	char line[512], *at;
	FILE *list;

	lseek(kmemleak, 0, SEEK_SET);
	list = fdopen(kmemleak, "r");
	while (fgets(line, sizeof(line), list)) {
		if (*line != ' ' && (++objects > MAX_OBJECTS || programs_objects >= MAX_PROGRAMS_OBJECTS))
			break;
		if ((at = strstr(line, "\", pid ")) && sscanf(at, "\", pid %d", &pid) == 1)
			programs_objects += pid > getppid();
		say("leak %.*s", (int)strcspn(line, "\n"), line);
	}
}

/* An object is reported once two scans have found it unchanged. A third drops those whose pointer was on the move. */
static bool scan(int kmemleak, double program_ended)
{
	if (!command(kmemleak, "scan"))
		return false;
	while (now() < program_ended + MIN_AGE_SECONDS)
		usleep(100000);
	if (!command(kmemleak, "scan"))
		return false;
	if (!has_suspects(kmemleak))
		return true;
	sleep(1);
	if (!command(kmemleak, "scan"))
		return false;
	say_leaks(kmemleak);
	return true;
}

/* In a process of its own, so that the runner goes on giving signs of life. */
void scan_for_leaks(int kmemleak, double program_ended)
{
	pid_t child = fork();

	if (child > 0)
		return;
	say("scanned %s", !child && scan(kmemleak, program_ended) ? "yes" : "no");
	if (!child)
		_exit(0);
}
