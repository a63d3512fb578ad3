/* The conformance firmware: every vector at every alignment, a descriptor and a command. */
#include "check.h"

const char *subject = "";

void fail(const char *condition, const char *file, uint32_t line)
{
    board_print(file);
    board_print(":");
    board_print_number(line);
    board_print(": ");
    board_print(subject);
    board_print(": false: ");
    board_print(condition);
    board_print("\n");
    board_exit(1);
}

/* Only the descriptor functions make the link need this. */
void kdi_panic(void)
{
    fail("libkdi does not panic", __FILE__, __LINE__);
}

bool same_bytes(const void *a, const void *b, size_t size)
{
    for (size_t at = 0; at < size; at++)
        if (((const uint8_t *)a)[at] != ((const uint8_t *)b)[at])
            return false;
    return true;
}

bool text_is(kdi_text text, const char *expected)
{
    return same_bytes(text.data, expected, text.size) && expected[text.size] == '\0';
}

uint8_t *misaligned(const uint8_t *bytes, size_t size, size_t shift)
{
    static _Alignas(8) uint8_t buffer[64 * 1024];
    CHECK(shift + size <= sizeof buffer);
    for (size_t at = 0; at < size; at++)
        buffer[shift + at] = bytes[at];
    return buffer + shift;
}

int main(void)
{
    CHECK(kdi_abi() == KDI_ABI);
    for (size_t shift = 0; shift < 8; shift++) {
        for (size_t index = 0; index < vectors.frame_count; index++)
            check_frame(&vectors.frames[index], shift);
        for (size_t index = 0; index < vectors.negative_count; index++)
            check_negative(&vectors.negatives[index], shift);
        for (size_t index = 0; index < vectors.stream_count; index++)
            check_stream(&vectors.streams[index], shift);
    }
    check_descriptor();
    check_command();
    check_rig();

    board_print_number(vectors.frame_count);
    board_print(" frames, ");
    board_print_number(vectors.negative_count);
    board_print(" negatives and ");
    board_print_number(vectors.stream_count);
    board_print(" streams at 8 alignments, a descriptor, a command and a rig passed\n");
    return 0;
}
