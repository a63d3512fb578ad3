/* The instructions that a clean frame costs, through the manual's loop. */
#include "measure.h"
#include "rig.h"

static uint32_t frames_seen;
static bool extracting;

void on_frames(const kdi_block *block)
{
    static int16_t samples[MAX_FRAMES * 1024];
    require(block->lost == 0 && block->breaks == 0);
    if (extracting)
        require(kdi_extract_i16(block, KDI_INTERLEAVED, samples, MAX_FRAMES * 1024) == KDI_OK);
    frames_seen += block->frames;
}

void on_reject(kdi_status reason, uint64_t offset)
{
    (void)reason;
    (void)offset;
    require(false);
}

/* Stands in for a unit that takes no time: it knows the self-test, and calls every frame good. */
static uint32_t free_checksum(void *context, const uint8_t *bytes, size_t size)
{
    (void)context;
    (void)bytes;
    return size == 8 ? 0x9ae0daaf : 0x2144df1c;
}

static uint32_t cost(kdi_status started, size_t size, size_t read_size)
{
    require(started == KDI_OK);
    frames_seen = 0;
    uint32_t start = now();
    for (size_t at = 0; at < size; at += read_size)
        require(rig_receive(capture + at, size - at < read_size ? size - at : read_size) == KDI_OK);
    uint32_t instructions = instructions_since(start);
    require(frames_seen == FRAMES);
    return instructions / FRAMES;
}

struct budget {
    uint32_t one_read, short_reads, with_extraction;
};

static void print_row(const char *name, uint8_t kind, size_t lanes, struct budget budget)
{
    size_t size = make_capture(kind, lanes);
    board_print(name);
    print_cell(size / FRAMES, 0);
    print_cell(cost(rig_start(), size, size), budget.one_read);
    print_cell(cost(rig_start(), size, READ_BYTES), budget.short_reads);
    extracting = kind == KDI_KIND_RHD_MATRIX;
    if (extracting)
        print_cell(cost(rig_start(), size, size), budget.with_extraction);
    else
        board_print(" |");
    extracting = false;
    print_cell(cost(rig_start_with_crc(free_checksum), size, size), 0);
    board_print("\n");
}

void measure_frames(void)
{
    board_print("| instructions a frame | bytes | in one read | in reads of 512 B | with extraction "
                "| without the CRC |\n");
    print_row("| 16 digital lines |", KDI_KIND_ADIO_DIG, 16, (struct budget){SHORT_FRAME, 0, 0});
    print_row("| 32 channels |", KDI_KIND_RHD_MATRIX, 1, (struct budget){0});
    print_row("| 128 channels |", KDI_KIND_RHD_MATRIX, 4, (struct budget){0});
    print_row("| 1,024 channels |", KDI_KIND_RHD_MATRIX, 32,
              (struct budget){LONG_FRAME, SHORT_READS, WITH_EXTRACTION});
}
