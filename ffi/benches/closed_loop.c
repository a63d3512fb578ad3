// Runs the example on the stand-in driver, and prints the milliseconds from each trough to the edge
// on the pin. tests/readers/dsp_bench.py builds it and sums them up.
#include <stdio.h>

#include <kdi.h>

int64_t kdi_standin_peek(const char *name);

static uint64_t trough;

static kdi_status noted_next(kdi_detector *detector, kdi_spike *spike) {
    kdi_status status = kdi_detector_next(detector, spike);
    if (status == KDI_OK && spike->channel == 0)
        trough = spike->timestamp;
    return status;
}

static kdi_status timed_dout(const kdi_device *device, uint8_t slot, uint8_t level, uint8_t *pads) {
    kdi_status status = kdi_device_adio_dout(device, slot, level, pads);
    if (level)
        printf("latency %.3f\n", (double)(kdi_standin_peek("driven_at") - (int64_t)trough) / 1e5);
    return status;
}

#define kdi_detector_next noted_next
#define kdi_device_adio_dout timed_dout
#include "../examples/closed_loop.c"
