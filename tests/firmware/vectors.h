/* The vectors and the descriptor, as vectors.py puts them in flash. */
#ifndef VECTORS_H
#define VECTORS_H

#include <kdi.h>
#include <stdbool.h>

struct frame_vector {
    const char *name;
    const uint8_t *bytes;
    size_t size;
    kdi_header header;
    uint32_t hdr_words;
    const kdi_section_spec *sections;
    size_t section_count;
};

struct negative_vector {
    const char *name;
    const uint8_t *bytes;
    size_t size;
    kdi_status reason;
};

struct stream_vector {
    const char *name;
    const uint8_t *bytes;
    size_t size;
    const uint64_t *timestamps;
    size_t timestamp_count;
    /* The published bundle does not give lost_frames. */
    bool states_loss;
    kdi_counters counters;
};

extern const struct vectors {
    const struct frame_vector *frames;
    size_t frame_count;
    const struct negative_vector *negatives;
    size_t negative_count;
    const struct stream_vector *streams;
    size_t stream_count;
    const uint8_t *descriptor;
    size_t descriptor_size;
} vectors;

#endif
