/* Linked into every guest program with --wrap=main, to tell the runner that main was reached. */
#include <sys/syscall.h>

#define STARTED_FD 3

int __real_main(int argc, char **argv, char **envp);

/* The program may define functions named write or close. */
static void raw_syscall(long number, long a, long b, long c)
{
#ifdef __i386__
	__asm__ volatile("int $0x80" : "+a"(number) : "b"(a), "c"(b), "d"(c) : "memory");
#elif defined(__aarch64__)
	register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c;

	__asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2) : "memory");
#else
	__asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c) : "rcx", "r11", "memory");
#endif
}

static const char mark = 'S';

/* An idle run has all of a run but the program's own code, so it ends before the program's constructors. */
__attribute__((constructor(101))) static void end_if_idle(int argc, char **argv)
{
	if (argc == 2 && !__builtin_strcmp(argv[1], "--kfc-idle")) {
		raw_syscall(SYS_write, STARTED_FD, (long)&mark, 1);
		raw_syscall(SYS_exit_group, 0, 0, 0);
	}
}

int __wrap_main(int argc, char **argv, char **envp)
{
	/* A program that executes itself again has other uses for the descriptor. */
	for (char **variable = envp; *variable; variable++) {
		if (!__builtin_strcmp(*variable, "KFC_START=1")) {
			(*variable)[sizeof("KFC_START=") - 1] = '0';
			raw_syscall(SYS_write, STARTED_FD, (long)&mark, 1);
			raw_syscall(SYS_close, STARTED_FD, 0, 0);
		}
	}
	return __real_main(argc, argv, envp);
}
