// The host through C, against the simulator and the stand-in driver: host SCRATCH_FOLDER
//
// The folder holds truth/, which is what the simulator emits on LANES, and driver/.
#define _POSIX_C_SOURCE 200809L
#include <pthread.h>
#include <sodium.h>
#include <time.h>

#include "check.h"

enum { LANES = 0x21, CHANNELS = 64, TRUTH_FRAMES = 3000, ROOM = 100 };

static const char *scratch;
static int16_t *truth;

static kdi_device *open_device(const char *link) {
    kdi_device *device;
    OK(kdi_device_open(link, NULL, &device));
    return device;
}

static kdi_stream *start(const kdi_device *device, uint32_t which, uint64_t frames) {
    kdi_stream_settings settings = {.lanes = LANES, .frames = frames};
    kdi_stream *stream;
    OK(kdi_stream_start(device, which, &settings, &stream));
    return stream;
}

// Checks each sample against the truth until a read gives `ending`, and returns the totals.
static kdi_totals read_all(const kdi_stream *stream, kdi_status ending) {
    int16_t codes[ROOM * CHANNELS];
    kdi_buffers buffers = {.codes = codes, .codes_capacity = COUNT(codes)};
    kdi_chunk chunk;
    kdi_totals totals;
    kdi_status status;
    OK(kdi_stream_totals(stream, &totals));
    uint64_t next = totals.frames + totals.lost.total;
    while ((status = kdi_stream_read(stream, &buffers, KDI_FOREVER, &chunk)) == KDI_OK) {
        next += chunk.lost.total;
        CHECK(chunk.channels == CHANNELS && next + chunk.frames <= TRUTH_FRAMES);
        CHECK(memcmp(codes, truth + next * CHANNELS, chunk.frames * CHANNELS * 2) == 0);
        next += chunk.frames;
    }
    FAILS(status, ending);
    OK(kdi_stream_totals(stream, &totals));
    CHECK(next == totals.frames + totals.lost.total);
    return totals;
}

static void losses_are_counted_and_located(void) {
    kdi_device *device = open_device("sim:speed=max,drop=150+7,corrupt=320+2");
    kdi_stream *stream = start(device, KDI_SAMPLES, 500);
    kdi_totals totals = read_all(stream, KDI_END);
    CHECK(totals.frames == 491 && totals.lost.device == 7 && totals.lost.damage == 2);
    CHECK(totals.any_damage && totals.damaged_bytes > 0 && totals.lost.host == 0);
    kdi_stream_close(stream);
    kdi_device_close(device);
}

static void an_unplugged_device_gives_its_data_first(void) {
    kdi_device *device = open_device("sim:speed=max,unplug=20ms");
    kdi_stream *stream = start(device, KDI_SAMPLES, 0);
    CHECK(read_all(stream, KDI_ERR_DISCONNECTED).frames > 0);
    kdi_stream_close(stream);
    kdi_device_close(device);
}

static void count_frames(void *context, const kdi_block *block) {
    CHECK(block->channels == CHANNELS);
    *(size_t *)context += block->frames;
}

static void a_refused_read_loses_nothing(void) {
    kdi_device *device = open_device("sim:speed=max");
    kdi_stream *stream = start(device, KDI_SAMPLES, 300), *second;
    kdi_layout layout;
    kdi_lane lanes[2];
    kdi_chunk chunk;
    size_t count;
    OK(kdi_stream_layout(stream, &layout));
    CHECK(layout.channels == CHANNELS && layout.lanes == 2 && layout.cadence.tick_num == 3375);
    CHECK(layout.rate_hz == kdi_rate_hz(layout.cadence));
    FAILS(kdi_stream_lanes(stream, lanes, 1, &count), KDI_ERR_CAPACITY);
    OK(kdi_stream_lanes(stream, lanes, count, &count));
    CHECK(lanes[1].source == KDI_LANE_RHD && lanes[1].slot == 1 && lanes[1].unit == 1);
    FAILS_SAYING(kdi_stream_start(device, KDI_SAMPLES, &(kdi_stream_settings){.lanes = 2}, &second),
                 KDI_ERR_ARGUMENT, "not s0u1");
    FAILS(kdi_stream_start(device, 0, NULL, &second), KDI_ERR_ARGUMENT);
    CHECK(second == NULL);
    FAILS(kdi_device_set_rate(device, 1000), KDI_ERR_ORDER);

    float microvolts[CHANNELS][10];
    uint64_t times[10];
    kdi_aux aux[10][2];
    uint16_t word;
    kdi_buffers none = {0}, null = {.codes_capacity = 64};
    kdi_buffers digital = {.digital = &word, .digital_capacity = 1};
    kdi_buffers all = {.microvolts = microvolts[0], .microvolts_capacity = CHANNELS * 10 - 1,
                       .stride = 10, .timestamps = times, .timestamps_capacity = 10,
                       .aux = aux[0], .aux_capacity = 20};
    FAILS(kdi_stream_read(stream, &none, 0, &chunk), KDI_ERR_NULL);
    FAILS(kdi_stream_read(stream, &null, 0, &chunk), KDI_ERR_NULL);
    FAILS(kdi_stream_read(stream, &digital, 0, &chunk), KDI_ERR_ARGUMENT);
    FAILS_SAYING(kdi_stream_read(stream, &all, 0, &chunk), KDI_ERR_CAPACITY, "640");
    all.microvolts_capacity++;
    OK(kdi_stream_read(stream, &all, KDI_FOREVER, &chunk));
    CHECK(chunk.frames == 10 && times[0] == chunk.timestamp && times[9] - times[8] == 3375);
    CHECK(microvolts[40][3] == truth[3 * CHANNELS + 40] * (float)KDI_AMPLIFIER_MICROVOLTS);
    CHECK(aux[9][1].supply > 0);

    count = 0;
    OK(kdi_stream_visit(stream, 50, KDI_FOREVER, count_frames, &count, &chunk));
    CHECK(count == 50 && chunk.frames == 50);
    CHECK(read_all(stream, KDI_END).frames == 300);
    FAILS(kdi_stream_read(stream, &all, 0, &chunk), KDI_END);
    kdi_stream_close(stream);
    kdi_device_close(device);
}

static void a_stream_outlives_its_device(void) {
    kdi_device *device = open_device("sim:speed=max");
    kdi_stream *stream = start(device, KDI_SAMPLES, 0);
    kdi_device_close(device);
    kdi_totals totals = read_all(stream, KDI_END);
    CHECK(totals.frames > 0 && !totals.any_damage);
    OK(kdi_stream_stop(stream));
    kdi_stream_close(stream);
}

static void settings_and_commands(void) {
    kdi_device *device = open_device("sim:speed=max,serial=ABC,sha=0123abcd,slots=0x05");
    kdi_device_info info;
    const double metres = 3;
    const uint8_t taps[8] = {1, 2, 3, 4, 5, 6, 7, 8};
    FAILS_SAYING(kdi_device_set_rate(device, 29999), KDI_ERR_ARGUMENT, "25000");
    OK(kdi_device_set_rate(device, 20000));
    OK(kdi_device_set_cables(device, &metres, 1));
    OK(kdi_device_describe(device, &info));
    CHECK(strcmp(info.serial, "ABC") == 0 && info.gateware_sha == 0x0123abcd && info.minor == 7);
    CHECK(info.caps & KDI_CAP_RATE_CONTROL && info.nominal_rate == 20000 && info.miso_taps[7] == 5);
    FAILS(kdi_device_set_miso_taps(device, taps, 7), KDI_ERR_ARGUMENT);
    OK(kdi_device_set_miso_taps(device, taps, 8));
    OK(kdi_device_describe(device, &info));
    CHECK(memcmp(info.miso_taps, taps, 8) == 0);

    kdi_hello hello;
    kdi_power power;
    kdi_board boards[8];
    kdi_conversion conversions[17];
    size_t count;
    uint8_t pads;
    OK(kdi_device_hello(device, &hello));
    CHECK(hello.board_id == 0xa75 && strcmp(hello.contract, "0.7") == 0);
    OK(kdi_device_power_up(device, &power));
    CHECK(power.ok && power.present == 5);
    OK(kdi_device_power_status(device, &power));
    CHECK(power.present == 5);
    FAILS(kdi_device_boards(device, KDI_MAIN_BUS, boards, 0, &count), KDI_ERR_CAPACITY);
    OK(kdi_device_boards(device, 2, boards, 8, &count));
    CHECK(count > 0 && boards[0].serial[0]);
    OK(kdi_device_adio_mode(device, 0, KDI_MODE_OUT, KDI_MODE_IN));
    OK(kdi_device_adio_fb(device, 0, 1));
    OK(kdi_device_adio_dout(device, 0, 1, &pads));
    CHECK(pads == 3);
    OK(kdi_device_adio_mode(device, 0, KDI_MODE_ADC, KDI_MODE_OFF));
    OK(kdi_device_adio_adc(device, 0, 0, conversions, 16));
    CHECK(conversions[15].valid);
    FAILS(kdi_device_adio_adc(device, 0, 0, conversions, 17), KDI_ERR_ARGUMENT);
    FAILS(kdi_device_adio_mode(device, 0, 9, KDI_MODE_IN), KDI_ERR_ARGUMENT);
    FAILS_SAYING(kdi_device_adio_fb(device, 8, 0), KDI_ERR_ARGUMENT, "0 to 7");

    char out[KDI_MAX_REPLY_BYTES];
    kdi_text reply, value;
    const char *args[] = {"on=1", "slot=2"}, *empty_slot[] = {"1", "0"}, *spaced[] = {"1 2"};
    FAILS(kdi_device_call(device, "adio.fb", args, 2, out, 100, &reply), KDI_ERR_CAPACITY);
    FAILS(kdi_device_call(device, "x", spaced, 1, out, sizeof out, &reply), KDI_ERR_UNSAFE_ARG);
    OK(kdi_device_call(device, "adio.fb", args, 2, out, sizeof out, &reply));
    OK(kdi_json_member(reply, "slot", &value));
    CHECK(text_is(value, "2") && text_is(reply, out));
    FAILS(kdi_device_call(device, "adio.fb", empty_slot, 2, out, sizeof out, &reply),
          KDI_ERR_REFUSED);
    CHECK(strcmp(kdi_last_token(), "not_present") == 0 && strstr(out, "not_present"));
    FAILS(kdi_device_hello(device, NULL), KDI_ERR_NULL);
    CHECK(!*kdi_last_token() && !kdi_last_retryable());
    kdi_device_close(device);

    FAILS_SAYING(kdi_device_open("serial:1", NULL, &device), KDI_ERR_ARGUMENT, "serial:1");
    FAILS(kdi_device_open("sim:speed=max,ready=never", NULL, &device), KDI_ERR_SILENT);
    FAILS(kdi_device_open("sim:gateware=1.0", NULL, &device), KDI_ERR_UNSUPPORTED);
    kdi_options options = {.descriptor = "no such file"};
    FAILS_SAYING(kdi_device_open("sim", &options, &device), KDI_ERR_IO, "No such file");
}

// The context is the seed of the key, or NULL for a signer that fails.
static int32_t sign(void *seed, const uint8_t *grant, size_t size, uint8_t *out, size_t capacity) {
    uint8_t public_key[crypto_sign_PUBLICKEYBYTES], secret_key[crypto_sign_SECRETKEYBYTES];
    CHECK(capacity == crypto_sign_BYTES);
    if (!seed)
        return 42;
    crypto_sign_seed_keypair(public_key, secret_key, seed);
    return crypto_sign_detached(out, NULL, grant, size, secret_key);
}

static void unlocking_takes_the_right_key(void) {
    kdi_device *device = open_device("sim:speed=max,unlock=10ms");
    char right[] = "libkdi simulator, not a real key", wrong[32] = "", out[KDI_MAX_REPLY_BYTES];
    kdi_text reply;
    FAILS_SAYING(kdi_device_unlock(device, KDI_TIER_SERVICE, sign, NULL), KDI_ERR_ARGUMENT, "42");
    FAILS(kdi_device_unlock(device, KDI_TIER_SERVICE, sign, wrong), KDI_ERR_REFUSED);
    FAILS(kdi_device_call(device, "sim.tier", NULL, 0, out, sizeof out, &reply), KDI_ERR_REFUSED);
    OK(kdi_device_unlock(device, KDI_TIER_SERVICE, sign, right));
    OK(kdi_device_call(device, "sim.tier", NULL, 0, out, sizeof out, &reply));
    kdi_device_close(device);
}

static void write_file(const char *name, const char *text) {
    FILE *file = fopen(in_folder(scratch, name), "wb");
    CHECK(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static void a_board_is_found_and_flashed(void) {
    char driver[4096], manifest[512], hex[65], image[] = "a gateware image";
    uint8_t hash[32];
    snprintf(driver, sizeof driver, "%s/driver", scratch);
    crypto_hash_sha256(hash, (const uint8_t *)image, 16);
    snprintf(manifest, sizeof manifest,
             "{\"file\":\"image.bit\",\"size\":16,\"sha256\":\"%s\",\"contract\":\"0.7\","
             "\"gateware_sha\":\"feedf00d\"}", sodium_bin2hex(hex, sizeof hex, hash, sizeof hash));
    write_file("manifest.json", manifest);
    write_file("image.bit", image);
    setenv("KDI_STANDIN", "blank,timing=off,serial=BOARD1,flashed_sha=feedf00d", 1);
    setenv("KDI_DISCOVERY_DIR", driver, 1);

    kdi_options options = {.driver_dir = driver};
    kdi_discovery *found;
    OK(kdi_discover(&options, &found));
    CHECK(found->device_count == 1 && found->error_count == 0);
    CHECK(strcmp(found->devices[0].serial, "BOARD1") == 0);
    const char *link = found->devices[0].link;

    kdi_release on_disk = {.path = scratch};
    kdi_release in_memory = {.manifest = manifest, .image = (uint8_t *)image, .image_size = 16};
    kdi_manifest facts;
    kdi_device *device, *second;
    kdi_device_info info;
    OK(kdi_release_verify(&in_memory, &facts));
    CHECK(facts.size == 16 && facts.gateware_sha == 0xfeedf00d && !memcmp(facts.sha256, hash, 32));
    image[0] ^= 1;
    FAILS(kdi_device_flash(link, &in_memory, &options, &device), KDI_ERR_MANIFEST);
    FAILS(kdi_device_open(link, &options, &device), KDI_ERR_UNSUPPORTED);
    OK(kdi_device_flash(link, &on_disk, &options, &device));
    OK(kdi_device_describe(device, &info));
    CHECK(info.gateware_sha == 0xfeedf00d && strcmp(info.link, link) == 0);
    FAILS(kdi_device_open(link, &options, &second), KDI_ERR_BUSY);
    kdi_device_close(device);
    kdi_discovery_close(found);
    in_memory.path = scratch;
    FAILS(kdi_release_verify(&in_memory, &facts), KDI_ERR_ARGUMENT);

    write_file("libokFrontPanel.so", "not a library");
    options.driver_dir = scratch;
    OK(kdi_discover(&options, &found));
    CHECK(found->device_count == 0 && found->error_count == 1);
    CHECK(strstr(found->errors[0], "libokFrontPanel.so"));
    kdi_discovery_close(found);
    FAILS(kdi_device_open("usb3", &options, &device), KDI_ERR_DRIVER);
}

static void a_recording_replays(void) {
    kdi_device *device = open_device("sim:speed=max,drop=100+3");
    kdi_recorder_settings settings = {.seconds = 0.027, .lanes = LANES, .ttl_slots = 1 << 1};
    kdi_recorder *recorder;
    kdi_progress summary;
    char link[4096];
    snprintf(link, sizeof link, "replay:%s/recording", scratch);
    OK(kdi_recorder_start(device, link + 7, &settings, &recorder));
    OK(kdi_recorder_wait(recorder, KDI_FOREVER));
    OK(kdi_recorder_close(recorder, &summary));
    CHECK(summary.frames == 797 && summary.lost.total == 3 && summary.any_damage);
    FAILS_SAYING(kdi_recorder_start(device, link + 7, NULL, &recorder), KDI_ERR_IO, "overwritten");
    FAILS(kdi_recorder_close(NULL, &summary), KDI_ERR_NULL);
    kdi_device_close(device);

    device = open_device(link);
    kdi_stream *samples = start(device, KDI_SAMPLES, 0), *digital = start(device, KDI_DIGITAL, 0);
    CHECK(read_all(samples, KDI_END).frames == 797);
    uint16_t words[1000], moved = 0;
    kdi_buffers buffers = {.digital = words, .digital_capacity = COUNT(words)};
    kdi_chunk chunk;
    while (kdi_stream_read(digital, &buffers, KDI_FOREVER, &chunk) == KDI_OK)
        for (size_t frame = 0; frame < chunk.frames; frame++)
            moved |= words[frame];
    CHECK(moved == 0x0c);
    kdi_stream_close(samples);
    kdi_stream_close(digital);
    kdi_device_close(device);

    device = open_device("sim:speed=max,unplug=20ms");
    settings.seconds = 0;
    OK(kdi_recorder_start(device, in_folder(scratch, "cut"), &settings, &recorder));
    OK(kdi_recorder_wait(recorder, KDI_FOREVER));
    FAILS_SAYING(kdi_recorder_close(recorder, &summary), KDI_ERR_DISCONNECTED, "ended early");
    CHECK(summary.frames > 0);
    kdi_device_close(device);
}

static void a_recording_runs_until_it_is_stopped(void) {
    kdi_device *device = open_device("sim");
    kdi_recorder_settings settings = {.lanes = 1};
    kdi_recorder *recorder;
    kdi_progress progress, summary;
    OK(kdi_device_set_rate(device, 1000));
    OK(kdi_recorder_start(device, in_folder(scratch, "stopped"), &settings, &recorder));
    FAILS(kdi_recorder_wait(recorder, 1), KDI_TIMEOUT);
    OK(kdi_recorder_stop(recorder));
    OK(kdi_recorder_wait(recorder, KDI_FOREVER));
    OK(kdi_recorder_progress(recorder, &progress));
    kdi_device_close(device);
    OK(kdi_recorder_close(recorder, &summary));
    CHECK(summary.frames > 0 && summary.frames == progress.frames && !summary.any_damage);
}

static void spikes_are_found_where_they_are(void) {
    const kdi_lane lanes[] = {{.id = 0x00}, {.id = 0x11}};
    uint64_t times[TRUTH_FRAMES];
    for (size_t frame = 0; frame < TRUTH_FRAMES; frame++)
        times[frame] = frame * 3375;
    kdi_detector *detector;
    kdi_detector_settings settings = {.threshold = -1};
    FAILS(kdi_detector_open(lanes, 2, 1e8 / 3375, &settings, &detector), KDI_ERR_ARGUMENT);
    settings.threshold = 7;
    OK(kdi_detector_open(lanes, 2, 1e8 / 3375, &settings, &detector));
    FAILS(kdi_detector_push(detector, truth, CHANNELS + 1, times, 1), KDI_ERR_ARGUMENT);
    OK(kdi_detector_push(detector, truth, TRUTH_FRAMES * CHANNELS, times, TRUTH_FRAMES));
    OK(kdi_detector_finish(detector));

    kdi_spike spike;
    size_t count = 0;
    for (; kdi_detector_next(detector, &spike) == KDI_OK; count++) {
        CHECK(spike.node_id / 32 == 0x00 || spike.node_id / 32 == 0x11);
        size_t channel = (spike.node_id >= 32) * 32 + spike.node_id % 32;
        CHECK(spike.amplitude < -300 && truth[spike.timestamp / 3375 * CHANNELS + channel] < -200);
    }
    CHECK(count >= 30);
    kdi_detector_close(detector);
}

// At the ten frames a second of the test below, it would take hours to fill.
static uint64_t endless[100000];

static void *read_until_cancelled(void *stream) {
    kdi_buffers buffers = {.timestamps = endless, .timestamps_capacity = COUNT(endless)};
    kdi_chunk chunk;
    kdi_status status;
    // The other thread's probe may be holding the stream.
    do
        status = kdi_stream_read(stream, &buffers, KDI_FOREVER, &chunk);
    while (status == KDI_OK || status == KDI_ERR_ORDER);
    FAILS(status, KDI_ERR_CANCELLED);
    return NULL;
}

static void another_thread_cancels_a_read(void) {
    kdi_device *device = open_device("sim:speed=0.01");
    kdi_stream *stream;
    kdi_stream_settings settings = {.lanes = 1};
    OK(kdi_device_set_rate(device, 1000));
    OK(kdi_stream_start(device, KDI_SAMPLES, &settings, &stream));
    uint64_t times[ROOM];
    kdi_buffers buffers = {.timestamps = times, .timestamps_capacity = ROOM};
    kdi_chunk chunk;
    kdi_status status;
    while ((status = kdi_stream_read(stream, &buffers, 1, &chunk)) == KDI_OK) {
    }
    FAILS(status, KDI_TIMEOUT);

    pthread_t reader;
    kdi_layout layout;
    CHECK(pthread_create(&reader, NULL, read_until_cancelled, stream) == 0);
    while (kdi_stream_read(stream, &buffers, 0, &chunk) >= 0)
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    OK(kdi_stream_layout(stream, &layout));
    OK(kdi_stream_cancel(stream));
    CHECK(pthread_join(reader, NULL) == 0);
    CHECK(strstr(kdi_last_error(), "another read"));
    kdi_stream_close(stream);
    kdi_device_close(device);
}

static void *read_samples(void *stream) {
    CHECK(read_all(stream, KDI_END).frames == TRUTH_FRAMES);
    return NULL;
}

static void *send_commands(void *device) {
    for (int round = 0; round < 10; round++) {
        kdi_hello hello;
        OK(kdi_device_hello(device, &hello));
        FAILS_SAYING(kdi_device_adio_fb(device, 9, 0), KDI_ERR_ARGUMENT, "slot");
    }
    return NULL;
}

static void threads_share_a_device(void) {
    kdi_device *device = open_device("sim");
    kdi_stream *samples = start(device, KDI_SAMPLES, TRUTH_FRAMES);
    pthread_t threads[3];
    CHECK(pthread_create(&threads[0], NULL, read_samples, samples) == 0);
    CHECK(pthread_create(&threads[1], NULL, send_commands, device) == 0);
    CHECK(pthread_create(&threads[2], NULL, send_commands, device) == 0);
    kdi_stream_close(start(device, KDI_DIGITAL, 10));
    for (size_t index = 0; index < COUNT(threads); index++)
        CHECK(pthread_join(threads[index], NULL) == 0);
    kdi_stream_close(samples);
    kdi_device_close(device);
}

int main(int argc, char **argv) {
    size_t size;
    CHECK(argc == 2 && sodium_init() >= 0);
    scratch = argv[1];
    truth = (int16_t *)read_file(scratch, "truth/amplifier.i16", &size);
    CHECK(size == TRUTH_FRAMES * CHANNELS * sizeof *truth);

    a_board_is_found_and_flashed();
    losses_are_counted_and_located();
    an_unplugged_device_gives_its_data_first();
    a_refused_read_loses_nothing();
    a_stream_outlives_its_device();
    settings_and_commands();
    unlocking_takes_the_right_key();
    a_recording_replays();
    a_recording_runs_until_it_is_stopped();
    spikes_are_found_where_they_are();
    another_thread_cancels_a_read();
    threads_share_a_device();
    free(truth);
    return 0;
}
