/* Measures the instructions that a frame costs on a Cortex-M4, and the stack that a descriptor
 * does. With -icount, QEMU's clock advances evenly with each instruction, so SysTick counts them. */
#include "board.h"
#include "rig.h"
#include "vectors.h"

enum { FRAMES = 40, LONGEST_FRAME = 2360, TICK_MASK = 0xffffff };

static volatile struct {
    uint32_t control, reload, current;
} *const systick = (void *)0xe000e010;

static uint8_t capture[FRAMES * LONGEST_FRAME];
static uint32_t instructions_a_tick, frames_seen;
static bool extracting;

static void require(bool holds)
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

void on_frame(const kdi_block *block)
{
    static int16_t samples[1024];
    require(block->lost == 0 && block->breaks == 0);
    if (extracting)
        require(kdi_extract_i16(block, KDI_INTERLEAVED, samples, 1024) == KDI_OK);
    frames_seen += block->frames;
}

void on_reject(kdi_status reason, uint64_t offset)
{
    (void)reason;
    (void)offset;
    require(false);
}

static uint32_t ticks_since(uint32_t start)
{
    return (start - systick->current) & TICK_MASK;
}

/* Times a loop whose instructions are known. */
static void calibrate(void)
{
    systick->reload = TICK_MASK;
    systick->control = 5; /* Enabled, on the processor's clock. */
    uint32_t rounds = 1000000, start = systick->current;
    __asm__ volatile("1: subs %0, #1\n bne 1b" : "+r"(rounds) : : "cc");
    uint32_t ticks = ticks_since(start);
    instructions_a_tick = (2000000 + ticks / 2) / ticks;
}

/* Returns the capture's size. */
static size_t make_capture(uint8_t kind, size_t lanes)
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

static void print_cost(size_t size, size_t read_size)
{
    frames_seen = 0;
    require(rig_start() == KDI_OK);
    uint32_t start = systick->current;
    for (size_t at = 0; at < size; at += read_size)
        require(rig_receive(capture + at, size - at < read_size ? size - at : read_size) == KDI_OK);
    uint32_t ticks = ticks_since(start);
    require(frames_seen == FRAMES);
    board_print(" | ");
    board_print_number(ticks * instructions_a_tick / FRAMES);
}

static void print_row(const char *name, uint8_t kind, size_t lanes)
{
    size_t size = make_capture(kind, lanes);
    board_print("| ");
    board_print(name);
    board_print(" | ");
    board_print_number(size / FRAMES);
    extracting = false;
    print_cost(size, size);
    print_cost(size, 512);
    extracting = kind == KDI_KIND_RHD_MATRIX;
    if (extracting)
        print_cost(size, size);
    board_print(extracting ? " |\n" : " | |\n");
}

/* The parser is recursive, so it has no static bound: paint the stack and see how much is left. */
static void print_descriptor_stack(void)
{
    enum { PAINTED_WORDS = 60 * 1024 / 4, PAINT = 0x5aa5c33c };
    static kdi_descriptor descriptor;
    volatile uint32_t *top;
    __asm__ volatile("mov %0, sp" : "=r"(top));
    for (volatile uint32_t *word = top - PAINTED_WORDS; word < top; word++)
        *word = PAINT;
    kdi_status status =
        kdi_descriptor_parse(vectors.descriptor, vectors.descriptor_size, &descriptor, NULL);
    volatile uint32_t *deepest = top - PAINTED_WORDS;
    while (*deepest == PAINT)
        deepest++;
    require(status == KDI_OK);
    board_print("Parsing the descriptor used ");
    board_print_number((uint32_t)(top - deepest) * 4);
    board_print(" bytes of stack\n");
}

int main(void)
{
    print_descriptor_stack();
    calibrate();
    board_print("Instructions a frame:\n");
    board_print("| frame | bytes | in one read | in reads of 512 B | with extraction |\n");
    print_row("16 digital lines", KDI_KIND_ADIO_DIG, 16);
    print_row("32 channels", KDI_KIND_RHD_MATRIX, 1);
    print_row("128 channels", KDI_KIND_RHD_MATRIX, 4);
    print_row("1,024 channels", KDI_KIND_RHD_MATRIX, 32);
    return 0;
}
