#define _GNU_SOURCE
#include <assert.h>
#include <stddef.h>
#include <string.h>
#include <sys/msg.h>

int main(void)
{
	static struct { long type; char text[8192]; } sent = { 1 }, received;
	int id = msgget(IPC_PRIVATE, 0600);

	for (size_t i = 0; i < sizeof(sent.text); i++)
		sent.text[i] = i % 251;
	for (int size = 1024; size <= 8192; size *= 2) {
		assert(msgsnd(id, &sent, size, IPC_NOWAIT) == 0);
		assert(msgrcv(id, &received, size, 0, IPC_NOWAIT) == size);
		assert(memcmp(sent.text, received.text, size) == 0);
	}
	assert(msgctl(id, IPC_RMID, NULL) == 0);
	return 0;
}
