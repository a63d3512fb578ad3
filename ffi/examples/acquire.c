// Acquires for a second, and prints what it got.
//
//   cc acquire.c $(pkg-config --cflags --libs kdi) -o acquire && ./acquire sim
#include <inttypes.h>
#include <stdio.h>

#include <kdi.h>

static float microvolts[256 * 1024];

static kdi_status acquire(const kdi_stream *stream, kdi_totals *totals) {
    kdi_buffers buffers = {.microvolts = microvolts, .microvolts_capacity = 256 * 1024};
    kdi_layout layout;
    kdi_chunk chunk;
    float lowest = 0;
    kdi_status status = kdi_stream_layout(stream, &layout);
    for (uint64_t elapsed = 0; status == KDI_OK && elapsed < layout.rate_hz;) {
        if ((status = kdi_stream_read(stream, &buffers, 1000, &chunk)) != KDI_OK)
            break;
        for (size_t frame = 0; frame < chunk.frames; frame++)
            if (microvolts[frame * chunk.channels] < lowest)
                lowest = microvolts[frame * chunk.channels];
        elapsed += chunk.lost.total + chunk.frames;
    }
    if (status != KDI_OK && status != KDI_END)
        return status;
    status = kdi_stream_totals(stream, totals);
    printf("%" PRIu64 " frames of %zu channels at %.2f Hz, %" PRIu64 " lost\n", totals->frames,
           layout.channels, layout.rate_hz, totals->lost.total);
    printf("channel 0 reached %.1f uV\n", lowest);
    return status;
}

int main(int argc, char **argv) {
    kdi_device *device = NULL;
    kdi_stream *stream = NULL;
    kdi_totals totals = {0};
    kdi_status status = kdi_device_open(argc > 1 ? argv[1] : "usb3", NULL, &device);
    if (status == KDI_OK)
        status = kdi_stream_start(device, KDI_SAMPLES, NULL, &stream);
    if (status == KDI_OK)
        status = acquire(stream, &totals);
    if (status != KDI_OK)
        fprintf(stderr, "%s\n", status == KDI_TIMEOUT ? "no frame came for 1 s" : kdi_last_error());
    kdi_stream_close(stream);
    kdi_device_close(device);
    return status != KDI_OK ? 1 : totals.any_damage ? 3 : 0;
}
