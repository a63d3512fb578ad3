// Records, and meanwhile raises a pin for 10 ms at each spike on the first channel.
// The pin is line 1, which is the first of slot 0.
//
//   cc closed_loop.c $(pkg-config --cflags --libs kdi) -o closed_loop && ./closed_loop sim session 2
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include <kdi.h>

// A read waits until its arrays are full, so short ones keep the loop quick.
enum { SLOT = 0, FRAMES = 4, MAX_LANES = 32 };

static int16_t codes[FRAMES * MAX_LANES * 32];
static uint64_t timestamps[FRAMES];

static kdi_status open_detector(const kdi_stream *stream, double rate_hz, kdi_detector **detector) {
    kdi_lane lanes[MAX_LANES];
    size_t count;
    kdi_detector_settings settings = {.live = 1};
    kdi_status status = kdi_stream_lanes(stream, lanes, MAX_LANES, &count);
    if (status == KDI_OK)
        status = kdi_detector_open(lanes, count, rate_hz, &settings, detector);
    return status;
}

// Reads a few frames, and tells whether they showed a spike on the first channel.
static kdi_status watch(const kdi_stream *stream, kdi_detector *detector, uint64_t *elapsed,
                        int *fired) {
    kdi_buffers buffers = {.codes = codes, .codes_capacity = sizeof codes / sizeof *codes,
                           .timestamps = timestamps, .timestamps_capacity = FRAMES};
    kdi_chunk chunk;
    kdi_spike spike;
    kdi_status status = kdi_stream_read(stream, &buffers, KDI_FOREVER, &chunk);
    if (status != KDI_OK)
        return status;
    *elapsed += chunk.lost.total + chunk.frames;
    status = kdi_detector_push(detector, codes, chunk.frames * chunk.channels, timestamps,
                               chunk.frames);
    while (kdi_detector_next(detector, &spike) == KDI_OK)
        *fired |= spike.channel == 0;
    return status;
}

static kdi_status run(const kdi_device *device, const kdi_stream *stream, double seconds) {
    kdi_detector *detector = NULL;
    kdi_layout layout;
    uint64_t elapsed = 0, raised_at = 0, pulses = 0;
    uint8_t level = 0, pads;
    kdi_status status = kdi_stream_layout(stream, &layout);
    if (status == KDI_OK)
        status = open_detector(stream, layout.rate_hz, &detector);
    while (status == KDI_OK && elapsed < seconds * layout.rate_hz) {
        int fired = 0;
        status = watch(stream, detector, &elapsed, &fired);
        if (status == KDI_OK && fired && !level) {
            status = kdi_device_adio_dout(device, SLOT, level = 1, &pads);
            raised_at = elapsed;
            pulses++;
        } else if (status == KDI_OK && level && elapsed - raised_at > 0.01 * layout.rate_hz) {
            status = kdi_device_adio_dout(device, SLOT, level = 0, &pads);
        }
    }
    printf("%" PRIu64 " pulses\n", pulses);
    kdi_detector_close(detector);
    return status;
}

static int failed(kdi_status status) {
    if (status != KDI_OK)
        fprintf(stderr, "%s\n", status < 0 ? kdi_last_error() : "the stream ended early");
    return status != KDI_OK;
}

int main(int argc, char **argv) {
    kdi_device *device = NULL;
    kdi_recorder *recorder = NULL;
    kdi_stream *stream = NULL;
    kdi_progress recorded = {0};
    uint8_t pads;
    if (argc != 4)
        return fprintf(stderr, "usage: closed_loop LINK FOLDER SECONDS\n"), 2;

    // The stream joins the one that the recorder started.
    int error = failed(kdi_device_open(argv[1], NULL, &device)) ||
                failed(kdi_device_adio_mode(device, SLOT, KDI_MODE_OUT, KDI_MODE_OFF)) ||
                failed(kdi_recorder_start(device, argv[2], NULL, &recorder)) ||
                failed(kdi_stream_start(device, KDI_SAMPLES, NULL, &stream)) ||
                failed(run(device, stream, atof(argv[3])));
    // However the loop ended, it must not leave the pin high.
    if (stream)
        error |= failed(kdi_device_adio_dout(device, SLOT, 0, &pads));
    kdi_stream_close(stream);
    if (recorder)
        error |= failed(kdi_recorder_close(recorder, &recorded));
    kdi_device_close(device);
    printf("%.2f s of %zu channels recorded, %" PRIu64 " frames lost\n", recorded.seconds,
           recorded.channels, recorded.lost.total);
    return error ? 1 : recorded.any_damage ? 3 : 0;
}
