#define _GNU_SOURCE
#include <assert.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

static unsigned int with_bit(int shift)
{
	unsigned int first = 0, second = 1;

	assert(syscall(SYS_futex, &first, FUTEX_WAKE_OP, 1, 1L, &second,
		       FUTEX_OP((FUTEX_OP_OR | FUTEX_OP_OPARG_SHIFT), shift, FUTEX_OP_CMP_EQ, 0)) == 0);
	return second;
}

int main(void)
{
	assert(with_bit(4) == 0x11);
	assert(with_bit(30) == 0x40000001);
	/* Old programs rely on a shift that wraps around. */
	assert(with_bit(40) == 0x101);
	return 0;
}
