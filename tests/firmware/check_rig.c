/* What a rig adds: a CRC unit, frames from samples, the checks on time, and building replies. */
#include "check.h"

enum { LANES = 3, CHANNELS = LANES * KDI_CHANNELS_PER_LANE, FRAME_BYTES = 272, FRAMES = 7 };

static const uint64_t timestamps[FRAMES] = {1000, 1102, 1204, 1204, 1150, 1160, 1262};
static uint8_t capture[FRAMES * FRAME_BYTES];

uint32_t bitwise_crc(void *context, const uint8_t *bytes, size_t size)
{
    CHECK(size % 4 == 0);
    if (context)
        ++*(uint32_t *)context;
    uint32_t crc = 0xffffffff;
    for (size_t at = 0; at < size; at++) {
        crc ^= bytes[at];
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (crc & 1 ? 0xedb88320 : 0);
    }
    return ~crc;
}

static uint32_t uninverted_crc(void *context, const uint8_t *bytes, size_t size)
{
    return ~bitwise_crc(context, bytes, size);
}

static int16_t sample_of(size_t frame, size_t channel)
{
    return (int16_t)(frame * 7919 + channel * 701);
}

static void encode_capture(const kdi_crc_unit *unit)
{
    static const uint16_t lane_ids[LANES] = {0, 1, 16};
    static const kdi_aux aux[LANES] = {{1, 2, 3}, {4, 5, 6}, {7, 8, 9}};
    int16_t samples[CHANNELS];
    kdi_samples_spec spec = {lane_ids, LANES, samples, CHANNELS, aux, {100, 1}, {0}};
    for (size_t frame = 0; frame < FRAMES; frame++) {
        for (size_t channel = 0; channel < CHANNELS; channel++)
            samples[channel] = sample_of(frame, channel);
        kdi_header header = {.timestamp = timestamps[frame]};
        uint8_t *out = capture + frame * FRAME_BYTES;
        size_t size;
        kdi_frame parsed;
        kdi_aux found[LANES];
        CHECK_OK(kdi_frame_encode_samples(&header, &spec, unit, out, FRAME_BYTES, &size));
        CHECK_OK(kdi_frame_parse(out, size, &parsed, NULL));
        CHECK_OK(kdi_extract_aux(&parsed.block, found, LANES));
        CHECK(same_bytes(found, aux, sizeof aux));
    }
}

static void check_frames_and_time(void)
{
    static uint8_t carry[FRAME_BYTES];
    static int16_t samples[FRAMES * CHANNELS];
    uint32_t calls = 0;
    kdi_crc_unit unit = {bitwise_crc, &calls}, wrong = {uninverted_crc, NULL};
    encode_capture(NULL);
    encode_capture(&unit);
    CHECK(calls == 2 * FRAMES); /* Each frame, and each self-test. */

    kdi_decoder decoder;
    kdi_event event;
    kdi_period period;
    calls = 0;
    CHECK(kdi_decoder_init_with_crc(&decoder, carry, sizeof carry, &wrong) == KDI_ERR_ARGUMENT);
    CHECK_OK(kdi_decoder_init_with_crc(&decoder, carry, sizeof carry, &unit));
    CHECK(kdi_decoder_period(&decoder, &period) == KDI_END);
    CHECK_OK(kdi_decoder_feed(&decoder, capture, sizeof capture));
    size_t frames = 0;
    for (; kdi_decoder_next(&decoder, FRAMES, &event) == KDI_OK; frames += event.block.frames)
        CHECK_OK(kdi_extract_i16(&event.block, KDI_INTERLEAVED, samples + frames * CHANNELS,
                                 (FRAMES - frames) * CHANNELS));
    CHECK(frames == FRAMES && calls == 1 + FRAMES);
    for (size_t at = 0; at < FRAMES * CHANNELS; at++)
        CHECK(samples[at] == sample_of(at / CHANNELS, at % CHANNELS));

    kdi_counters counters;
    CHECK_OK(kdi_decoder_counters(&decoder, &counters));
    CHECK(counters.stuck_timestamps == 1 && counters.backward_timestamps == 1);
    CHECK(counters.early_timestamps == 1 && counters.lost_frames == 0 && counters.any_damage);
    CHECK_OK(kdi_decoder_period(&decoder, &period));
    CHECK(period.declared.tick_num == 100 && period.steps == 5 && period.ticks == 3 * 102 + 10);
}

static void check_reply(kdi_reply_builder *builder, const char *body)
{
    uint8_t framed[KDI_MAX_BUILT_REPLY_BYTES];
    size_t size, consumed;
    kdi_reply reply;
    CHECK_OK(kdi_reply_finish(builder, framed, sizeof framed, &size));
    CHECK_OK(kdi_reply_find(framed, size, "7", &reply, &consumed));
    CHECK(text_is(reply.body, body));
}

static void check_playing(void)
{
    kdi_line line;
    const uint8_t *bytes = NULL;
    size_t size = 0, count;
    CHECK_OK(kdi_line_init(&line));
    for (size_t at = 0; at < KDI_MAX_LINE_BYTES; at++)
        CHECK(kdi_line_push(&line, 'x', &bytes, &size) == KDI_END);
    CHECK(kdi_line_push(&line, '\r', &bytes, &size) == KDI_ERR_CAPACITY);
    for (const char *next = "\nkdi 7 adio.adc 2 1"; *next; next++)
        CHECK(kdi_line_push(&line, (uint8_t)*next, &bytes, &size) == KDI_END);
    CHECK_OK(kdi_line_push(&line, '\r', &bytes, &size));

    kdi_text words[8];
    uint64_t numbers[KDI_MAX_ARGUMENTS];
    CHECK_OK(kdi_request_parse(bytes, size, words, 8, &count));
    CHECK(kdi_request_check(words, count - 1, numbers, KDI_MAX_ARGUMENTS) == KDI_ERR_ARGUMENT);
    CHECK(kdi_request_check(words + 1, 2, numbers, KDI_MAX_ARGUMENTS) == KDI_ERR_NOT_FOUND);
    CHECK_OK(kdi_request_check(words, count, numbers, KDI_MAX_ARGUMENTS));
    CHECK(numbers[0] == 2 && numbers[1] == 1 && numbers[2] == 1);

    kdi_reply_builder builder;
    CHECK_OK(kdi_reply_begin(&builder, words[0], words[1]));
    CHECK_OK(kdi_reply_add_integer(&builder, "slot", UINT64_MAX));
    check_reply(&builder, "{\"id\":\"7\",\"rc\":-1,\"err\":\"internal\",\"why\":\"missing_key\"}");
    CHECK(kdi_reply_begin_refusal(&builder, words[0], "no_such_token") == KDI_ERR_NOT_FOUND);
    CHECK_OK(kdi_reply_begin_refusal(&builder, words[0], "busy"));
    CHECK_OK(kdi_reply_enter_array(&builder, "a"));
    CHECK_OK(kdi_reply_add_integer(&builder, "", UINT64_MAX));
    check_reply(&builder, "{\"id\":\"7\",\"rc\":-1,\"err\":\"busy\",\"a\":[18446744073709551615]}");
}

void check_rig(void)
{
    subject = "a rig";
    check_frames_and_time();
    check_playing();
}
