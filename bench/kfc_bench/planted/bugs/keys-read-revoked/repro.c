#define _GNU_SOURCE
#include <linux/keyctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(void)
{
	long key = syscall(SYS_add_key, "user", "token", "secret", 6L, KEY_SPEC_PROCESS_KEYRING);
	char data[16];

	syscall(SYS_keyctl, KEYCTL_REVOKE, key);
	syscall(SYS_keyctl, KEYCTL_READ, key, data, sizeof(data));
	return 0;
}
