#define _GNU_SOURCE
#include <sys/mman.h>

int main(void)
{
	char *top = (char *)0x7fffffffe000;

	mmap(top, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
	mlock(top, 8192);
	return 0;
}
