// Devices, streams and the detector, on the simulator's virtual time.
#include "choices.h"

static kdi_device *device;
static kdi_stream *streams[2];
static kdi_detector *detector;
static uint64_t delivered[2];

static void close_stream(size_t slot) {
    kdi_stream_close(streams[slot]);
    streams[slot] = NULL;
    delivered[slot] = 0;
}

static void close_device(void) {
    kdi_device_close(device);
    device = NULL;
}

static void close_detector(void) {
    kdi_detector_close(detector);
    detector = NULL;
}

void host_end(void) {
    close_stream(0);
    close_device();
    close_stream(1);
    close_detector();
}

static void open_device(void) {
    static const char *const links[] = {
        "sim:speed=max", "sim:speed=max,drop=3+2,corrupt=9+1", "sim:speed=max,unplug=2ms",
        "sim:speed=max,gateware=0.4", "sim:nonsense",
    };
    close_device();
    ok(kdi_device_open(links[choose() % 5], NULL, OR_NULL(&device)));
}

static void start(size_t slot) {
    kdi_stream_settings settings = {.lanes = choose(), .buffer_ms = 1 + choose() % 50u, .frames = choose()};
    close_stream(slot);
    ok(kdi_stream_start(device, choose() % 4, &settings, OR_NULL(&streams[slot])));
}

static void count_frames(void *total, const kdi_block *block) { *(size_t *)total += block->frames; }

static void pull(size_t slot) {
    uint8_t wanted = choose();
    size_t room = choose_number() % 12000, frames = choose() % 64, visited = 0;
    kdi_buffers buffers = {.stride = choose_number()};
    if (wanted & 1) buffers.codes = ARRAY(int16_t, room), buffers.codes_capacity = room;
    if (wanted & 2) buffers.microvolts = ARRAY(float, room), buffers.microvolts_capacity = room;
    if (wanted & 4) buffers.aux = ARRAY(kdi_aux, frames), buffers.aux_capacity = frames;
    if (wanted & 8) buffers.digital = ARRAY(uint16_t, frames), buffers.digital_capacity = frames;
    if (wanted & 16) buffers.timestamps = ARRAY(uint64_t, frames), buffers.timestamps_capacity = frames;
    kdi_chunk chunk;
    kdi_status status = wanted & 32
        ? kdi_stream_visit(streams[slot], frames, choose() % 3, OR_NULL(count_frames), &visited, OR_NULL(&chunk))
        : kdi_stream_read(streams[slot], OR_NULL(&buffers), choose() % 3, OR_NULL(&chunk));
    if (ok(status)) {
        delivered[slot] += chunk.frames;
        assert(chunk.lost.total == chunk.lost.device + chunk.lost.damage + chunk.lost.host);
        if (wanted & 32) assert(visited == chunk.frames && visited <= frames);
        else if (buffers.timestamps && chunk.frames) assert(buffers.timestamps[0] == chunk.timestamp);
    }
    kdi_totals totals;
    if (ok(kdi_stream_totals(streams[slot], &totals))) assert(totals.frames == delivered[slot]);
}

static void command(void) {
    const char *args[] = {choose_string(), choose_string(), choose_string()};
    uint8_t slot = choose() % 9, first = choose() % 6, second = choose() % 18;
    size_t capacity = first ? KDI_MAX_REPLY_BYTES : second;
    double metres[8] = {(double)choose() - 9};
    switch (choose() % 8) {
    case 0:
        ok(kdi_device_call(device, choose_string(), OR_NULL(args), slot % 4, ARRAY(char, capacity), capacity, OUT(kdi_text)));
        break;
    case 1:
        ok(kdi_device_hello(device, OUT(kdi_hello)));
        ok(kdi_device_describe(device, OUT(kdi_device_info)));
        break;
    case 2: ok(kdi_device_boards(device, slot, ARRAY(kdi_board, first), first, OUT(size_t))); break;
    case 3: ok((first & 1 ? kdi_device_power_status : kdi_device_power_up)(device, OUT(kdi_power))); break;
    case 4:
        ok(kdi_device_adio_mode(device, slot, first, second));
        ok(kdi_device_adio_fb(device, slot, first));
        ok(kdi_device_adio_dout(device, slot, first, OUT(uint8_t)));
        break;
    case 5: ok(kdi_device_adio_adc(device, slot, first, ARRAY(kdi_conversion, second), second)); break;
    case 6: ok(kdi_device_set_rate(device, 1000u * second)); break;
    default:
        ok(kdi_device_set_cables(device, OR_NULL(metres), slot));
        ok(kdi_device_set_miso_taps(device, ARRAY(uint8_t, slot), slot));
    }
}

static void detect(void) {
    size_t lanes = choose() % 3, frames = choose(), count = frames * 32 * lanes;
    kdi_detector_settings settings = {.low_hz = (double)choose_number(), .dead_time_us = choose_number()};
    if (!detector)
        ok(kdi_detector_open(ARRAY(kdi_lane, lanes), lanes, 30.0 * (double)choose_number(), OR_NULL(&settings), &detector));
    uint64_t *times = ARRAY(uint64_t, frames), step = choose_number();
    for (size_t frame = 0; times && frame < frames; frame++) times[frame] = frame * step;
    ok(kdi_detector_push(detector, ARRAY(int16_t, count), count, times, frames));
    if (choose() & 1) ok(kdi_detector_finish(detector));
    ok(kdi_detector_next(detector, OUT(kdi_spike)));
    if (choose() & 1) close_detector();
}

void host_call(uint8_t which) {
    size_t slot = which & 1, capacity = choose() % 10;
    switch (which / 2 % 16) {
    case 0: open_device(); break;
    case 1: close_device(); break;
    case 2:
    case 3: start(slot); break;
    case 4: close_stream(slot); break;
    case 5: ok(kdi_stream_stop(streams[slot])); break;
    case 6: ok(kdi_stream_cancel(streams[slot])); break;
    case 7:
        ok(kdi_stream_layout(streams[slot], OUT(kdi_layout)));
        ok(kdi_stream_lanes(streams[slot], ARRAY(kdi_lane, capacity), capacity, OUT(size_t)));
        break;
    case 8:
    case 9: command(); break;
    case 10: detect(); break;
    default: pull(slot);
    }
}
