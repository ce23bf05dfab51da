#define _GNU_SOURCE
#include <assert.h>
#include <string.h>
#include <sys/sem.h>

static void values_come_back(int count)
{
	unsigned short set[count], got[count];
	int id = semget(IPC_PRIVATE, count, 0600);

	for (int i = 0; i < count; i++) {
		set[i] = i + 1;
		got[i] = 0;
	}
	assert(semctl(id, 0, SETALL, set) == 0);
	assert(semctl(id, 0, GETALL, got) == 0);
	assert(memcmp(set, got, sizeof(set)) == 0);
	assert(semctl(id, 0, IPC_RMID) == 0);
}

int main(void)
{
	values_come_back(3);
	values_come_back(256);
	values_come_back(257);
	values_come_back(600);
	return 0;
}
