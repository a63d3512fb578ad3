// Filters and the detector through C++ and C: source RECORDING
//
// The recording is the simulator's, with 2 lanes, shared noise, and frames 3000 to 3099 lost.
#include <algorithm>
#include <cmath>

#include <kdi.hpp>

#include "check.h"

namespace {

double deviation(kdi::Source source) {
    double squares = 0, count = 0;
    while (auto samples = source.read())
        for (std::size_t at = 0; at < samples->rows * samples->channels; at++, count++)
            squares += std::pow(samples->codes[at] * samples->microvolts_per_code, 2);
    return std::sqrt(squares / count);
}

void a_reference_removes_what_is_shared(const std::string &path) {
    kdi_source_options options{};
    options.low_hz = 300;
    CHECK(deviation(kdi::Source(path, options)) > 90);
    options.reference = KDI_REFERENCE_MEDIAN;
    CHECK(deviation(kdi::Source(path, options)) < 15);
}

void a_decimated_part_has_its_rate_times_and_gap(const std::string &path) {
    kdi_source_options options{};
    options.channels = "s0u1c05,0";
    options.rows = 7;
    options.start_seconds = 0.05;
    options.duration_seconds = 0.1;
    options.decimate = 10;
    kdi::Source source(path, options);
    std::size_t rows = 0, lost = 0;
    while (auto samples = source.read()) {
        CHECK(samples->rows <= 7 && samples->channels == 2 && samples->first == rows);
        CHECK(samples->node_ids[0] == 37 && samples->node_ids[1] == 0);
        CHECK(std::abs(samples->rate_hz - 1e8 / 33750) < 1e-9);
        CHECK(std::abs(samples->seconds - double(149 + rows) * 33750e-8) < 1e-9);
        lost += std::size_t(std::count(samples->lost, samples->lost + samples->rows, 1));
        rows += samples->rows;
    }
    CHECK(rows == 296 && lost == 10);
}

void spikes_are_found_after_a_reference(const std::string &path) {
    kdi_source_options options{};
    options.reference = KDI_REFERENCE_MEDIAN;
    kdi_detector_settings settings{};
    settings.waveforms = 1;
    kdi::Source source(path, options);
    kdi::Detector detector(source.read().value(), settings);
    do
        detector.push(source);
    while (source.read());
    detector.finish();
    std::size_t count = 0;
    for (; auto spike = detector.next(); count++) {
        CHECK(spike->channel == spike->node_id && spike->amplitude < 0);
        CHECK(detector.waveform().at(spike->waveform_peak) == spike->amplitude);
    }
    // Each of 64 channels has one in every 4,096 frames.
    CHECK(count > 120 && count < 160 && detector.unsearched() == 100);
}

void a_live_filter_does_not_wait_for_later_frames() {
    kdi::Device device("sim:speed=max");
    kdi_stream_settings settings{};
    settings.lanes = 1;
    kdi_source_options options{};
    options.low_hz = 300;
    options.rows = 10;
    settings.frames = 100;
    kdi::Source brief(device, settings, options);
    std::vector<std::int16_t> codes;
    while (auto samples = brief.read())
        codes.insert(codes.end(), samples->codes, samples->codes + samples->rows * 32);

    // A filter that looked ahead would give other rows when the stream goes on.
    kdi::Device same("sim:speed=max");
    settings.frames = 1000;
    options.rows = 100;
    kdi::Source longer(same, settings, options);
    kdi_samples first = longer.read().value();
    CHECK(codes.size() == 3200 && first.rows == 100);
    CHECK(std::equal(codes.begin(), codes.end(), first.codes));
}

void a_live_source_counts_a_gap_too_long_to_fill() {
    kdi::Device device("sim:speed=max,drop=300+11000");
    device.set_rate(1000);
    kdi_stream_settings settings{};
    settings.lanes = 1;
    settings.frames = 12000;
    kdi::Source source(device, settings);
    std::size_t rows = 0;
    while (auto samples = source.read())
        rows += samples->rows;
    CHECK(rows == 1000 && source.totals().lost.device == 11000 && source.totals().any_damage);
}

void a_live_source_ends_when_its_device_is_closed() {
    std::optional<kdi::Device> device(std::in_place, "sim");
    kdi::Source source(*device);
    device.reset();
    std::size_t rows = 0;
    while (auto samples = source.read())
        rows += samples->rows;
    CHECK(rows > 0 && rows == source.totals().frames);
}

void misuse_is_named(const char *path) {
    kdi_source *source;
    kdi_samples samples;
    kdi_source_options options{};
    options.reference = 3;
    FAILS_SAYING(kdi_source_open(path, &options, &source), KDI_ERR_ARGUMENT, "reference");
    options = {};
    options.start_seconds = NAN;
    FAILS_SAYING(kdi_source_open(path, &options, &source), KDI_ERR_ARGUMENT, "start_seconds");
    options = {};
    options.high_hz = 20000;
    OK(kdi_source_open(path, &options, &source));
    FAILS_SAYING(kdi_source_read(source, 0, &samples), KDI_ERR_ARGUMENT, "half the rate");
    kdi_totals totals;
    FAILS_SAYING(kdi_source_totals(source, &totals), KDI_ERR_ARGUMENT, "not live");
    kdi_source_close(source);

    kdi_detector *detector;
    const std::uint64_t node = 0;
    FAILS_SAYING(kdi_detector_open_nodes(&node, 1, 1000, nullptr, &detector), KDI_ERR_ARGUMENT,
                 "1000 S/s");
}

} // namespace

int main(int argc, char **argv) {
    CHECK(argc == 2);
    a_reference_removes_what_is_shared(argv[1]);
    a_decimated_part_has_its_rate_times_and_gap(argv[1]);
    spikes_are_found_after_a_reference(argv[1]);
    a_live_filter_does_not_wait_for_later_frames();
    a_live_source_counts_a_gap_too_long_to_fill();
    a_live_source_ends_when_its_device_is_closed();
    misuse_is_named(argv[1]);
}
