// Compression from C++: compress VERSION_1_RECORDING SCRATCH_FOLDER
#include <kdi.hpp>

#include "check.h"

int main(int argc, char **argv) {
    CHECK(argc == 3);
    const std::string scratch = argv[2], small = scratch + "/small++", again = scratch + "/again++";
    kdi_sizes sizes = kdi::compress(argv[1], small);
    CHECK(sizes.compressed_bytes * 2 < sizes.plain_bytes);
    CHECK(kdi::decompress(small, again).plain_bytes == sizes.plain_bytes);
    CHECK(kdi::compress_in_place(again).compressed_bytes == sizes.compressed_bytes);

    kdi::Device device("sim:speed=max");
    kdi_recorder_settings settings{};
    settings.seconds = 0.01;
    settings.compress = 1;
    kdi::Recorder recorder(device, scratch + "/recorded++", settings);
    CHECK(recorder.wait());
    std::uint64_t written = recorder.finish().bytes;
    CHECK(kdi::decompress(scratch + "/recorded++", scratch + "/plain++").compressed_bytes == written);
}
