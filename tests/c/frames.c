// Frames, streams and samples through C: frames VECTORS_FOLDER
#include "check.h"

enum { LANES = 3, ROWS = 35, CHANNELS = LANES * 32, FRAMES = 5, PERIOD = 3375 };

static const uint16_t lane_ids[LANES] = {0x01, 0x12, 0x73};
static uint8_t carry[1024];

static int16_t sample(size_t frame, size_t channel) { return (int16_t)(frame * 1000 - channel); }

static kdi_section_spec matrix_spec(const uint16_t *codes) {
    return (kdi_section_spec){.kind = KDI_KIND_RHD_MATRIX, .element_bits = 16, .rows = ROWS,
                              .lane_ids = lane_ids, .lanes = LANES, .cadence = {PERIOD, 1},
                              .values = codes, .value_count = ROWS * LANES};
}

static size_t encode_samples(size_t frame, uint16_t flags, uint8_t *out, size_t capacity) {
    uint16_t codes[ROWS][LANES];
    for (size_t lane = 0; lane < LANES; lane++) {
        for (size_t row = 0; row < ROWS; row++)
            codes[row][lane] = (uint16_t)(100 * row + lane);
        for (size_t channel = 0; channel < 32; channel++)
            codes[1 + channel][lane] = (uint16_t)(sample(frame, lane * 32 + channel) + 32768);
    }
    kdi_section_spec section = matrix_spec(codes[0]);
    kdi_header header = {.timestamp = frame * PERIOD, .flags = flags, .contract_rev = 7};
    size_t size;
    OK(kdi_frame_encode(&header, &section, 1, out, capacity, &size));
    return size;
}

static size_t encode_run(uint8_t *out, size_t capacity) {
    size_t size = 0;
    for (size_t frame = 0; frame < FRAMES; frame++)
        size += encode_samples(frame, 0, out + size, capacity - size);
    return size;
}

static void samples_come_out_in_either_order(void) {
    uint8_t bytes[2048];
    size_t size = encode_run(bytes + 1, sizeof bytes - 1);
    kdi_decoder decoder;
    kdi_event event;
    OK(kdi_decoder_init(&decoder, carry, sizeof carry));
    OK(kdi_decoder_feed(&decoder, bytes + 1, size));
    OK(kdi_decoder_next(&decoder, SIZE_MAX, &event));
    const kdi_block block = event.block;
    CHECK(event.type == KDI_EVENT_FRAMES && event.size == size && block.bytes == bytes + 1);
    CHECK(block.frames == FRAMES && block.channels == CHANNELS && !block.lost && !block.breaks);

    int16_t codes[FRAMES][CHANNELS];
    float scaled[CHANNELS][FRAMES + 2];
    kdi_aux aux[FRAMES][LANES];
    uint64_t times[FRAMES];
    OK(kdi_extract_i16(&block, KDI_INTERLEAVED, codes[0], FRAMES * CHANNELS));
    OK(kdi_extract_f32(&block, FRAMES + 2, 0.5f, scaled[0], CHANNELS * (FRAMES + 2)));
    OK(kdi_extract_aux(&block, aux[0], FRAMES * LANES));
    OK(kdi_extract_timestamps(&block, times, FRAMES));
    for (size_t index = 0; index < FRAMES; index++) {
        kdi_frame frame;
        OK(kdi_block_frame(&block, index, &frame));
        CHECK(frame.header.timestamp == index * PERIOD && times[index] == index * PERIOD);
        CHECK(frame.block.frames == 1 && frame.block.bytes == block.bytes + index * size / FRAMES);
        kdi_aux last = aux[index][2];
        CHECK(last.previous_adc == 2 && last.temperature == 3302 && last.supply == 3402);
        for (size_t channel = 0; channel < CHANNELS; channel++) {
            CHECK(codes[index][channel] == sample(index, channel));
            CHECK(scaled[channel][index] == 0.5f * sample(index, channel));
        }
    }

    kdi_frame frame;
    uint16_t words[FRAMES];
    FAILS(kdi_block_frame(&block, FRAMES, &frame), KDI_ERR_NOT_FOUND);
    FAILS_SAYING(kdi_extract_i16(&block, KDI_INTERLEAVED, codes[0], FRAMES * CHANNELS - 1),
                 KDI_ERR_CAPACITY, "480");
    FAILS(kdi_extract_i16(&block, FRAMES - 1, codes[0], FRAMES * CHANNELS), KDI_ERR_CAPACITY);
    FAILS(kdi_extract_f32(&block, SIZE_MAX, 1, scaled[0], CHANNELS * FRAMES), KDI_ERR_CAPACITY);
    FAILS(kdi_extract_aux(&block, aux[0], FRAMES * LANES - 1), KDI_ERR_CAPACITY);
    FAILS(kdi_extract_timestamps(&block, times, FRAMES - 1), KDI_ERR_CAPACITY);
    FAILS(kdi_extract_timestamps(&block, times, SIZE_MAX), KDI_ERR_ARGUMENT);
    FAILS(kdi_extract_digital(&block, words, FRAMES), KDI_ERR_MISSING_KIND);
}

static void damage_is_located(void) {
    uint8_t bytes[2048] = "noise";
    size_t frame_size = encode_samples(0, KDI_FLAG_FIRST_OF_RUN, bytes + 5, 512), size = 5;
    size += frame_size;
    encode_samples(1, 0, bytes + size, 512);
    bytes[size + 100] ^= 1;
    size += frame_size;
    encode_samples(2, 0, bytes + size, 512);
    bytes[size + 4] = 3;
    OK(kdi_frame_seal(bytes + size, frame_size));
    size += frame_size;
    size += encode_samples(3, KDI_FLAG_WORDS_DROPPED, bytes + size, 512);

    kdi_decoder decoder;
    kdi_event events[7];
    OK(kdi_decoder_init(&decoder, carry, sizeof carry));
    OK(kdi_decoder_feed(&decoder, bytes, size));
    OK(kdi_decoder_finish(&decoder));
    for (size_t index = 0; index < COUNT(events); index++)
        FAILS(kdi_decoder_next(&decoder, 8, &events[index]), index < 6 ? KDI_OK : KDI_END);
    CHECK(events[0].type == KDI_EVENT_SKIPPED && events[0].offset == 0 && events[0].size == 5);
    CHECK(events[1].offset == 5 && events[1].block.breaks == KDI_BREAK_NEW_RUN);
    CHECK(events[2].type == KDI_EVENT_REJECT && events[2].reason == KDI_REJECT_CRC_ERR);
    CHECK(events[2].offset == 5 + frame_size && events[2].fault_offset == 1 + 2 * frame_size);
    CHECK(events[3].type == KDI_EVENT_SKIPPED && events[3].size == frame_size);
    CHECK(events[4].type == KDI_EVENT_UNKNOWN_FORMAT && events[4].format == 3);
    for (size_t index = 2; index <= 4; index++) {
        int16_t untouched = 7;
        OK(kdi_extract_i16(&events[index].block, KDI_INTERLEAVED, &untouched, 1));
        CHECK(events[index].block.frames == 0 && untouched == 7);
    }
    CHECK(events[5].block.lost == 2 && events[5].block.breaks == KDI_BREAK_WORDS_DROPPED);

    kdi_counters counters;
    OK(kdi_decoder_counters(&decoder, &counters));
    CHECK(counters.frames == 2 && counters.words_dropped == 1 && counters.any_damage);

    kdi_frame frame;
    size_t offset;
    FAILS(kdi_frame_parse(bytes, size, &frame, NULL), KDI_ERR_NO_ANCHOR);
    FAILS(kdi_frame_parse(bytes + 5, 30, &frame, &offset), KDI_ERR_INCOMPLETE);
    CHECK(offset == frame_size);
    FAILS(kdi_frame_parse(bytes + 5 + frame_size, frame_size, &frame, &offset), KDI_REJECT_CRC_ERR);
    CHECK(offset == frame_size - 4);
    FAILS(kdi_frame_parse(bytes + 5 + 2 * frame_size, 512, &frame, NULL), KDI_ERR_UNKNOWN_FORMAT);
}

static void each_break_has_its_bit(const char *vectors) {
    const char *files[] = {"stream_breaks.bin", "stream_wrap.bin"};
    uint32_t wanted[] = {KDI_BREAK_NEW_RUN | KDI_BREAK_CADENCE_CHANGED | KDI_BREAK_BACKWARDS,
                         KDI_BREAK_WRAPPED};
    for (size_t index = 0; index < COUNT(files); index++) {
        size_t size;
        uint8_t *bytes = read_file(vectors, files[index], &size);
        kdi_decoder decoder;
        kdi_event event;
        uint32_t breaks = 0;
        OK(kdi_decoder_init(&decoder, carry, sizeof carry));
        OK(kdi_decoder_feed(&decoder, bytes, size));
        while (kdi_decoder_next(&decoder, 8, &event) == KDI_OK)
            breaks |= event.offset > 0 ? event.block.breaks : 0;
        CHECK(breaks == wanted[index]);
        free(bytes);
    }
}

static void calls_out_of_order_lose_nothing(void) {
    uint8_t bytes[2048];
    size_t size = encode_run(bytes, sizeof bytes), frames = 0;
    kdi_decoder decoder = {0};
    kdi_event event = {0};
    kdi_frame frame = {0};
    kdi_section section = {0};
    kdi_counters counters;
    uint64_t value;
    FAILS(kdi_decoder_feed(&decoder, bytes, size), KDI_ERR_ORDER);
    FAILS(kdi_decoder_next(&decoder, 1, &event), KDI_ERR_ORDER);
    FAILS(kdi_decoder_finish(&decoder), KDI_ERR_ORDER);
    FAILS(kdi_decoder_counters(&decoder, &counters), KDI_ERR_ORDER);
    FAILS(kdi_extract_timestamps(&event.block, &value, 1), KDI_ERR_ORDER);
    FAILS(kdi_frame_section(&frame, 0, &section), KDI_ERR_ORDER);
    FAILS(kdi_section_value(&section, 0, 0, &value), KDI_ERR_ORDER);
    FAILS(kdi_decoder_init(&decoder, carry, 39), KDI_ERR_CAPACITY);

    OK(kdi_decoder_init(&decoder, carry, sizeof carry));
    FAILS(kdi_decoder_next(&decoder, 1, &event), KDI_END);
    OK(kdi_decoder_feed(&decoder, bytes, size));
    FAILS(kdi_decoder_next(&decoder, 0, &event), KDI_ERR_ARGUMENT);
    FAILS_SAYING(kdi_decoder_feed(&decoder, bytes, size), KDI_ERR_ORDER, "KDI_END");
    OK(kdi_decoder_finish(&decoder));
    for (; frames < FRAMES; frames++)
        OK(kdi_decoder_next(&decoder, 1, &event));
    FAILS(kdi_decoder_feed(&decoder, bytes, size), KDI_ERR_ORDER);
    FAILS(kdi_decoder_next(&decoder, 1, &event), KDI_END);
    OK(kdi_decoder_feed(&decoder, bytes, size));
    OK(kdi_decoder_next(&decoder, 1, &event));
    CHECK(event.offset == size && event.block.breaks == KDI_BREAK_BACKWARDS);
}

static void sections_are_viewed_and_encoded(void) {
    const uint16_t lines[] = {0x1000, 0x1071}, codes[ROWS * LANES] = {0};
    const uint8_t levels[] = {0, 1};
    const uint64_t wide[] = {UINT64_MAX, 1};
    kdi_section_spec specs[3] = {
        {lines, 2, levels, 2, {10000, 3}, 1, KDI_KIND_ADIO_DIG, 1, {0}},
        {lines, 2, wide, 2, {1, 1}, 1, KDI_KIND_RHD_MATRIX, 64, {0}},
        matrix_spec(codes),
    };
    kdi_header header = {0};
    uint8_t bytes[512];
    size_t size, needed;
    kdi_frame frame;
    kdi_section section;
    kdi_lane lane;
    uint64_t value;
    uint16_t word;
    int16_t out[CHANNELS];

    FAILS(kdi_frame_encode(&header, specs, 2, NULL, 0, &needed), KDI_ERR_CAPACITY);
    OK(kdi_frame_encode(&header, specs, 2, bytes, needed, &size));
    OK(kdi_frame_parse(bytes, size, &frame, NULL));
    CHECK(size == needed && frame.header.desc_words == 8 && frame.block.channels == 0);
    OK(kdi_extract_digital(&frame.block, &word, 1));
    CHECK(word == 2);
    FAILS(kdi_extract_i16(&frame.block, KDI_INTERLEAVED, out, CHANNELS), KDI_ERR_BODY_SHAPE);
    OK(kdi_frame_find(&frame, KDI_KIND_RHD_MATRIX, &section));
    OK(kdi_section_value(&section, 0, 0, &value));
    OK(kdi_section_lane(&section, 1, &lane));
    CHECK(value == UINT64_MAX);
    CHECK(lane.source == KDI_LANE_ADIO_DIGITAL && lane.slot == 7 && lane.unit == 1);
    FAILS(kdi_section_value(&section, 1, 0, &value), KDI_ERR_NOT_FOUND);
    FAILS(kdi_section_lane(&section, 2, &lane), KDI_ERR_NOT_FOUND);
    FAILS(kdi_frame_section(&frame, 2, &section), KDI_ERR_NOT_FOUND);

    OK(kdi_frame_encode(&header, specs, 3, bytes, sizeof bytes, &size));
    OK(kdi_frame_parse(bytes, size, &frame, NULL));
    FAILS(kdi_frame_find(&frame, KDI_KIND_RHD_MATRIX, &section), KDI_ERR_AMBIGUOUS_KIND);

    specs[0].value_count = 1;
    specs[1].element_bits = 8;
    specs[2].cadence.tick_den = 0;
    FAILS(kdi_frame_encode(&header, &specs[0], 1, bytes, 512, &size), KDI_ERR_BODY_SHAPE);
    FAILS(kdi_frame_encode(&header, &specs[1], 1, bytes, 512, &size), KDI_ERR_ARGUMENT);
    FAILS(kdi_frame_encode(&header, &specs[2], 1, bytes, 512, &size), KDI_REJECT_TICK_SANE);
    specs[2] = matrix_spec(NULL);
    FAILS_SAYING(kdi_frame_encode(&header, &specs[2], 1, bytes, 512, &size), KDI_ERR_NULL,
                 "values");
    header.flags = 8;
    FAILS(kdi_frame_encode(&header, NULL, 0, bytes, 512, &size), KDI_REJECT_RESERVED_BITS);
    header.reserved[6] = 1;
    FAILS_SAYING(kdi_frame_encode(&header, NULL, 0, bytes, 512, &size), KDI_ERR_ARGUMENT, "zero");
}

static void edges_and_time(void) {
    const uint16_t words[] = {1, 1, 2};
    const uint64_t times[] = {10, 20, 30};
    uint16_t levels = 0, burst;
    kdi_edge edges[3];
    size_t count;
    FAILS(kdi_find_edges(&levels, words, times, 3, edges, 2, &count), KDI_ERR_CAPACITY);
    CHECK(count == 3 && levels == 0);
    OK(kdi_find_edges(&levels, words, times, 3, edges, 3, &count));
    CHECK(count == 3 && levels == 2 && edges[0].rising && edges[0].timestamp == 10);
    CHECK(edges[1].line == 0 && !edges[1].rising && edges[2].line == 1 && edges[2].frame == 2);
    OK(kdi_find_edges(&levels, NULL, NULL, 0, NULL, 0, &count));
    CHECK(count == 0 && levels == 2);

    CHECK(kdi_rate_hz((kdi_cadence){10000, 3}) == 30000 && kdi_rate_hz((kdi_cadence){0, 1}) == 0);
    CHECK(kdi_ticks_between((1ull << 48) - 1, 2) == 3 && kdi_ticks_between(5, 2) == -3);
    OK(kdi_aligned_burst(101, 2360, &burst));
    CHECK(burst == 102);
    FAILS(kdi_aligned_burst(65535, 2360, &burst), KDI_ERR_ARGUMENT);
    CHECK(strstr("avx2 neon portable", kdi_kernel_name()) && *kdi_kernel_name());
    CHECK(strcmp(kdi_status_name(12345), "unknown") == 0);
    CHECK(kdi_abi() == KDI_ABI && strchr(kdi_version(), '.'));
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    samples_come_out_in_either_order();
    damage_is_located();
    each_break_has_its_bit(argv[1]);
    calls_out_of_order_lose_nothing();
    sections_are_viewed_and_encoded();
    edges_and_time();
    return 0;
}
