/* The costliest call on the worst inputs that we know, with and without a bound on its work. */
#include "measure.h"

enum { INPUT_BYTES = 5 * LONGEST_FRAME, MOST_SECTIONS = (LONGEST_FRAME - 40) / 16 };

static kdi_decoder decoder;
static uint32_t worst;

/* Makes calls until the decoder has no more to give. */
static void drain(size_t allowance)
{
    for (kdi_status status = KDI_TIMEOUT; status != KDI_END;) {
        kdi_event event;
        uint32_t start = now();
        require(kdi_decoder_allow(&decoder, allowance) == KDI_OK);
        while ((status = kdi_decoder_next(&decoder, 1, &event)) == KDI_OK) {
        }
        uint32_t instructions = instructions_since(start);
        worst = instructions > worst ? instructions : worst;
        require(status == KDI_END || status == KDI_TIMEOUT);
    }
}

static uint32_t worst_call(size_t size, size_t allowance, uint64_t intact_frames)
{
    static uint8_t carry[LONGEST_FRAME];
    kdi_counters counters;
    worst = 0;
    require(kdi_decoder_init(&decoder, carry, sizeof carry) == KDI_OK);
    for (size_t at = 0; at < size; at += READ_BYTES) {
        size_t read = size - at < READ_BYTES ? size - at : READ_BYTES;
        require(kdi_decoder_feed(&decoder, capture + at, read) == KDI_OK);
        drain(allowance);
    }
    require(kdi_decoder_finish(&decoder) == KDI_OK);
    drain(allowance);
    require(kdi_decoder_counters(&decoder, &counters) == KDI_OK);
    require(counters.frames == intact_frames);
    return worst;
}

static void print_row(const char *name, size_t size, uint64_t intact_frames)
{
    board_print(name);
    print_cell(worst_call(size, SIZE_MAX, intact_frames), 0);
    print_cell(worst_call(size, READ_BYTES, intact_frames), BOUNDED_CALL);
    board_print("\n");
}

/* Repeats the capture's first bytes. */
static void repeat(size_t period, size_t size)
{
    for (size_t at = period; at < size; at++)
        capture[at] = capture[at - period];
}

/* Fills the capture with copies of a frame of empty sections, and returns how many. */
static size_t repeat_empty_frame(size_t section_count, size_t *size)
{
    static kdi_section_spec sections[MOST_SECTIONS];
    for (size_t index = 0; index < section_count; index++)
        sections[index] = (kdi_section_spec){.element_bits = 16, .cadence = {3375, 1}};
    require(kdi_frame_encode(&(kdi_header){0}, sections, section_count, capture, LONGEST_FRAME,
                             size) == KDI_OK);
    repeat(*size, INPUT_BYTES);
    return INPUT_BYTES / *size;
}

/* The first bytes of a long frame over and over, with an intact frame in the middle. */
static void print_repeated_start(const char *name, size_t period)
{
    make_capture(KDI_KIND_RHD_MATRIX, 32);
    repeat(period, 2 * LONGEST_FRAME);
    for (size_t at = 0; at < 2 * LONGEST_FRAME; at++)
        capture[3 * LONGEST_FRAME + at] = capture[at];
    print_row(name, INPUT_BYTES, 1);
}

void measure_worst_calls(void)
{
    size_t size, frames;
    board_print("| instructions in the worst call | no bound | 512 bytes allowed |\n");
    print_row("| clean, 1,024 channels |", make_capture(KDI_KIND_RHD_MATRIX, 32), FRAMES);
    print_repeated_start("| a repeated header of 20 B |", 20);
    print_repeated_start("| a repeated magic |", 4);

    frames = repeat_empty_frame(0, &size);
    print_row("| frames of 40 B |", INPUT_BYTES, frames);
    capture[4] = 9;
    capture[8] = 1;
    repeat(size, INPUT_BYTES);
    print_row("| the same, of another format and CRC |", INPUT_BYTES, 0);

    frames = repeat_empty_frame(MOST_SECTIONS, &size);
    print_row("| frames of 145 sections |", INPUT_BYTES, frames);

    /* Each false length makes the decoder move the frame that follows it within the carry. */
    for (size_t at = INPUT_BYTES; at-- > 0;)
        capture[at + 20 * (1 + at / size)] = capture[at];
    for (size_t frame = 0; frame < frames; frame++)
        for (size_t at = 0; at < 20; at++)
            capture[frame * (size + 20) + at] = capture[20 + at];
    print_row("| the same, each after a false header |", frames * (size + 20), frames);
}
