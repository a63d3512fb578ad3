// The loops of languages.rs, in C. Each returns the frames that it got.
#include <time.h>

#include <kdi.h>

double cpu_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

size_t decode(const uint8_t *bytes, size_t size, size_t read_size, size_t max_frames, int16_t *out,
              size_t capacity) {
    static uint8_t carry[KDI_HOST_CARRY_BYTES];
    kdi_decoder decoder;
    kdi_event event;
    size_t frames = 0;
    kdi_decoder_init(&decoder, carry, sizeof carry);
    for (size_t at = 0; at < size; at += read_size) {
        kdi_decoder_feed(&decoder, bytes + at, size - at < read_size ? size - at : read_size);
        while (kdi_decoder_next(&decoder, max_frames, &event) == KDI_OK)
            if (kdi_extract_i16(&event.block, KDI_INTERLEAVED, out, capacity) == KDI_OK)
                frames += event.block.frames;
    }
    return frames;
}

size_t acquire(const char *link, int16_t *out, size_t capacity) {
    kdi_device *device;
    kdi_stream *stream;
    kdi_buffers buffers = {.codes = out, .codes_capacity = capacity};
    kdi_chunk chunk;
    size_t frames = 0;
    kdi_device_open(link, NULL, &device);
    kdi_stream_start(device, KDI_SAMPLES, NULL, &stream);
    while (kdi_stream_read(stream, &buffers, 10000, &chunk) == KDI_OK)
        frames += chunk.frames;
    kdi_stream_close(stream);
    kdi_device_close(device);
    return frames;
}
