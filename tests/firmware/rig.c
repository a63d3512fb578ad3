/* The decoding loop of the manual, which measure_frames.c times. */
#include "rig.h"

static kdi_decoder decoder;
static uint8_t carry[2360]; /* The longest frame that you expect. */

kdi_status rig_start(void)
{
    return kdi_decoder_init(&decoder, carry, sizeof carry);
}

kdi_status rig_receive(const uint8_t *bytes, size_t size)
{
    kdi_status status = kdi_decoder_feed(&decoder, bytes, size);
    kdi_event event;
    while (status == KDI_OK && (status = kdi_decoder_next(&decoder, MAX_FRAMES, &event)) == KDI_OK) {
        if (event.type == KDI_EVENT_FRAMES)
            on_frames(&event.block); /* event.block.lost frames are missing before them. */
        else if (event.type == KDI_EVENT_REJECT)
            on_reject(event.reason, event.offset);
    }
    return status == KDI_END ? KDI_OK : status;
}

kdi_status rig_start_with_crc(kdi_checksum checksum)
{
    kdi_crc_unit unit = {.checksum = checksum, .context = NULL};
    return kdi_decoder_init_with_crc(&decoder, carry, sizeof carry, &unit);
}
