// Asks for the priority of a process group that does not exist.
#include <sys/resource.h>

int main(void)
{
	getpriority(PRIO_PGRP, 30000);
	return 0;
}
