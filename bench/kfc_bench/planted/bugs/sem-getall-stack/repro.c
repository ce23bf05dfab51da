#define _GNU_SOURCE
#include <sys/sem.h>

int main(void)
{
	static unsigned short values[300];
	int id = semget(IPC_PRIVATE, 300, 0600);

	semctl(id, 0, GETALL, values);
	semctl(id, 0, IPC_RMID);
	return 0;
}
