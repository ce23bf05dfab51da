#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <unistd.h>

int main(void)
{
	struct epoll_event event = { .events = EPOLLIN };
	int outer = epoll_create1(0), inner = epoll_create1(0);
	char text[512];

	epoll_ctl(outer, EPOLL_CTL_ADD, inner, &event);
	sprintf(text, "/proc/self/fdinfo/%d", outer);
	read(open(text, O_RDONLY), text, sizeof(text));
	return 0;
}
