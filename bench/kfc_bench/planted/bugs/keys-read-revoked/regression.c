#define _GNU_SOURCE
#include <assert.h>
#include <errno.h>
#include <linux/keyctl.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(void)
{
	long key = syscall(SYS_add_key, "user", "token", "secret", 6L, KEY_SPEC_PROCESS_KEYRING);
	char data[16];

	assert(syscall(SYS_keyctl, KEYCTL_READ, key, data, sizeof(data)) == 6 && memcmp(data, "secret", 6) == 0);
	assert(syscall(SYS_keyctl, KEYCTL_REVOKE, key) == 0);
	assert(syscall(SYS_keyctl, KEYCTL_READ, key, data, sizeof(data)) == -1 && errno == EKEYREVOKED);
	return 0;
}
