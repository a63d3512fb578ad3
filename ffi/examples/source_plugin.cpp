// The shape of a source plugin for an acquisition program, such as Open Ephys.
//
// The program polls it on a thread that must not wait. The user may change the lanes, and the
// device may be unplugged and come back. Whatever waits is therefore done on another thread.
//
//   c++ -std=c++17 source_plugin.cpp $(pkg-config --cflags --libs kdi) -pthread -o source_plugin
//   ./source_plugin sim:unplug=1s
#include <future>
#include <iostream>
#include <thread>

#include <kdi.hpp>

using namespace std::chrono_literals;

// What the program offers its plugins.
struct Host {
    virtual ~Host() = default;
    // The next samples do not follow on from the last, and may have other channels.
    virtual void begin(const kdi_layout &layout) = 0;
    virtual void push(const float *microvolts, const kdi_chunk &chunk) = 0;
    virtual void show(const char *problem) = 0;
};

class Source {
public:
    Source(Host &host, std::string link) : host_(host), link_(std::move(link)) {}

    // A mask, or 0 for every lane that has a chip. It takes effect at the next poll.
    void set_lanes(std::uint32_t lanes) { lanes_ = lanes; }

    // Passes on what has arrived, and never waits.
    void poll() try {
        if (starting_.valid()) {
            if (starting_.wait_for(0s) == std::future_status::ready) {
                session_ = starting_.get();
                host_.begin(session_->stream->layout());
            }
        } else if (!session_ || session_->lanes != lanes_) {
            restart(false);
        } else {
            drain();
        }
    } catch (const kdi::Error &error) {
        host_.show(error.what());
        restart(true);
    }

private:
    static constexpr std::size_t chunk_frames = 1024;

    struct Session {
        explicit Session(const std::string &link) : device(link) {}

        kdi::Device device;
        std::optional<kdi::Stream> stream;
        std::uint32_t lanes = 0;
        std::vector<float> microvolts;
    };

    void drain() {
        // A read with a timeout of 0 neither waits nor allocates.
        while (auto chunk = session_->stream->read(kdi::Buffers(session_->microvolts), 0s)) {
            if (chunk->layout_changed)
                host_.begin(session_->stream->layout());
            if (chunk->frames > 0 || chunk->lost.total > 0)
                host_.push(session_->microvolts.data(), *chunk);
            if (chunk->frames < chunk_frames)
                return;
        }
        host_.show("the stream has ended");
        restart(true);
    }

    // Closing waits too, so the old session goes to the other thread.
    void restart(bool reconnect) {
        auto start = [reconnect, link = link_, lanes = lanes_](std::unique_ptr<Session> session) {
            if (reconnect) {
                session.reset();
                std::this_thread::sleep_for(200ms);
            }
            if (!session)
                session = std::make_unique<Session>(link);
            // The lanes can change only while no reader has the stream.
            session->stream.reset();
            kdi_stream_settings settings{};
            settings.lanes = session->lanes = lanes;
            session->stream.emplace(session->device, KDI_SAMPLES, settings);
            session->microvolts.resize(chunk_frames * session->stream->layout().channels);
            return session;
        };
        starting_ = std::async(std::launch::async, start, std::move(session_));
    }

    Host &host_;
    std::string link_;
    std::uint32_t lanes_ = 0;
    std::unique_ptr<Session> session_;
    std::future<std::unique_ptr<Session>> starting_;
};

// A program that only tells what happens.
struct Console : Host {
    void begin(const kdi_layout &layout) override {
        std::cout << layout.channels << " channels at " << layout.rate_hz << " Hz" << std::endl;
        frames = 0;
    }
    void push(const float *, const kdi_chunk &chunk) override {
        if (chunk.lost.total > 0)
            std::cout << chunk.lost.total << " frames lost" << std::endl;
        frames += chunk.frames;
    }
    void show(const char *problem) override {
        std::cout << problem << std::endl;
        frames = 0;
        problems++;
    }

    std::size_t frames = 0, problems = 0;
};

int main(int argc, char **argv) {
    Console console;
    Source source(console, argc > 1 ? argv[1] : "usb3");
    auto poll_until = [&](auto condition) {
        for (; !condition(); std::this_thread::sleep_for(5ms))
            source.poll();
    };
    auto has_data = [&] { return console.frames >= 3000; };

    source.set_lanes(0x1);
    poll_until(has_data);
    source.set_lanes(0xf);
    console.frames = 0;
    poll_until(has_data);

    std::cout << "now unplug the device, and plug it in again" << std::endl;
    poll_until([&, before = console.problems] { return console.problems > before; });
    poll_until(has_data);
    std::cout << "reconnected" << std::endl;
}
