// Prints 5 ms of two channels from the middle of a recording: slice RECORDING
#include <inttypes.h>
#include <stdio.h>

#include <kdi.h>

enum { MAX_SAMPLES = 150 };

static kdi_status print_middle(const kdi_recording *recording) {
    kdi_segment segment;
    kdi_status status = kdi_recording_segment(recording, 0, &segment);
    if (status != KDI_OK)
        return status;
    printf("%" PRIu64 " samples of %zu channels at %.2f Hz, %" PRIu64 " lost\n", segment.samples,
           segment.channels, segment.rate_hz, segment.filled);

    const size_t channels[] = {5, 0};
    kdi_slice slice = {.first_sample = segment.samples / 2, .channels = channels, .channel_count = 2};
    slice.samples = segment.samples / 2 < MAX_SAMPLES ? segment.samples / 2 : MAX_SAMPLES;
    float microvolts[MAX_SAMPLES * 2];
    size_t gaps;
    status = kdi_recording_read_f32(recording, &slice, microvolts, MAX_SAMPLES * 2, &gaps);
    if (status != KDI_OK)
        return status;

    for (uint64_t row = 0; row < slice.samples; row++)
        printf("%.6f s  %8.2f  %8.2f\n", (double)(slice.first_sample + row) / segment.rate_hz,
               microvolts[row * 2], microvolts[row * 2 + 1]);
    printf("%zu gaps among these\n", gaps);
    return KDI_OK;
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fprintf(stderr, "usage: slice RECORDING\n");
        return 2;
    }
    kdi_recording *recording;
    kdi_status status = kdi_recording_open(argv[1], &recording);
    if (status == KDI_OK)
        status = print_middle(recording);
    if (status != KDI_OK)
        fprintf(stderr, "slice: %s\n", kdi_last_error());
    kdi_recording_close(recording);
    return status != KDI_OK;
}
