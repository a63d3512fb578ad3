// The freestanding half of libkdi. What a call makes is kept for later calls, filled or not.
#include "choices.h"

static bytes unread, descriptor_text;
static kdi_decoder decoder;
static kdi_descriptor descriptor;
static kdi_text json;
static uint64_t delivered;
// These last only until the decoder's next call.
static struct {
    kdi_event event;
    kdi_frame frame;
    kdi_section section;
} view;

void core_begin(bytes stream, bytes text) {
    unread = stream;
    descriptor_text = text;
    json = (kdi_text){(const char *)text.data, text.size};
    memset(&decoder, 0, sizeof decoder);
    memset(&descriptor, 0, sizeof descriptor);
    memset(&view, 0, sizeof view);
}

static size_t choose_size(void) { return choose_number() % 12000; }

static void decode(uint8_t which) {
    size_t size = choose_size();
    kdi_counters counters;
    memset(&view, 0, sizeof view);
    switch (which % 6) {
    case 0:
        if (ok(kdi_decoder_init(OR_NULL(&decoder), ARRAY(uint8_t, size), size))) delivered = 0;
        break;
    case 1:
        if (size > unread.size) size = unread.size;
        if (ok(kdi_decoder_feed(OR_NULL(&decoder), OR_NULL(unread.data), size)))
            unread = (bytes){unread.data + size, unread.size - size};
        break;
    case 2: ok(kdi_decoder_finish(OR_NULL(&decoder))); break;
    default:
        if (ok(kdi_decoder_next(OR_NULL(&decoder), size, OR_NULL(&view.event)))) {
            assert(view.event.block.frames <= size);
            delivered += view.event.block.frames;
        }
    }
    if (ok(kdi_decoder_counters(&decoder, &counters))) assert(counters.frames == delivered);
}

static void extract(void) {
    const kdi_block *block = OR_NULL(choose() & 1 ? &view.event.block : &view.frame.block);
    size_t stride = choose_number(), capacity = choose_size(), count;
    int16_t *codes = ARRAY(int16_t, capacity);
    float *scaled = ARRAY(float, capacity);
    int has_codes = ok(kdi_extract_i16(block, stride, codes, capacity));
    if (ok(kdi_extract_f32(block, stride, 2, scaled, capacity)) && has_codes && block->channels > 0) {
        size_t index = choose() % block->frames, channel = choose_size() % block->channels;
        size_t at = stride ? channel * stride + index : index * block->channels + channel;
        kdi_frame frame;
        kdi_section section;
        uint64_t value;
        assert(ok(kdi_block_frame(block, index, &frame)));
        assert(ok(kdi_frame_find(&frame, KDI_KIND_RHD_MATRIX, &section)));
        assert(ok(kdi_section_value(&section, 1 + channel % 32, channel / 32, &value)));
        assert(codes[at] == (int)value - 32768 && scaled[at] == 2.0f * codes[at]);
    }
    capacity = choose();
    uint16_t *words = ARRAY(uint16_t, capacity), levels = 0;
    uint64_t *times = ARRAY(uint64_t, capacity);
    ok(kdi_extract_aux(block, ARRAY(kdi_aux, capacity), capacity));
    ok(kdi_extract_digital(block, words, capacity));
    ok(kdi_extract_timestamps(block, times, capacity));
    if (kdi_find_edges(&levels, words, times, capacity, NULL, 0, &count) == KDI_ERR_CAPACITY)
        assert(ok(kdi_find_edges(&levels, words, times, capacity, allocate(count, sizeof(kdi_edge)), count, &count)));
}

static void look(uint8_t which) {
    size_t index = choose_number(), other = choose_number();
    switch (which % 6) {
    case 0: ok(kdi_frame_parse(OR_NULL(unread.data), unread.size, OR_NULL(&view.frame), OUT(size_t))); break;
    case 1: ok(kdi_block_frame(OR_NULL(&view.event.block), index, OR_NULL(&view.frame))); break;
    case 2: ok(kdi_frame_section(OR_NULL(&view.frame), index, OR_NULL(&view.section))); break;
    case 3: ok(kdi_frame_find(OR_NULL(&view.frame), (uint8_t)index, OR_NULL(&view.section))); break;
    case 4:
        ok(kdi_section_lane(OR_NULL(&view.section), index, OUT(kdi_lane)));
        ok(kdi_section_value(OR_NULL(&view.section), index, other, OUT(uint64_t)));
        break;
    default:
        ok(kdi_aligned_burst(index, other, OUT(uint16_t)));
        kdi_rate_hz((kdi_cadence){(uint32_t)index, (uint16_t)other});
        assert(kdi_ticks_between(index, other) == -kdi_ticks_between(other, index));
    }
}

static void encode(void) {
    kdi_header header = {.timestamp = choose_number(), .flags = choose() % 9, .desc_words = choose() % 12};
    kdi_section_spec spec = {.lanes = choose() % 20, .rows = choose() % 40, .kind = choose()};
    spec.element_bits = (uint8_t)(1u << choose() % 8);
    spec.cadence = (kdi_cadence){choose(), choose()};
    spec.value_count = spec.lanes * spec.rows + (choose() == 0);
    spec.values = OR_NULL(allocate(spec.value_count, (spec.element_bits + 7u) / 8));
    uint16_t *ids = ARRAY(uint16_t, spec.lanes), step = choose();
    for (size_t lane = 0; ids && lane < spec.lanes; lane++) ids[lane] = (uint16_t)(lane * step);
    spec.lane_ids = ids;
    size_t count = choose() % 2, size;
    kdi_status status = kdi_frame_encode(OR_NULL(&header), OR_NULL(&spec), count, NULL, 0, &size);
    assert(!ok(status));
    if (status != KDI_ERR_CAPACITY) return;
    uint8_t *out = allocate(size, 1);
    status = kdi_frame_encode(&header, &spec, count, out, size, &size);
    assert(status != KDI_ERR_CAPACITY);
    if (ok(status)) assert(ok(kdi_frame_parse(out, size, &view.frame, allocate(1, sizeof(size_t)))));
    ok(kdi_frame_seal(ARRAY(uint8_t, step), step));
}

static void converse(uint8_t which) {
    const char *id = choose_string(), *name = choose_string(), *args[] = {choose_string(), choose_string()};
    bytes text = which & 8 && name ? (bytes){(const uint8_t *)name, strlen(name)} : choose_bytes();
    size_t capacity = choose(), size, count = choose() % 3;
    uint8_t *out = ARRAY(uint8_t, capacity);
    kdi_text words[4];
    kdi_reply reply;
    switch (which % 7) {
    case 0:
        if (ok(kdi_request_write(id, name, OR_NULL(args), count, out, capacity, &size)))
            assert(ok(kdi_request_parse(out, size, words, 4, &size)) && size == 2 + count);
        break;
    case 1:
        ok(kdi_rx_pack(text.data, text.size, ARRAY(kdi_rx_word, capacity), capacity, OUT(size_t)));
        ok(kdi_request_parse(text.data, text.size, ARRAY(kdi_text, count), count, OUT(size_t)));
        break;
    case 2:
        ok(kdi_tx_pack(text.data, text.size, out, capacity, OUT(size_t), OUT(size_t)));
        ok(kdi_tx_unpack(text.data, text.size, out, capacity, OUT(size_t), OUT(size_t)));
        break;
    case 3:
        if (ok(kdi_reply_write(name, out, capacity, &size))) text = (bytes){out, size};
        if (ok(kdi_reply_find(text.data, text.size, id, &reply, OUT(size_t)))) json = reply.body;
        break;
    case 4: ok(kdi_json_member(json, name, OR_NULL(&json))); break;
    case 5: ok(kdi_json_element(json, count, OR_NULL(&json))); break;
    default:
        if (count == 0) json = (kdi_text){OR_NULL((const char *)text.data), text.size};
        ok(kdi_json_integer(json, OUT(uint64_t)));
        if (ok(kdi_json_string(json, (char *)out, capacity))) assert(memchr(out, 0, capacity));
    }
}

static void consult(uint8_t which) {
    const kdi_descriptor *table = OR_NULL(&descriptor);
    const char *name = choose_string(), *args[] = {choose_string(), choose_string(), choose_string()};
    size_t index = choose_number(), capacity = choose() % 24;
    kdi_command_info command = {0};
    kdi_argument argument = {0};
    switch (which % 5) {
    case 0: ok(kdi_descriptor_built_in(OR_NULL(&descriptor))); break;
    case 1:
        ok(kdi_descriptor_parse(OR_NULL(descriptor_text.data), descriptor_text.size - capacity % 3, OR_NULL(&descriptor), OUT(size_t)));
        break;
    case 2:
        ok(kdi_descriptor_name(table, choose() % 7, index, ARRAY(char, capacity), capacity));
        ok(kdi_descriptor_capability(table, name, OUT(uint32_t)));
        ok(kdi_descriptor_register(table, name, OUT(kdi_register_info)));
        ok(kdi_descriptor_stream(table, name, OUT(kdi_stream_info)));
        ok(kdi_descriptor_error(table, name, OUT(uint8_t)));
        break;
    default:
        ok(kdi_descriptor_command(table, name, &command));
        assert(ok(kdi_descriptor_argument(table, name, index, &argument)) == (index < command.arguments));
        assert(ok(kdi_words_at(&command.returns, index, allocate(1, sizeof(kdi_text)))) == (index < command.returns.count));
        ok(kdi_words_at(OR_NULL(&argument.choices), capacity, OUT(kdi_text)));
        ok(kdi_descriptor_check(table, name, OR_NULL(args), capacity % 4));
    }
}

void core_call(uint8_t which) {
    switch (which % 8) {
    case 0:
    case 1:
    case 2: decode(which / 8); break;
    case 3: extract(); break;
    case 4: look(which / 8); break;
    case 5: converse(which / 8); break;
    case 6: consult(which / 8); break;
    default: encode();
    }
}
