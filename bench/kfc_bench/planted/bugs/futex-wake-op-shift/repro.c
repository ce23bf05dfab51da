#define _GNU_SOURCE
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(void)
{
	unsigned int first = 0, second = 0;

	syscall(SYS_futex, &first, FUTEX_WAKE_OP, 1, 1L, &second,
		FUTEX_OP((FUTEX_OP_OR | FUTEX_OP_OPARG_SHIFT), 40, FUTEX_OP_CMP_EQ, 0));
	return 0;
}
