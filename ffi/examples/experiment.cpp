// A closed loop: records for two seconds, watches channel 0 meanwhile, and marks each spike.
//
//   c++ -std=c++17 experiment.cpp $(pkg-config --cflags --libs kdi) -o experiment
//   ./experiment my-recording sim
#include <iostream>

#include <kdi.hpp>

using namespace std::chrono_literals;

int main(int argc, char **argv) try {
    const std::string folder = argc > 1 ? argv[1] : "my-recording";
    kdi::Device device(argc > 2 ? argv[2] : "usb3");

    kdi_recorder_settings settings{};
    settings.seconds = 2;
    kdi::Recorder recorder(device, folder, settings);
    kdi::set_meta(folder, "description", "threshold crossings on channel 0");

    // A second reader of the same stream. However slow it is, the recorder loses nothing.
    kdi::Stream stream(device);
    std::vector<std::uint64_t> timestamps(64);
    std::vector<float> microvolts(timestamps.size() * stream.layout().channels);
    float baseline = 0;
    bool was_below = false;
    while (!recorder.wait(0s)) {
        auto chunk = stream.read(kdi::Buffers(microvolts, timestamps), 100ms);
        if (!chunk)
            break;
        for (std::size_t frame = 0; frame < chunk->frames; frame++) {
            const float sample = microvolts[frame * chunk->channels];
            baseline += (sample - baseline) / 64;
            const bool is_below = sample - baseline < (was_below ? 0 : -60);
            if (is_below && !was_below)
                device.mark("spike", device.host_time(timestamps[frame]));
            was_below = is_below;
        }
    }
    const kdi_progress summary = recorder.finish();

    std::cout << summary.frames << " frames recorded, " << summary.lost.total << " lost\n";
    const kdi::Recording recording(folder);
    for (const kdi_mark &mark : recording.marks())
        std::cout << mark.seconds << " s: " << mark.text << '\n';
    return summary.any_damage ? 3 : 0;
} catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
}
