#define _GNU_SOURCE
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

int main(void)
{
	struct epoll_event event = { .events = EPOLLIN, .data.u64 = 0xfeed };
	int outer = epoll_create1(0), inner = epoll_create1(0);
	char path[64], text[512] = "";

	assert(epoll_ctl(outer, EPOLL_CTL_ADD, inner, &event) == 0);
	assert(epoll_ctl(inner, EPOLL_CTL_ADD, outer, &event) == -1 && errno == ELOOP);
	sprintf(path, "/proc/self/fdinfo/%d", outer);
	assert(read(open(path, O_RDONLY), text, sizeof(text) - 1) > 0);
	assert(strstr(text, "tfd:") && strstr(text, " feed "));
	return 0;
}
