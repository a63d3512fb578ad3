/* Start-up and semihosting for a Cortex-M, and for RISC-V under QEMU's user mode. */
#include "board.h"

enum { SYS_WRITE0 = 0x04, SYS_EXIT_EXTENDED = 0x20, APPLICATION_EXIT = 0x20026 };

#ifdef __riscv

static void semihost(uint32_t operation, const void *argument)
{
    register uint32_t a0 __asm__("a0") = operation;
    register const void *a1 __asm__("a1") = argument;
    /* The three instructions must be uncompressed, and on one page. */
    __asm__ volatile(".balign 16\n .option push\n .option norvc\n"
                     "slli zero, zero, 0x1f\n ebreak\n srai zero, zero, 7\n .option pop"
                     : "+r"(a0)
                     : "r"(a1)
                     : "memory");
}

void reset(void)
{
    board_exit((uint32_t)main());
}

#else

extern uint32_t data_start[], data_end[], data_image[], bss_end[], stack_top[];

static void semihost(uint32_t operation, const void *argument)
{
    register uint32_t r0 __asm__("r0") = operation;
    register const void *r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
}

void reset(void)
{
    const uint32_t *image = data_image;
    for (volatile uint32_t *word = data_start; word < bss_end; word++)
        *word = word < data_end ? *image++ : 0;
#ifdef __ARM_FP
    volatile uint32_t *coprocessor_access = (uint32_t *)0xe000ed88;
    *coprocessor_access |= 0xf << 20;
    __asm__ volatile("dsb\n isb" ::: "memory");
#endif
    board_exit((uint32_t)main());
}

/* An unaligned access on a Cortex-M0 ends here. */
static void fault(void)
{
    board_print("hard fault\n");
    board_exit(2);
}

__attribute__((section(".vectors"), used)) static const struct {
    uint32_t *stack;
    void (*reset)(void), (*nmi)(void), (*hard_fault)(void);
} exceptions = {stack_top, reset, fault, fault};

#endif

void board_print(const char *text)
{
    semihost(SYS_WRITE0, text);
}

void board_print_number(uint32_t number)
{
    if (number >= 10)
        board_print_number(number / 10);
    const char digit[] = {(char)('0' + number % 10), '\0'};
    board_print(digit);
}

void board_exit(uint32_t code)
{
    const uint32_t status[] = {APPLICATION_EXIT, code};
    for (;;)
        semihost(SYS_EXIT_EXTENDED, status);
}
