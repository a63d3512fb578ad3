// What kdi.hpp adds for links, logging and bare images. KDI_DRIVER_DIR has the stand-in.
#include <atomic>

#include <kdi.hpp>

#include "small_device.h"

namespace {

struct Bench : kdi::Link {
    explicit Bench(std::shared_ptr<small_device> shared) : small(std::move(shared)) {}

    std::optional<std::uint32_t> read_register(const char *name) override {
        std::uint32_t value;
        small_read_register(small.get(), name, &value);
        return value;
    }
    bool write_register(const char *name, std::uint32_t value) override {
        return small_write_register(small.get(), name, value) == KDI_OK;
    }
    std::optional<std::size_t> read_stream(std::uint32_t which,
                                           kdi::Span<std::uint8_t> out) override {
        std::size_t size = 0;
        if (small_read_stream(small.get(), which, out.data, out.size, &size) != KDI_OK)
            throw std::runtime_error("unplugged");
        return size;
    }
    void send(const char *line, const char *envelope) override {
        small_send(small.get(), line, envelope);
    }
    std::size_t receive(kdi::Span<char> out) override {
        std::size_t size;
        small_receive(small.get(), out.data, out.size, &size);
        return size;
    }

    std::shared_ptr<small_device> small;
};

void a_link_is_owned_by_its_device_and_its_exception_ends_the_stream() {
    auto small = std::make_shared<small_device>();
    small->ending = KDI_END;
    {
        kdi::Device device = kdi::Device::over(std::make_unique<Bench>(small), "bench");
        CHECK(device.call("twice", {"4"})["n"].integer() == 8);
        kdi_stream_settings settings{};
        settings.lanes = 1;
        kdi::Stream stream(device, KDI_SAMPLES, settings);
        std::vector<std::int16_t> codes(32 * SMALL_FRAMES);
        CHECK(stream.read(kdi::Buffers(codes), kdi::no_timeout)->frames == SMALL_FRAMES);
        CHECK(codes.back() == SMALL_FRAMES - 1);
        kdi_status status = KDI_OK;
        try {
            CHECK(!stream.read(kdi::Buffers(codes), kdi::no_timeout));
        } catch (const kdi::Error &error) {
            status = error.status();
        }
        CHECK(status == KDI_ERR_DISCONNECTED && small.use_count() == 2);
    }
    CHECK(small.use_count() == 1);
}

void a_logger_lasts_as_long_as_its_object() {
    std::atomic<int> bindings{0};
    {
        kdi::Logger logger(KDI_LOG_INFO, [&](std::uint32_t, std::string_view message) {
            bindings += message.find("bound to") != message.npos;
            throw std::runtime_error("it must not reach the library");
        });
        kdi::Device device("sim");
    }
    kdi::Device device("sim:speed=max,dead=0xfffffffe,half_scale=1");
    CHECK(bindings == 1 && device.half_scale().size() == 1);
}

void an_attached_device_reads_and_commands_until_its_server_goes() {
    kdi::Device device("sim:dead=0xfffffffc");
    kdi::Stream own(device);
    auto server = std::make_optional<kdi::AttachServer>(device);
    kdi::Device attached(server->link());
    CHECK(attached.is_attached() && !device.is_attached());
    CHECK(attached.hello().board_id == device.hello().board_id);
    kdi::Stream stream(attached);
    std::vector<std::int16_t> codes(64 * 100);
    CHECK(stream.read(kdi::Buffers(codes), kdi::no_timeout)->frames == 100);
    stream.stop();
    server.reset();
    // A write to the closed connection must not raise SIGPIPE, which C programs do not ignore.
    kdi_hello hello;
    FAILS_SAYING(kdi_device_hello(attached.get(), &hello), KDI_ERR_DISCONNECTED, "has ended");
}

} // namespace

int main() {
    a_link_is_owned_by_its_device_and_its_exception_ends_the_stream();
    a_logger_lasts_as_long_as_its_object();
    an_attached_device_reads_and_commands_until_its_server_goes();
    const std::vector<std::uint8_t> image(100, 0xff);
    CHECK(kdi::Device::flash_image("usb3", image).info().gateware_sha == 0x0123abcd);
}
