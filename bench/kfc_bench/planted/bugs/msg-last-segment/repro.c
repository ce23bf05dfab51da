#define _GNU_SOURCE
#include <stddef.h>
#include <sys/msg.h>

int main(void)
{
	static struct { long type; char text[4200]; } message = { 1 };

	for (int i = 0; i < 8; i++) {
		int id = msgget(IPC_PRIVATE, 0600);

		msgsnd(id, &message, sizeof(message.text), 0);
		msgctl(id, IPC_RMID, NULL);
	}
	return 0;
}
