// Joins a running `kdi record`, and pulses TTL line 3 at each spike on the first channel.
//
//   c++ -std=c++17 attached_loop.cpp $(pkg-config --cflags --libs kdi) -o attached_loop
#include <iostream>

#include <kdi.hpp>

int main() try {
    constexpr std::uint8_t slot = 1; // Its lines are 3 and 4.
    kdi::Device device("attach");
    device.adio_mode(slot, KDI_MODE_OUT, KDI_MODE_IN); // Line 4 may be recorded.

    kdi::Stream stream(device);
    kdi_detector_settings settings{};
    settings.live = 1;
    kdi::Detector detector(stream.lanes(), stream.layout().rate_hz, settings);

    // A read waits until its arrays are full, so short ones keep the loop quick.
    std::vector<std::uint64_t> timestamps(8);
    std::vector<std::int16_t> codes(timestamps.size() * stream.layout().channels);
    while (auto chunk = stream.read(kdi::Buffers(codes, timestamps), kdi::no_timeout)) {
        detector.push({codes.data(), chunk->frames * chunk->channels},
                      {timestamps.data(), chunk->frames});
        while (auto spike = detector.next())
            if (spike->channel == 0) {
                device.adio_dout(slot, 1);
                device.adio_dout(slot, 0);
            }
    }
    return 0;
} catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
}
