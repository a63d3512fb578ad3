// Random access through C++, and so through C, against the simulator: recording SCRATCH_FOLDER
//
// The folder holds truth/, which is what the simulator emits on lanes 0x21.
#include <thread>

#include <kdi.hpp>

#include "check.h"

using namespace std::chrono_literals;

constexpr std::size_t channels = 64;

static void any_slice_is_the_truth(const kdi::Recording &recording, const std::int16_t *truth) {
    std::vector<std::int16_t> codes(100 * channels);
    CHECK(recording.read(kdi::Slice(2000, 100), codes).empty());
    CHECK(memcmp(codes.data(), truth + 2000 * channels, codes.size() * 2) == 0);

    const std::size_t chosen[] = {40, 3};
    std::vector<float> microvolts(2 * 16);
    auto gaps = recording.read(kdi::Slice(148, 10).of_channels(chosen).by_channel(16), microvolts);
    CHECK(gaps.size() == 1 && gaps[0].sample == 150 && gaps[0].frames == 7);
    CHECK(microvolts[0] == truth[148 * channels + 40] * 0.195f);
    CHECK(microvolts[16 + 5] == truth[149 * channels + 3] * 0.195f);
    CHECK(microvolts[16 + 9] == truth[157 * channels + 3] * 0.195f);
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    std::size_t size;
    auto *truth = reinterpret_cast<std::int16_t *>(read_file(argv[1], "truth/amplifier.i16", &size));
    const std::string folder = in_folder(argv[1], "random");
    {
        kdi::Device device("sim:speed=max,drop=150+7");
        kdi_recorder_settings settings{};
        settings.seconds = 0.1, settings.lanes = 0x21, settings.ttl_slots = 1;
        CHECK(kdi::Recorder(device, folder, settings).wait(100s));
    }

    kdi::Recording recording(folder);
    recording.refresh();
    CHECK(recording.info().segments == 1 && !recording.info().growing);
    const kdi_segment segment = recording.segment();
    CHECK(segment.samples == 2963 && segment.filled == 7 && segment.channels == channels);
    CHECK(recording.lanes().size() == 2 && recording.gaps().at(0).sample == 150);
    CHECK(recording.verdict().lost_frames == 7 && recording.verdict().any_damage);
    const kdi_line_event edge = recording.edges().at(0);
    CHECK(edge.rising && edge.seconds == static_cast<double>(edge.tick - segment.first_tick) / 1e8);

    std::thread other([&] { any_slice_is_the_truth(recording, truth); });
    any_slice_is_the_truth(recording, truth);
    other.join();

    std::int16_t one;
    std::size_t gaps;
    kdi_slice slice{};
    slice.samples = 1;
    FAILS_SAYING(kdi_recording_read_i16(recording.get(), &slice, &one, 1, &gaps), KDI_ERR_CAPACITY, "64");
    slice.first_sample = segment.samples;
    FAILS_SAYING(kdi_recording_read_i16(recording.get(), &slice, &one, 1, &gaps), KDI_ERR_ARGUMENT, "2963");
    kdi_recording *absent;
    FAILS_SAYING(kdi_recording_open(argv[1], &absent), KDI_ERR_NOT_FOUND, "not a recording");
    free(truth);
}
