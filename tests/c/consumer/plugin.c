// A plugin with libkdi inside. It reads the simulator.
#include <kdi.h>

size_t plugin_frames(void) {
    static int16_t codes[10 * KDI_CHANNELS_PER_LANE];
    kdi_buffers buffers = {.codes = codes, .codes_capacity = sizeof codes / sizeof *codes};
    kdi_stream_settings settings = {.lanes = 1};
    kdi_device *device = NULL;
    kdi_stream *stream = NULL;
    kdi_chunk chunk = {0};
    if (kdi_device_open("sim:speed=max", NULL, &device) == KDI_OK &&
        kdi_stream_start(device, KDI_SAMPLES, &settings, &stream) == KDI_OK)
        kdi_stream_read(stream, &buffers, KDI_FOREVER, &chunk);
    kdi_stream_close(stream);
    kdi_device_close(device);
    return chunk.frames;
}
