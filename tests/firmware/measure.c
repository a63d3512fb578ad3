/* Measures libkdi on a Cortex-M4, and fails if a figure is over its budget. With -icount, QEMU's
 * clock advances evenly with each instruction, so SysTick counts them. */
#include "measure.h"

enum { TICK_MASK = 0xffffff };

static volatile struct {
    uint32_t control, reload, current;
} *const systick = (void *)0xe000e010;

uint8_t capture[FRAMES * LONGEST_FRAME];
static uint32_t instructions_a_tick = 1;
static bool is_over_budget;

void require(bool holds)
{
    if (!holds) {
        board_print("what was measured did not succeed\n");
        board_exit(1);
    }
}

void kdi_panic(void)
{
    require(false);
}

uint32_t now(void)
{
    return systick->current;
}

uint32_t instructions_since(uint32_t start)
{
    return ((start - now()) & TICK_MASK) * instructions_a_tick;
}

/* Times a loop whose instructions are known. */
static void calibrate(void)
{
    systick->reload = TICK_MASK;
    systick->control = 5; /* Enabled, on the processor's clock. */
    uint32_t rounds = 1000000, start = now();
    __asm__ volatile("1: subs %0, #1\n bne 1b" : "+r"(rounds) : : "cc");
    uint32_t ticks = instructions_since(start);
    instructions_a_tick = (2000000 + ticks / 2) / ticks;
}

size_t make_capture(uint8_t kind, size_t lanes)
{
    static uint16_t lane_ids[32], values[32 * 35];
    for (uint16_t index = 0; index < 32; index++)
        lane_ids[index] = index;
    for (uint32_t index = 0; index < 32 * 35; index++)
        values[index] = (uint16_t)(index * 40503u);
    uint16_t rows = kind == KDI_KIND_RHD_MATRIX ? 35 : 1;
    kdi_section_spec section = {
        .kind = kind,
        .lane_ids = lane_ids,
        .lanes = lanes,
        .rows = rows,
        .element_bits = kind == KDI_KIND_RHD_MATRIX ? 16 : 1,
        .values = values,
        .value_count = lanes * rows,
        .cadence = {3375, 1},
    };
    size_t used = 0, size;
    for (uint32_t frame = 0; frame < FRAMES; frame++, used += size) {
        kdi_header header = {.timestamp = frame * 3375u, .contract_rev = 7};
        require(kdi_frame_encode(&header, &section, 1, capture + used, sizeof capture - used,
                                 &size) == KDI_OK);
    }
    return used;
}

void print_cell(uint32_t figure, uint32_t budget)
{
    board_print(" ");
    board_print_number(figure);
    if (budget > 0 && figure > budget) {
        is_over_budget = true;
        board_print(" IS OVER ");
        board_print_number(budget);
    }
    board_print(" |");
}

int main(void)
{
    calibrate();
    measure_frames();
    measure_worst_calls();
    measure_stack();
    return is_over_budget;
}
