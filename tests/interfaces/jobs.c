// The C side of bench.py: `jobs JOB INPUT OUTPUT` prints a job's seconds and its count.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <kdi.h>

static void must(kdi_status status) {
    if (status != KDI_OK) {
        fprintf(stderr, "%s\n", kdi_last_error());
        exit(1);
    }
}

static int has_rows(kdi_source *source, kdi_samples *samples) {
    kdi_status status = kdi_source_read(source, 1000, samples);
    if (status != KDI_END)
        must(status);
    return status != KDI_END;
}

static uint64_t read_in_order(const char *path, kdi_source_options options) {
    kdi_source *source;
    kdi_samples samples;
    uint64_t rows = 0;
    must(kdi_source_open(path, &options, &source));
    while (has_rows(source, &samples))
        rows += samples.rows;
    kdi_source_close(source);
    return rows;
}

// With 0 `rows` it reads them all.
static uint64_t read_slices(const char *path, uint64_t reads, uint64_t rows, const size_t *channel) {
    kdi_recording *recording;
    kdi_segment segment;
    must(kdi_recording_open(path, &recording));
    must(kdi_recording_segment(recording, 0, &segment));
    kdi_slice slice = {.samples = rows ? rows : segment.samples, .channels = channel};
    slice.channel_count = channel != NULL;
    size_t capacity = slice.samples * (channel ? 1 : segment.channels), gaps;
    float *microvolts = malloc(capacity * sizeof *microvolts);
    for (uint64_t turn = 0; turn < reads; turn++) {
        slice.first_sample = turn * 104729 % (segment.samples - slice.samples + 1);
        must(kdi_recording_read_f32(recording, &slice, microvolts, capacity, &gaps));
    }
    free(microvolts);
    kdi_recording_close(recording);
    return reads * slice.samples;
}

static uint64_t count_spikes(kdi_detector *detector) {
    kdi_spike spike;
    uint64_t count = 0;
    while (kdi_detector_next(detector, &spike) == KDI_OK)
        count++;
    return count;
}

static uint64_t detect(const char *path) {
    kdi_source *source;
    kdi_samples samples;
    kdi_detector *detector = NULL;
    uint64_t count = 0;
    must(kdi_source_open(path, NULL, &source));
    while (has_rows(source, &samples)) {
        if (!detector)
            must(kdi_detector_open_nodes(samples.node_ids, samples.channels, samples.rate_hz, NULL,
                                         &detector));
        must(kdi_detector_push_source(detector, source));
        count += count_spikes(detector);
    }
    must(kdi_detector_finish(detector));
    count += count_spikes(detector);
    kdi_detector_close(detector);
    kdi_source_close(source);
    return count;
}

static uint64_t run(const char *job, const char *input, const char *output) {
    const kdi_source_options spike_band = {
        .low_hz = 300, .high_hz = 6000, .reference = KDI_REFERENCE_MEDIAN};
    const kdi_source_options lfp = {.decimate = 30, .notch_hz = 50, .low_hz = 1, .high_hz = 300};
    const kdi_source_options part = {.duration_seconds = strcmp(job, "csv") ? 0 : 2};
    const size_t channel = 37;
    kdi_sizes sizes;
    kdi_verdict verdict;
    if (!strcmp(job, "read"))
        return read_in_order(input, part);
    if (!strcmp(job, "spike-band"))
        return read_in_order(input, spike_band);
    if (!strcmp(job, "lfp"))
        return read_in_order(input, lfp);
    if (!strcmp(job, "slices"))
        return read_slices(input, 40, 3000, NULL);
    if (!strcmp(job, "snippets"))
        return read_slices(input, 1000, 60, NULL);
    if (!strcmp(job, "channel"))
        return read_slices(input, 1, 0, &channel);
    if (!strcmp(job, "detect"))
        return detect(input);
    if (!strcmp(job, "compress"))
        must(kdi_compress(input, output, NULL, &sizes));
    else if (!strcmp(job, "decompress"))
        must(kdi_decompress(input, output, NULL, &sizes));
    else
        must(kdi_export(input, output, NULL, &part, NULL, &verdict));
    return 0;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

int main(int argc, char **argv) {
    if (argc != 4)
        return 2;
    double began = now();
    uint64_t count = run(argv[1], argv[2], argv[3]);
    printf("%.9f %" PRIu64 "\n", now() - began, count);
    return 0;
}
