/* Each frame vector is parsed, compared value by value, and encoded again from its description. */
#include "check.h"

static uint64_t value_in(const kdi_section_spec *spec, size_t row, size_t lane)
{
    size_t at = row * spec->lanes + lane;
    switch (spec->element_bits) {
    case 1:
        return ((const uint8_t *)spec->values)[at];
    case 16:
        return ((const uint16_t *)spec->values)[at];
    case 32:
        return ((const uint32_t *)spec->values)[at];
    default:
        return ((const uint64_t *)spec->values)[at];
    }
}

static void check_section(const kdi_section *section, const kdi_section_spec *spec)
{
    CHECK(section->kind == spec->kind && section->element_bits == spec->element_bits);
    CHECK(section->rows == spec->rows && section->lanes == spec->lanes);
    CHECK(section->cadence.tick_num == spec->cadence.tick_num);
    CHECK(section->cadence.tick_den == spec->cadence.tick_den);
    for (size_t position = 0; position < spec->lanes; position++) {
        kdi_lane lane;
        CHECK_OK(kdi_section_lane(section, position, &lane));
        CHECK(lane.id == spec->lane_ids[position]);
        for (size_t row = 0; row < spec->rows; row++) {
            uint64_t value;
            CHECK_OK(kdi_section_value(section, row, position, &value));
            CHECK(value == value_in(spec, row, position));
        }
    }
}

static void check_samples(const kdi_block *block, const kdi_section_spec *spec)
{
    static int16_t codes[1024];
    static float halves[1024];
    CHECK(block->channels == spec->lanes * KDI_CHANNELS_PER_LANE);
    CHECK_OK(kdi_extract_i16(block, KDI_INTERLEAVED, codes, 1024));
    CHECK_OK(kdi_extract_f32(block, KDI_INTERLEAVED, 0.5f, halves, 1024));
    for (size_t channel = 0; channel < block->channels; channel++) {
        int32_t expected = (int32_t)value_in(spec, 1 + channel % 32, channel / 32) - 0x8000;
        CHECK(codes[channel] == expected && halves[channel] * 2 == (float)expected);
    }
}

static void check_encoding(const struct frame_vector *vector, size_t shift)
{
    uint8_t *out = misaligned(vector->bytes, vector->size, shift);
    for (size_t at = 0; at < vector->size; at++)
        out[at] ^= 0xff;
    size_t size;
    CHECK_OK(kdi_frame_encode(&vector->header, vector->sections, vector->section_count, out,
                              vector->size, &size));
    CHECK(size == vector->size && same_bytes(out, vector->bytes, size));
}

void check_frame(const struct frame_vector *vector, size_t shift)
{
    subject = vector->name;
    const uint8_t *bytes = misaligned(vector->bytes, vector->size, shift);
    kdi_frame frame;
    CHECK(kdi_frame_parse(bytes, vector->size - 1, &frame, NULL) == KDI_ERR_INCOMPLETE);
    CHECK_OK(kdi_frame_parse(bytes, vector->size, &frame, NULL));
    CHECK(same_bytes(&frame.header, &vector->header, sizeof frame.header));
    CHECK(frame.header_size == vector->hdr_words * 2 && frame.block.size == vector->size);
    CHECK(frame.sections == vector->section_count);
    for (size_t index = 0; index < vector->section_count; index++) {
        const kdi_section_spec *spec = &vector->sections[index];
        kdi_section section;
        CHECK_OK(kdi_frame_section(&frame, index, &section));
        check_section(&section, spec);
        if (vector->section_count == 1 && spec->kind == KDI_KIND_RHD_MATRIX)
            check_samples(&frame.block, spec);
    }
    /* A newer minor may have fields that this encoder leaves at 0. */
    if (vector->header.contract_rev <= 7)
        check_encoding(vector, shift);
}
