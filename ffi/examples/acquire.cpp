// Acquires for a second, and prints what it got.
//
//   c++ -std=c++17 acquire.cpp $(pkg-config --cflags --libs kdi) -o acquire && ./acquire sim
#include <algorithm>
#include <iostream>

#include <kdi.hpp>

using namespace std::chrono_literals;

int main(int argc, char **argv) try {
    kdi::Device device(argc > 1 ? argv[1] : "usb3");
    kdi::Stream stream(device);
    const kdi_layout layout = stream.layout();

    std::vector<float> microvolts(256 * layout.channels);
    float lowest = 0;
    std::uint64_t elapsed = 0;
    while (auto chunk = stream.read(kdi::Buffers(microvolts), 1s)) {
        if (chunk->frames == 0 && chunk->lost.total == 0)
            throw std::runtime_error("no frame came for 1 s");
        for (std::size_t frame = 0; frame < chunk->frames; frame++)
            lowest = std::min(lowest, microvolts[frame * chunk->channels]);
        elapsed += chunk->lost.total + chunk->frames;
        if (elapsed >= layout.rate_hz)
            break;
    }

    const kdi_totals totals = stream.totals();
    std::cout << totals.frames << " frames of " << layout.channels << " channels at "
              << layout.rate_hz << " Hz, " << totals.lost.total << " lost\n"
              << "channel 0 reached " << lowest << " uV\n";
    return totals.any_damage ? 3 : 0;
} catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
}
