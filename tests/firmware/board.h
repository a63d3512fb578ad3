/* What the test firmware has in place of a C library. It talks to QEMU by semihosting. */
#ifndef BOARD_H
#define BOARD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Runs after reset. Its result is QEMU's exit code. */
int main(void);

void board_print(const char *text);
void board_print_number(uint32_t number);
_Noreturn void board_exit(uint32_t code);

#endif
