// The job of rust_api.rs, as a C program would do it. Returns the frames that it extracted.
#include <kdi.h>

// With neither codes nor volts, it extracts digital words.
size_t decode(const uint8_t *bytes, size_t size, size_t read_size, size_t max_frames, size_t stride,
              int16_t *codes, float *volts, size_t capacity) {
    static uint8_t carry[KDI_HOST_CARRY_BYTES];
    static uint16_t words[256];
    static uint64_t timestamps[256];
    kdi_decoder decoder;
    kdi_event event;
    size_t frames = 0;
    kdi_decoder_init(&decoder, carry, sizeof carry);
    for (size_t read = 1; read > 0; bytes += read, size -= read) {
        read = size < read_size ? size : read_size;
        if (read > 0)
            kdi_decoder_feed(&decoder, bytes, read);
        else
            kdi_decoder_finish(&decoder);
        while (kdi_decoder_next(&decoder, max_frames, &event) == KDI_OK) {
            if (event.type != KDI_EVENT_FRAMES)
                continue;
            const kdi_block *block = &event.block;
            kdi_status status = codes   ? kdi_extract_i16(block, stride, codes, capacity)
                                : volts ? kdi_extract_f32(block, stride, 0.195f, volts, capacity)
                                        : kdi_extract_digital(block, words, 256);
            if (status == KDI_OK && kdi_extract_timestamps(block, timestamps, 256) == KDI_OK)
                frames += block->frames;
        }
    }
    return frames;
}
