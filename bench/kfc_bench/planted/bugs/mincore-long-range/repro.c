#define _GNU_SOURCE
#include <stddef.h>
#include <sys/mman.h>

int main(void)
{
	static unsigned char vector[0x1004];
	void *area = mmap(NULL, 0x1004000, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	mincore(area, 0x1004000, vector);
	return 0;
}
