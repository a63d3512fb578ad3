// Triggers, marks, the host's clock, metadata and probes: experiment SCRATCH_FOLDER PROBE_FILE
#include <filesystem>
#include <string>

#include <kdi.hpp>

#include "check.h"

using namespace std::chrono_literals;

namespace {

kdi_recorder_settings one_lane(double seconds) {
    kdi_recorder_settings settings{};
    settings.lanes = 1;
    settings.seconds = seconds;
    return settings;
}

void notes_come_back(const std::string &folder, const std::string &probe) {
    kdi::Device device("sim");
    FAILS_SAYING(kdi_device_mark(device.get(), "early"), KDI_ERR_ARGUMENT, "stream");
    kdi::Recorder recorder(device, folder + "-first", one_lane(0));
    while (recorder.progress().frames == 0)
        CHECK(!recorder.wait(10ms));
    std::filesystem::rename(folder + "-first", folder);
    while (!std::filesystem::exists(recorder.folder()))
        CHECK(!recorder.wait(10ms));

    const double first = device.host_time(1000000);
    device.mark("5 µg");
    device.mark("before", first);
    FAILS_SAYING(kdi_device_mark(device.get(), "\xff"), KDI_ERR_ARGUMENT, "UTF-8");
    FAILS_SAYING(kdi_device_mark_at(device.get(), "never", NAN), KDI_ERR_ARGUMENT, "host_time");
    CHECK(device.timestamp(first + 100) > device.timestamp(first + 50));
    kdi::set_meta(folder, "subject.id", "m17");
    CHECK(!kdi::set_probe(folder, probe));
    const kdi_progress summary = recorder.finish();
    CHECK(summary.marks == 2 && !summary.any_damage && summary.disk_seconds_left > 0);

    const kdi::Recording recording(folder);
    const auto marks = recording.marks();
    CHECK(marks.size() == 2 && marks[0].text == std::string("before"));
    CHECK(marks[1].text == std::string("5 µg") && std::abs(marks[0].host_time - first) < 1e-6);
    const auto ticks = static_cast<std::int64_t>(marks[1].timestamp) - recording.segment().first_tick;
    CHECK(std::abs(marks[1].seconds - ticks / 1e8) < 1e-9);
    CHECK(std::abs(recording.seconds(recording.host_time(100)) - 100) < 1e-5);
    CHECK(std::abs(recording.host_time(0) - first) < 60);
    const auto meta = recording.meta();
    CHECK(meta.size() == 1 && meta[0].key == std::string("subject.id"));
    CHECK(meta[0].value == std::string("m17"));
    const auto sites = recording.sites();
    CHECK(sites.size() == 3 && sites[2].lane_id == 0x11 && sites[2].channel == 1);
    CHECK(sites[2].position[1] == 25 && sites[2].contact_id == std::string("c"));
    CHECK(recording.info().trigger_line == 0);
}

void it_waits_for_a_trigger(const std::string &folder) {
    kdi::Device device("sim:speed=max,half_scale=1");
    kdi_recorder_settings settings = one_lane(0.1);
    settings.trigger_line = 3;
    settings.pre_roll_ms = 40;
    {
        kdi::Recorder no_input(device, folder, settings);
        CHECK(no_input.progress().waiting && no_input.warnings()[0].find("slot 1") != std::string::npos);
    }
    settings.ttl_slots = 1 << 1;
    kdi::Recorder recorder(device, folder, settings);
    CHECK(recorder.wait() && recorder.warnings()[0].find("half scale") != std::string::npos);
    const kdi_progress summary = recorder.finish();
    CHECK(!summary.waiting && summary.frames == 2963 && summary.ttl_edges == 4);

    const kdi::Recording recording(folder);
    const kdi_recording_info info = recording.info();
    CHECK(info.trigger_line == 3 && info.trigger_seconds >= 0.04 && info.trigger_seconds < 0.040034);
    const kdi_line_event edge = recording.edges()[0];
    CHECK(edge.line == 3 && edge.rising && std::abs(edge.seconds - info.trigger_seconds) < 1e-9);
}

void it_starts_in_the_past(const std::string &folder) {
    kdi::Device device("sim:speed=max");
    kdi_stream_settings keeping{};
    keeping.lanes = 1;
    keeping.history_ms = 1000;
    kdi::Stream digital(device, KDI_DIGITAL, keeping), samples(device, KDI_SAMPLES, keeping);
    std::vector<std::uint64_t> timestamps(9000);
    CHECK(samples.read(kdi::Buffers(timestamps), kdi::no_timeout)->frames == timestamps.size());
    kdi_recorder_settings settings = one_lane(0.2);
    settings.pre_roll_ms = 150;
    kdi::Recorder recorder(device, folder, settings);
    CHECK(recorder.wait() && recorder.warnings().empty() && !recorder.finish().any_damage);
    CHECK(kdi::Recording(folder).segment().first_tick < static_cast<std::int64_t>(timestamps.back()));
}

} // namespace

int main(int argc, char **argv) {
    CHECK(argc == 3);
    const std::string scratch = argv[1];
    notes_come_back(scratch + "/notes", argv[2]);
    it_waits_for_a_trigger(scratch + "/triggered");
    it_starts_in_the_past(scratch + "/past");

    double time;
    const kdi::Recording capture("vectors/capture.kdi");
    FAILS(kdi_recording_host_time(capture.get(), 0, &time), KDI_ERR_NOT_FOUND);
    CHECK(capture.marks().empty() && capture.meta().empty() && capture.sites().empty());
    return 0;
}
