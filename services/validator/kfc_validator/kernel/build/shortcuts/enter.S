/*
 * Takes the place of x86's decompressor, for a kernel that is already where it runs.
 *
 * The setup code jumps here in 32-bit mode, with the boot parameters in %esi. The kernel expects 64-bit mode, with
 * itself and those parameters mapped at their physical addresses.
 */
#define AT(label) (label - start + 0x100000)
#define PRESENT_WRITABLE 0x3
#define LARGE_PAGE 0x80
#define CR0_PAGING 0x80050033
#define CR4_PAE 0x20
#define MSR_EFER 0xc0000080
#define EFER_LONG_MODE 0x100

	.code32
start:	cld
	lgdt AT(gdt_pointer)
	mov $CR4_PAE, %eax
	mov %eax, %cr4
	mov $AT(level4), %eax
	mov %eax, %cr3
	mov $MSR_EFER, %ecx
	rdmsr
	or $EFER_LONG_MODE, %eax
	wrmsr
	mov $CR0_PAGING, %eax
	mov %eax, %cr0
	ljmp $0x10, $AT(long_mode)

	.code64
long_mode:
	mov %esi, %esi
	jmp *entry(%rip)

	.balign 8
gdt:	.quad 0, 0, 0x00af9b000000ffff, 0x00cf93000000ffff
gdt_pointer:
	.word gdt_pointer - gdt - 1
	.long AT(gdt)

	.balign 4096, 0
level4:	.quad AT(level3) + PRESENT_WRITABLE
	.balign 4096, 0
level3:	.quad AT(level2) + PRESENT_WRITABLE
	.balign 4096, 0
level2:	page = 0
	.rept 512
	.quad page + LARGE_PAGE + PRESENT_WRITABLE
	page = page + 0x200000
	.endr

/* The kernel's entry point is appended. */
entry:
