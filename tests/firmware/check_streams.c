/* The stream vectors and the negatives, through the decoder in reads of several sizes. */
#include "check.h"

static const size_t read_sizes[] = {1, 7, 64, 501, SIZE_MAX};
#define READ_SIZES (sizeof read_sizes / sizeof *read_sizes)

struct outcome {
    uint64_t timestamps[16];
    size_t frames;
    kdi_status first_reject;
    kdi_counters counters;
};

static void take_events(kdi_decoder *decoder, struct outcome *outcome)
{
    kdi_event event;
    kdi_status status;
    while ((status = kdi_decoder_next(decoder, SIZE_MAX, &event)) >= KDI_OK && status != KDI_END) {
        if (status == KDI_TIMEOUT) {
            CHECK_OK(kdi_decoder_allow(decoder, 1));
            continue;
        }
        if (event.type == KDI_EVENT_REJECT && outcome->first_reject == KDI_OK)
            outcome->first_reject = event.reason;
        if (event.type == KDI_EVENT_FRAMES) {
            CHECK_OK(kdi_extract_timestamps(&event.block, outcome->timestamps + outcome->frames,
                                            16 - outcome->frames));
            outcome->frames += event.block.frames;
        }
    }
    CHECK(status == KDI_END);
}

static struct outcome decode(const uint8_t *bytes, size_t size, size_t read_size, size_t shift)
{
    /* Little more than the longest false length in the vectors, so that the carry must shift. */
    static _Alignas(8) uint8_t carry[8 + 704];
    struct outcome outcome = {.first_reject = KDI_OK};
    kdi_decoder decoder;
    /* Some alignments also take a CRC unit, or pause after every step. */
    kdi_crc_unit unit = {.checksum = bitwise_crc};
    CHECK_OK(shift % 4 == 1
                 ? kdi_decoder_init_with_crc(&decoder, carry + shift, sizeof carry - 8, &unit)
                 : kdi_decoder_init(&decoder, carry + shift, sizeof carry - 8));
    CHECK_OK(kdi_decoder_allow(&decoder, shift % 3 == 2 ? 1 : SIZE_MAX));
    while (size > 0) {
        size_t read = size < read_size ? size : read_size;
        CHECK_OK(kdi_decoder_feed(&decoder, misaligned(bytes, read, shift), read));
        take_events(&decoder, &outcome);
        bytes += read;
        size -= read;
    }
    CHECK_OK(kdi_decoder_finish(&decoder));
    take_events(&decoder, &outcome);
    CHECK_OK(kdi_decoder_counters(&decoder, &outcome.counters));
    return outcome;
}

void check_negative(const struct negative_vector *vector, size_t shift)
{
    subject = vector->name;
    for (size_t index = 0; index < READ_SIZES; index++)
        CHECK(decode(vector->bytes, vector->size, read_sizes[index], shift).first_reject ==
              vector->reason);
}

void check_stream(const struct stream_vector *vector, size_t shift)
{
    subject = vector->name;
    const kdi_counters *expected = &vector->counters;
    for (size_t index = 0; index < READ_SIZES; index++) {
        struct outcome got = decode(vector->bytes, vector->size, read_sizes[index], shift);
        CHECK(got.frames == vector->timestamp_count && got.counters.frames == expected->frames);
        CHECK(same_bytes(got.timestamps, vector->timestamps, got.frames * sizeof(uint64_t)));
        CHECK(!vector->states_loss || got.counters.lost_frames == expected->lost_frames);
        CHECK(same_bytes(got.counters.rejected, expected->rejected, sizeof expected->rejected));
        CHECK(got.counters.resync_bytes == expected->resync_bytes);
        CHECK(got.counters.unknown_kind == expected->unknown_kind);
        CHECK(got.counters.format_skipped == expected->format_skipped);
        CHECK(got.counters.tail_bytes == expected->tail_bytes);
    }
}
