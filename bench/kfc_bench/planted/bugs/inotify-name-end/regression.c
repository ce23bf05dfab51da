#define _GNU_SOURCE
#include <assert.h>
#include <fcntl.h>
#include <string.h>
#include <sys/inotify.h>
#include <unistd.h>

int main(void)
{
	struct { struct inotify_event head; char name[16]; } events[4];
	int one = creat("/dev/shm/one", 0600), two = creat("/dev/shm/two", 0600);
	int watcher = inotify_init1(IN_NONBLOCK);

	assert(inotify_add_watch(watcher, "/dev/shm", IN_MODIFY) >= 0);
	assert(write(one, "a", 1) == 1 && write(one, "b", 1) == 1 && write(two, "c", 1) == 1);
	assert(read(watcher, events, sizeof(events)) == 2 * sizeof(*events));
	assert(strcmp(events[0].name, "one") == 0 && strcmp(events[1].name, "two") == 0);
	return 0;
}
