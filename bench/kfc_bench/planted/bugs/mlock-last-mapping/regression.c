#define _GNU_SOURCE
#include <assert.h>
#include <errno.h>
#include <stddef.h>
#include <sys/mman.h>

int main(void)
{
	int flags = MAP_PRIVATE | MAP_ANONYMOUS;
	char *top = (char *)0x7fffffffe000;
	char *pair = mmap(NULL, 8192, PROT_READ | PROT_WRITE, flags, -1, 0);

	assert(pair != MAP_FAILED && mprotect(pair, 4096, PROT_READ) == 0);
	assert(mlock(pair, 8192) == 0);
	assert(munlock(pair, 8192) == 0);

	assert(mmap(top, 4096, PROT_READ, flags | MAP_FIXED_NOREPLACE, -1, 0) == top || errno == EEXIST);
	assert(munlock(top, 8192) == -1 && errno == ENOMEM);
	return 0;
}
