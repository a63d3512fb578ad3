// What kdi.hpp adds to kdi.h: wrapper VECTORS_FOLDER SCRATCH_FOLDER
#include <array>
#include <chrono>
#include <cmath>
#include <fstream>
#include <functional>
#include <iterator>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

// What <windows.h> and Qt define. The header must bear it; libstdc++ cannot, so it comes first.
#define max(a, b) (((a) > (b)) ? (a) : (b))
#define min(a, b) (((a) < (b)) ? (a) : (b))
#define forever for (;;)
#define signals public
#define slots
#define emit
#include <kdi.hpp>
#undef max
#undef min

#include "check.h"

using namespace std::chrono_literals;

#define THROWS(statement, wanted)                                                                  \
    CHECK(thrown([&] { (void)(statement); }).status() == (wanted))

namespace {

template <class Action> kdi::Error thrown(Action action) {
    try {
        action();
    } catch (const kdi::Error &error) {
        CHECK(*error.what());
        return error;
    }
    return kdi::Error(KDI_OK);
}

std::vector<std::uint8_t> load(const char *folder, const char *name) {
    std::size_t size;
    std::unique_ptr<std::uint8_t, void (*)(void *)> bytes(read_file(folder, name, &size), free);
    return {bytes.get(), bytes.get() + size};
}

kdi_stream_settings one_lane(std::uint64_t frames) {
    kdi_stream_settings settings{};
    settings.lanes = 1;
    settings.frames = frames;
    return settings;
}

static_assert(!std::is_copy_constructible_v<kdi::Device>);
static_assert(std::is_nothrow_move_constructible_v<kdi::Stream>);
static_assert(!std::is_convertible_v<std::vector<std::uint8_t>, kdi::Span<const std::uint8_t>>,
              "a view of a temporary would dangle");
static_assert(!std::is_constructible_v<kdi::Stream, kdi::Device> &&
                  !std::is_constructible_v<kdi::Recorder, kdi::Device, std::string>,
              "a temporary device would end them at once");

/// As much of C++20's std::span as the header relies on.
struct View {
    using element_type = std::uint64_t;
    element_type *data() const { return first; }
    std::size_t size() const { return 1; }
    element_type *first;
};

void ranges_reach_every_frame_and_section(const char *vectors) {
    const std::vector<std::uint8_t> bytes = load(vectors, "capture.kdi");
    std::vector<std::int16_t> codes(64 * 128);
    std::size_t sections = 0;
    kdi::Decoder decoder;
    for (const kdi_event &event : decoder.feed(bytes)) {
        kdi::extract(event.block, codes);
        for (kdi::Frame frame : kdi::Frames(event.block))
            for (kdi::Section section : frame)
                sections += section.kind == KDI_KIND_RHD_MATRIX;
        const std::size_t last = event.block.frames - 1;
        kdi::Section matrix = kdi::Frames(event.block)[last].find(KDI_KIND_RHD_MATRIX);
        CHECK(codes[last * 128 + 127] + 32768 == static_cast<int>(matrix.value(32, 3)));
    }
    for ([[maybe_unused]] const kdi_event &event : decoder.finish())
        CHECK(false);
    CHECK(sections > 1000 && sections == decoder.counters().frames);

    const kdi::Frame frame = kdi::Frame::parse(bytes);
    std::array<float, 128> microvolts;
    std::uint64_t time[1];
    std::uint16_t word[1];
    kdi_aux aux[4];
    kdi::extract(frame.block, microvolts);
    kdi::extract(frame.block, View{time});
    kdi::extract(frame.block, aux);
    CHECK(time[0] == frame.header.timestamp && aux[3].supply == frame[0].value(34, 3));
    THROWS(kdi::extract(frame.block, word), KDI_ERR_MISSING_KIND);
    CHECK(microvolts[0] == (static_cast<float>(frame[0].value(1, 0)) - 32768) * 0.195f);
    CHECK(std::distance(frame.begin(), frame.end()) == 1 && frame[0].rate_hz() > 29629);
    THROWS(kdi::extract(frame.block, {codes.data(), 127}), KDI_ERR_CAPACITY);
    THROWS(frame[1], KDI_ERR_NOT_FOUND);
    THROWS(kdi::Frame::parse({nullptr, 40}), KDI_ERR_NULL);
}

void a_damaged_file_is_read_to_its_end(const std::string &vectors) {
    std::ifstream file(vectors + "/stream_length_flipped.bin", std::ios::binary);
    std::vector<std::int16_t> codes(64 * 1024);
    std::uint64_t frames = 0, lost = 0, rejects = 0;
    auto take = [&](kdi::Events events) {
        for (const kdi_event &event : events) {
            rejects += event.type == KDI_EVENT_REJECT;
            lost += event.block.lost;
            kdi::extract(event.block, codes);
            frames += event.block.frames;
        }
    };
    kdi::Decoder decoder;
    for (char bytes[65536]; file.read(bytes, sizeof bytes).gcount() > 0;)
        take(decoder.feed(bytes, static_cast<std::size_t>(file.gcount())));
    take(decoder.finish());
    CHECK(frames == 7 && lost == 1 && rejects == 1);
}

void a_loop_can_be_left_and_resumed(const char *vectors) {
    const std::vector<std::uint8_t> bytes = load(vectors, "stream_length_past_end.bin");
    kdi::Decoder first(1);
    std::size_t frames = 0;
    for (const kdi_event &event : first.feed(bytes)) {
        frames += event.block.frames;
        break;
    }
    THROWS(first.feed(bytes), KDI_ERR_ORDER);
    kdi::Decoder second = std::move(first);
    THROWS(first.counters(), KDI_ERR_NULL);
    for (const kdi_event &event : second.events())
        frames += event.block.frames;
    for (const kdi_event &event : second.finish())
        frames += event.block.frames;
    CHECK(frames == 7);
}

void commands_give_values_or_throw() {
    kdi::Device device("sim:speed=max,slots=1");
    device.set_rate(10000);
    device.set_cables({1.8});
    CHECK(device.info().nominal_rate == 10000 && device.hello().board_id == 0xa75);
    CHECK(device.power_up().ok && device.power_status().present == 1 && !device.boards().empty());
    device.adio_mode(0, KDI_MODE_ADC, KDI_MODE_OFF);
    CHECK(device.call("adio.adc", {"0", "0", "n=2"})["valid"][1].integer() == 1);
    CHECK(device.call("sys.hello")["kdi"].string() == "0.7");

    kdi::Error error = thrown([&] { device.adio_fb(1, true); });
    THROWS(device.set_miso_taps({1, 2}), KDI_ERR_ARGUMENT);
    CHECK(error.status() == KDI_ERR_REFUSED && error.token() == "not_present");
    CHECK(strstr(error.what(), "adio.fb"));

    try {
        device.unlock(KDI_TIER_SERVICE, [](std::string_view grant, kdi::Span<std::uint8_t>) {
            throw std::logic_error(std::string(grant));
        });
        CHECK(false);
    } catch (const std::logic_error &own) {
        CHECK(strstr(own.what(), "\"tier\":\"service\""));
    }
    kdi::Device moved = std::move(device);
    THROWS(device.hello(), KDI_ERR_NULL);
    THROWS(kdi::Device("nonsense"), KDI_ERR_ARGUMENT);
    THROWS(kdi::Device::flash("usb3", kdi_release{}), KDI_ERR_NULL);
}

void reads_fill_containers() {
    kdi::Device device("sim:speed=max");
    kdi::Stream stream(device, KDI_SAMPLES, one_lane(3000));
    std::array<std::int16_t, 32 * 100> codes;
    std::vector<float> microvolts(32 * 100);
    std::uint64_t times[100];
    auto chunk = stream.read(kdi::Buffers(codes, microvolts, times).by_channel(100), kdi::no_timeout);
    CHECK(chunk && chunk->frames == 100 && microvolts[3199] == codes[3199] * 0.195f);
    THROWS(stream.read(kdi::Buffers(kdi::Span<float>(microvolts.data(), 31)), 1h),
           KDI_ERR_CAPACITY);

    std::size_t visited = 0;
    chunk = stream.visit(100, 1min, [&](const kdi_block &block) { visited += block.frames; });
    CHECK(chunk && chunk->frames == 100 && visited == 100);
    THROWS(stream.visit(100, 1min, [](const kdi_block &block) { kdi::Frames{block}[100]; }),
           KDI_ERR_NOT_FOUND);

    kdi::Detector detector(stream.lanes(), stream.layout().rate_hz);
    while ((chunk = stream.read(kdi::Buffers(codes, times), 1min)))
        detector.push({codes.data(), chunk->frames * 32}, {times, chunk->frames});
    detector.finish();
    CHECK(detector.next().value().node_id < 32 && stream.totals().frames == 3000);
}

void timeouts_round_up_and_saturate() {
    using kdi::detail::milliseconds;
    CHECK(milliseconds(1ns) == 1 && milliseconds(1.5s) == 1500 && milliseconds(-1s) == 0);
    CHECK(milliseconds(std::chrono::hours::max()) == KDI_FOREVER);
}

void another_thread_cancels_a_read() {
    kdi::Device device("sim");
    device.set_rate(1000);
    kdi::Stream stream(device, KDI_SAMPLES, one_lane(0));
    std::vector<std::uint64_t> times(1'000'000);
    kdi::Buffers buffers(times);
    std::thread reader([&stream, buffers] {
        auto read_for_ever = [&] {
            while (stream.read(buffers, kdi::no_timeout)) {
            }
        };
        THROWS(read_for_ever(), KDI_ERR_CANCELLED);
    });
    stream.cancel();
    reader.join();
    stream.stop();
    while (stream.read(kdi::Buffers(times), kdi::no_timeout)) {
    }
    CHECK(stream.totals().frames > 0 && !stream.totals().any_damage);
}

void a_recorder_closes_itself(const std::string &scratch) {
    kdi::Device device("sim");
    device.set_rate(1000);
    kdi_recorder_settings settings{};
    settings.lanes = 1;
    kdi::Recorder(device, scratch + "/dropped", settings);
    kdi::Recorder recorder(device, scratch + "/finished", settings);
    CHECK(!recorder.wait(10ms) && recorder.progress().channels == 32);
    CHECK(recorder.finish().frames > 0);
    THROWS(recorder.finish(), KDI_ERR_NULL);

    kdi::Device replay("replay:" + scratch + "/dropped");
    CHECK(kdi::Stream(replay).layout().channels == 32);
}

void discovery_is_a_range(const std::string &scratch) {
    const std::string driver = scratch + "/driver";
    setenv("KDI_DISCOVERY_DIR", driver.c_str(), 1);
    kdi_options options{};
    options.driver_dir = driver.c_str();
    kdi::Discovery discovery(options);
    CHECK(discovery.end() - discovery.begin() == 1 && discovery.errors().empty());
    for (const kdi_found &found : discovery)
        CHECK(strcmp(kdi::Device(found.link, options).info().serial, found.serial) == 0);
}

} // namespace

int main(int argc, char **argv) {
    CHECK(argc == 3);
    discovery_is_a_range(argv[2]);
    ranges_reach_every_frame_and_section(argv[1]);
    a_damaged_file_is_read_to_its_end(argv[1]);
    a_loop_can_be_left_and_resumed(argv[1]);
    commands_give_values_or_throw();
    reads_fill_containers();
    timeouts_round_up_and_saturate();
    another_thread_cancels_a_read();
    a_recorder_closes_itself(argv[2]);
}
