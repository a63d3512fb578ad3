// Exports through C++, and so through C: export SCRATCH_FOLDER
#include <kdi.hpp>

#include "check.h"

static std::string contents(const std::string &folder, const char *name) {
    std::size_t size;
    std::uint8_t *bytes = read_file(folder.c_str(), name, &size);
    std::string text(bytes, bytes + size);
    free(bytes);
    return text;
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    const std::string scratch = argv[1], session = scratch + "/session";
    {
        kdi::Device device("sim:speed=max,drop=150+7");
        kdi_recorder_settings settings{};
        settings.seconds = 0.1, settings.lanes = 3;
        CHECK(kdi::Recorder(device, session, settings).wait());
    }
    std::vector<std::int16_t> codes(2963 * 2);
    const std::size_t chosen[] = {3, 40};
    kdi::Recording(session).read(kdi::Slice(0, 2963).of_channels(chosen), codes);

    kdi_source_options part{};
    part.channels = "3,40";
    CHECK(kdi::export_to(session, scratch + "/two.raw", {}, part).lost_frames == 7);
    CHECK(contents(scratch, "two.raw") ==
          std::string(reinterpret_cast<const char *>(codes.data()), codes.size() * 2));

    kdi_export_settings settings{};
    settings.format = KDI_EXPORT_RAW, settings.aux = 1;
    kdi::export_to(session, scratch + "/aux", settings, part);
    CHECK(contents(scratch, "aux").size() == 2963 * 2 * (2 + 2 * 3));
    kdi::export_to(session, scratch + "/all.nwb");
    CHECK(contents(scratch, "all.nwb").substr(1, 3) == "HDF");

    kdi_verdict verdict;
    kdi_watcher cancels{};
    cancels.progress = [](void *, std::uint64_t) -> std::int32_t { return 1; };
    const std::string folder = scratch + "/open-ephys";
    auto to_folder = [&](const kdi_export_settings *how, const kdi_watcher *watcher) {
        return kdi_export(session.c_str(), folder.c_str(), how, nullptr, watcher, &verdict);
    };
    settings.format = 9;
    FAILS_SAYING(to_folder(&settings, nullptr), KDI_ERR_ARGUMENT, "format");
    FAILS(to_folder(nullptr, &cancels), KDI_ERR_CANCELLED);
    OK(to_folder(nullptr, nullptr));
    FAILS_SAYING(to_folder(nullptr, nullptr), KDI_ERR_IO, "open-ephys");
}
