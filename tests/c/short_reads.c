// Extracts channel-major codes from short reads, and prints the count of frames: short_reads CAPTURE
#include "check.h"

enum { STRIDE = 256, CHANNELS = 1024, READ_BYTES = 16384, PASSES = 50 };

int main(int argc, char **argv) {
    static uint8_t carry[KDI_HOST_CARRY_BYTES];
    static int16_t codes[STRIDE * CHANNELS];
    CHECK(argc == 2);
    size_t size, frames = 0;
    uint8_t *bytes = read_file(".", argv[1], &size);
    for (int pass = 0; pass < PASSES; pass++) {
        kdi_decoder decoder;
        kdi_event event;
        OK(kdi_decoder_init(&decoder, carry, sizeof carry));
        for (size_t at = 0; at < size; at += READ_BYTES) {
            OK(kdi_decoder_feed(&decoder, bytes + at, size - at < READ_BYTES ? size - at : READ_BYTES));
            while (kdi_decoder_next(&decoder, STRIDE, &event) == KDI_OK) {
                CHECK(event.block.channels == CHANNELS);
                OK(kdi_extract_i16(&event.block, STRIDE, codes, COUNT(codes)));
                frames += event.block.frames;
            }
        }
    }
    printf("%zu\n", frames);
    free(bytes);
}
