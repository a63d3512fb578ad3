// Runs a vector bundle through libkdi: vectors FOLDER
#include "check.h"

static const char *folder;

static kdi_text member(kdi_text object, const char *key) {
    kdi_text value;
    OK(kdi_json_member(object, key, &value));
    return value;
}

static int element(kdi_text array, size_t index, kdi_text *value) {
    kdi_status status = kdi_json_element(array, index, value);
    CHECK(status == KDI_OK || status == KDI_ERR_NOT_FOUND);
    return status == KDI_OK;
}

static uint64_t integer(kdi_text value) {
    uint64_t number;
    OK(kdi_json_integer(value, &number));
    return number;
}

static uint64_t number(kdi_text object, const char *key) { return integer(member(object, key)); }

// The result lasts until the next call.
static const char *string(kdi_text object, const char *key) {
    static char text[8192];
    OK(kdi_json_string(member(object, key), text, sizeof text));
    return text;
}

static void check_section(const kdi_section *section, kdi_text wanted) {
    CHECK(section->kind == number(wanted, "kind"));
    CHECK(section->rows == number(wanted, "rows"));
    CHECK(section->element_bits == number(wanted, "element_bits"));
    CHECK(section->body_size == 2 * number(wanted, "section_words"));
    CHECK(section->cadence.tick_num == number(wanted, "tick_num"));
    CHECK(section->cadence.tick_den == number(wanted, "tick_den"));

    kdi_text ids = member(wanted, "lane_ids"), rows = member(wanted, "values"), row, item;
    size_t position, row_index;
    for (position = 0; element(ids, position, &item); position++) {
        kdi_lane lane;
        OK(kdi_section_lane(section, position, &lane));
        CHECK(lane.id == integer(item));
    }
    CHECK(position == section->lanes);
    for (row_index = 0; element(rows, row_index, &row); row_index++) {
        for (position = 0; element(row, position, &item); position++) {
            uint64_t value;
            OK(kdi_section_value(section, row_index, position, &value));
            CHECK(value == integer(item));
        }
        CHECK(position == section->lanes);
    }
    CHECK(row_index == section->rows);
}

static void check_frame(kdi_text vector) {
    size_t size, index;
    uint8_t *bytes = read_file(folder, string(vector, "file"), &size);
    kdi_text wanted = member(vector, "frame"), sections = member(wanted, "sections"), item;
    kdi_frame frame;
    OK(kdi_frame_parse(bytes, size, &frame, NULL));
    CHECK(frame.block.size == number(vector, "frame_bytes"));
    CHECK(frame.block.size == 2 * number(wanted, "frame_words"));
    CHECK(frame.header_size == 2 * number(wanted, "hdr_words"));
    CHECK(frame.header.timestamp == number(wanted, "timestamp"));
    CHECK(frame.header.flags == number(wanted, "flags"));
    CHECK(frame.header.run_id == number(wanted, "run_id"));
    CHECK(frame.header.layout == number(wanted, "layout"));
    CHECK(frame.header.desc_words == number(wanted, "desc_words"));
    CHECK(frame.header.contract_rev == number(wanted, "contract_rev"));
    for (index = 0; element(sections, index, &item); index++) {
        kdi_section section;
        OK(kdi_frame_section(&frame, index, &section));
        check_section(&section, item);
    }
    CHECK(index == frame.sections);
    free(bytes);
}

typedef struct {
    uint64_t timestamps[64];
    size_t frames;
    kdi_status first_reject;
    kdi_counters counters;
} outcome;

static outcome decode(const uint8_t *bytes, size_t size, size_t read_size) {
    static uint8_t carry[KDI_HOST_CARRY_BYTES];
    outcome got = {0};
    kdi_decoder decoder;
    OK(kdi_decoder_init(&decoder, carry, sizeof carry));
    for (size_t at = 0, length = 1; length > 0; at += length) {
        length = size - at < read_size ? size - at : read_size;
        OK(length ? kdi_decoder_feed(&decoder, bytes + at, length) : kdi_decoder_finish(&decoder));
        kdi_event event;
        kdi_status status;
        while ((status = kdi_decoder_next(&decoder, SIZE_MAX, &event)) == KDI_OK) {
            if (event.type == KDI_EVENT_FRAMES)
                OK(kdi_extract_timestamps(&event.block, got.timestamps + got.frames,
                                          COUNT(got.timestamps) - got.frames));
            got.frames += event.block.frames;
            got.first_reject = got.first_reject ? got.first_reject : event.reason;
        }
        FAILS(status, KDI_END);
    }
    OK(kdi_decoder_counters(&decoder, &got.counters));
    return got;
}

// Only this project's bundle gives the loss and the rejects.
static void check_damage(const kdi_counters *counters, kdi_text wanted) {
    kdi_text rejected, count;
    if (kdi_json_member(wanted, "rejected", &rejected) != KDI_OK)
        return;
    CHECK(counters->lost_frames == number(wanted, "lost_frames"));
    for (int reason = 0; reason < KDI_REJECT_REASONS; reason++) {
        const char *token = kdi_status_name(KDI_REJECT_CRC_ERR - reason);
        int listed = kdi_json_member(rejected, token, &count) == KDI_OK;
        CHECK(counters->rejected[reason] == (listed ? integer(count) : 0));
    }
}

static void check_stream(kdi_text wanted) {
    static const size_t read_sizes[] = {1, 7, 64, SIZE_MAX};
    size_t size, index;
    uint8_t *bytes = read_file(folder, string(wanted, "file"), &size);
    kdi_text counters = member(wanted, "counters"), times = member(wanted, "timestamps"), time;
    for (size_t run = 0; run < COUNT(read_sizes); run++) {
        outcome got = decode(bytes, size, read_sizes[run]);
        CHECK(got.frames == number(wanted, "frames") && got.frames == got.counters.frames);
        for (index = 0; element(times, index, &time); index++)
            CHECK(index < got.frames && got.timestamps[index] == integer(time));
        CHECK(index == got.frames);
        CHECK(got.counters.tail_bytes == number(wanted, "tail_bytes"));
        CHECK(got.counters.resync_bytes == number(counters, "resync_bytes"));
        CHECK(got.counters.unknown_kind == number(counters, "unknown_kind"));
        CHECK(got.counters.format_skipped == number(counters, "format_skipped"));
        check_damage(&got.counters, wanted);
    }
    free(bytes);
}

static void check_negative(kdi_text negative) {
    const char *hex = string(negative, "hex");
    size_t size = strlen(hex) / 2;
    uint8_t *bytes = malloc(size);
    for (size_t at = 0; at < size; at++)
        CHECK(sscanf(hex + 2 * at, "%2hhx", &bytes[at]) == 1);
    kdi_status reason = decode(bytes, size, size).first_reject;
    CHECK(strcmp(kdi_status_name(reason), string(negative, "reason")) == 0);

    // A repeated announcement takes two frames, each valid on its own.
    kdi_frame frame;
    FAILS(kdi_frame_parse(bytes, size, &frame, NULL),
          reason == KDI_REJECT_FIRST_OF_RUN_DUP ? KDI_OK : reason);
    free(bytes);
}

static size_t check_each(kdi_text cases, const char *name_key, void (*check)(kdi_text)) {
    size_t index;
    kdi_text item;
    for (index = 0; element(cases, index, &item); index++) {
        printf("%s\n", string(item, name_key));
        check(item);
    }
    return index;
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    folder = argv[1];
    kdi_text bundle, more;
    uint8_t *json = read_file(folder, "golden_frame.json", &bundle.size);
    bundle.data = (const char *)json;

    size_t frames = check_each(member(bundle, "vectors"), "name", check_frame), streams = 1;
    check_stream(member(bundle, "stream"));
    if (kdi_json_member(bundle, "more_streams", &more) == KDI_OK)
        streams += check_each(more, "file", check_stream);
    size_t negatives = check_each(member(bundle, "negative"), "name", check_negative);
    printf("passed: frames %zu, streams %zu, negatives %zu\n", frames, streams, negatives);
    free(json);
    return 0;
}
