#define _GNU_SOURCE
#include <assert.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define PAGES 4104
#define SIZE (PAGES * 4096L)

int main(void)
{
	static unsigned char vector[PAGES];
	int fd = open("/var/tmp/not-ours", O_RDONLY | O_CREAT, 0644);
	char *anonymous = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char *file = mmap(NULL, SIZE, PROT_READ, MAP_SHARED, fd, 0);

	assert(anonymous != MAP_FAILED && file != MAP_FAILED);
	anonymous[SIZE - 1] = 1;
	memset(vector, 0xff, PAGES);
	assert(mincore(anonymous, SIZE, vector) == 0);
	for (int i = 0; i < PAGES; i++)
		assert(vector[i] == (i == PAGES - 1));

	/* All of a file that the caller may not write counts as resident. */
	assert(setuid(65534) == 0);
	assert(mincore(file, SIZE, vector) == 0);
	for (int i = 0; i < PAGES; i++)
		assert(vector[i] == 1);
	return 0;
}
