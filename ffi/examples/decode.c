// Decodes a capture, and prints what it holds and where it is damaged.
//
//   cc decode.c $(pkg-config --cflags --libs kdi) -o decode && ./decode capture.kdi
#include <inttypes.h>
#include <stdio.h>

#include <kdi.h>

enum { MAX_FRAMES = 64, MAX_SAMPLES = MAX_FRAMES * 1024 };

static uint8_t carry[KDI_HOST_CARRY_BYTES], bytes[256 * 1024];
static int16_t samples[MAX_SAMPLES];
static size_t channels;
static int lowest = INT16_MAX, highest = INT16_MIN;

static kdi_status drain(kdi_decoder *decoder) {
    kdi_event event;
    kdi_status status;
    while ((status = kdi_decoder_next(decoder, MAX_FRAMES, &event)) == KDI_OK) {
        const kdi_block *block = &event.block;
        if (event.type == KDI_EVENT_REJECT)
            printf("byte %" PRIu64 ": %s\n", event.offset, kdi_status_name(event.reason));
        if (block->lost > 0)
            printf("byte %" PRIu64 ": %" PRIu64 " frames lost\n", event.offset, block->lost);
        if (block->channels == 0)
            continue;
        status = kdi_extract_i16(block, KDI_INTERLEAVED, samples, MAX_SAMPLES);
        if (status != KDI_OK)
            return status;
        channels = block->channels;
        for (size_t at = 0; at < block->frames * channels; at += channels) {
            lowest = samples[at] < lowest ? samples[at] : lowest;
            highest = samples[at] > highest ? samples[at] : highest;
        }
    }
    return status == KDI_END ? KDI_OK : status;
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fprintf(stderr, "usage: %s CAPTURE\n", argv[0]);
        return 2;
    }
    FILE *file = fopen(argv[1], "rb");
    kdi_decoder decoder;
    kdi_status status = kdi_decoder_init(&decoder, carry, sizeof carry);
    for (size_t size = 1; file && size > 0 && status == KDI_OK;) {
        size = fread(bytes, 1, sizeof bytes, file);
        status = size > 0 ? kdi_decoder_feed(&decoder, bytes, size) : kdi_decoder_finish(&decoder);
        if (status == KDI_OK)
            status = drain(&decoder);
    }
    if (!file || ferror(file) || fclose(file) != 0) {
        perror(argv[1]);
        return 1;
    }

    kdi_counters counters;
    if (status != KDI_OK || kdi_decoder_counters(&decoder, &counters) != KDI_OK) {
        fprintf(stderr, "%s\n", kdi_last_error());
        return 1;
    }
    printf("%" PRIu64 " frames, %" PRIu64 " lost, %" PRIu64 " bytes skipped or cut short\n",
           counters.frames, counters.lost_frames, counters.resync_bytes + counters.tail_bytes);
    if (channels > 0)
        printf("%zu channels; channel 0 spans %.1f to %.1f uV\n", channels,
               lowest * KDI_AMPLIFIER_MICROVOLTS, highest * KDI_AMPLIFIER_MICROVOLTS);
    return counters.any_damage ? 3 : 0;
}
