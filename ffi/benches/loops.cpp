// The loops of languages.rs, in C++. Each returns the frames that it got.
#include <algorithm>

#include <kdi.hpp>

extern "C" std::size_t decode(const std::uint8_t *bytes, std::size_t size, std::size_t read_size,
                              std::size_t max_frames, std::int16_t *out, std::size_t capacity) {
    kdi::Decoder decoder(max_frames);
    std::size_t frames = 0;
    for (std::size_t at = 0; at < size; at += read_size) {
        for (const kdi_event &event : decoder.feed({bytes + at, std::min(size - at, read_size)})) {
            kdi::extract(event.block, {out, capacity});
            frames += event.block.frames;
        }
    }
    return frames;
}

extern "C" std::size_t acquire(const char *link, std::int16_t *out, std::size_t capacity) {
    kdi::Device device(link);
    kdi::Stream stream(device);
    const kdi::Buffers buffers(kdi::Span<std::int16_t>(out, capacity));
    std::size_t frames = 0;
    while (auto chunk = stream.read(buffers, std::chrono::seconds(10)))
        frames += chunk->frames;
    return frames;
}
