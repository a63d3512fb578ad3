/* The signals: on channel n of the fitted lanes, a sine of 100 frames around the code 10 * n. */
#include <math.h>

#include "instrument.h"

enum { FITTED_LANES = 2, LINES = 16, PERIOD_TICKS = 3375 };

static kdi_header header_of(const struct run *run)
{
    return (kdi_header){
        .timestamp = (uint64_t)run->frames * PERIOD_TICKS,
        .flags = run->frames == 0 ? KDI_FLAG_FIRST_OF_RUN : 0,
        .run_id = run->id,
        .contract_rev = 7,
    };
}

bool add_samples_frame(const struct run *run, struct pipe *pipe)
{
    static int16_t samples[32 * KDI_CHANNELS_PER_LANE];
    uint16_t lane_ids[32];
    kdi_samples_spec spec = {.lane_ids = lane_ids, .samples = samples, .cadence = {PERIOD_TICKS, 1}};
    int wave = (int)(1000 * sinf((float)(run->frames % 100) * 0.06283185f));
    for (int lane = 0; lane < 32; lane++) {
        if (!(run->lanes >> lane & 1))
            continue;
        lane_ids[spec.lanes++] = (uint16_t)(lane / 4 * 16 + lane % 4);
        /* A lane with no chip reads all ones. */
        for (int channel = lane * 32; channel < lane * 32 + 32; channel++)
            samples[spec.sample_count++] = lane < FITTED_LANES ? wave + 10 * channel : INT16_MAX;
    }

    kdi_header header = header_of(run);
    size_t size;
    if (kdi_frame_encode_samples(&header, &spec, NULL, pipe->bytes + pipe->size,
                                 PIPE_BYTES - pipe->size, &size) != KDI_OK)
        return false;
    pipe->size += size;
    return true;
}

/* Line 0 is high in the second half of each sine. */
bool add_digital_frame(const struct run *run, struct pipe *pipe)
{
    uint16_t lane_ids[LINES];
    uint8_t levels[LINES] = {run->frames % 100 >= 50};
    for (int line = 0; line < LINES; line++)
        lane_ids[line] = (uint16_t)(0x1000 + line / 2 * 16 + line % 2);
    kdi_section_spec spec = {
        .kind = KDI_KIND_ADIO_DIG,
        .lane_ids = lane_ids,
        .lanes = LINES,
        .rows = 1,
        .element_bits = 1,
        .values = levels,
        .value_count = LINES,
        .cadence = {PERIOD_TICKS, 1},
    };

    kdi_header header = header_of(run);
    size_t size;
    if (kdi_frame_encode(&header, &spec, 1, pipe->bytes + pipe->size, PIPE_BYTES - pipe->size,
                         &size) != KDI_OK)
        return false;
    pipe->size += size;
    return true;
}
