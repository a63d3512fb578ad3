// libkdi for C++17. It wraps kdi.h, whose comments say what each call does.
//
// Handles close themselves and can be moved, errors are thrown as kdi::Error, timeouts are any
// std::chrono duration, and a buffer is any contiguous container. Const methods may run at the same
// time on several threads. To call a C function that is not wrapped, use get() and check().
//
// SPDX-License-Identifier: Apache-2.0
#ifndef KDI_HPP
#define KDI_HPP

#include <chrono>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <iterator>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "kdi.h"

namespace kdi {

/// what() names the cause.
class Error : public std::runtime_error {
public:
    /// Takes the rest from this thread's latest error.
    explicit Error(kdi_status status)
        : std::runtime_error(kdi_last_error()), status_(status), token_(kdi_last_token()),
          retryable_(kdi_last_retryable() != 0) {}

    kdi_status status() const noexcept { return status_; }
    const std::string &token() const noexcept { return token_; }
    bool retryable() const noexcept { return retryable_; }

private:
    kdi_status status_;
    std::string token_;
    bool retryable_;
};

/// Throws an error, and passes on any other status.
inline kdi_status check(kdi_status status) {
    if (status < 0)
        throw Error(status);
    return status;
}

using Timeout = std::chrono::duration<double, std::milli>;
// Qt makes a macro of `forever`, and <windows.h> of `max`.
inline constexpr Timeout no_timeout = (Timeout::max)();

/// A view of an array, a vector or the like. It cannot be made from a temporary one.
template <class T> struct Span {
    Span(T *first, std::size_t count) : data(first), size(count) {}
    template <class C, class = std::enable_if_t<
                           std::is_convertible_v<decltype(std::data(std::declval<C &>())), T *>>>
    Span(C &container) : Span(std::data(container), std::size(container)) {}
    /// A std::span owns nothing, so it may be a temporary.
    template <class View,
              class = std::enable_if_t<std::is_convertible_v<typename View::element_type *, T *>>>
    Span(View &&view) : Span(view.data(), view.size()) {}

    T *data;
    std::size_t size;
};

namespace detail {

/// Calls a C function whose last parameter is its result.
template <class Result, class Function, class... Args> Result get(Function function, Args... args) {
    Result result;
    check(function(args..., &result));
    return result;
}

/// Calls one that fills an array, with more room for as long as it asks for more.
template <class T, class Function, class... Args>
std::vector<T> list(Function function, Args... args) {
    std::vector<T> items(32);
    for (std::size_t count = 0;; items.resize(count)) {
        kdi_status status = function(args..., items.data(), items.size(), &count);
        if (status != KDI_ERR_CAPACITY || count <= items.size()) {
            check(status);
            items.resize(count);
            return items;
        }
    }
}

/// Rounds up, so that a short wait is still a wait.
inline std::uint32_t milliseconds(Timeout timeout) {
    double whole = std::ceil(timeout.count());
    return whole >= KDI_FOREVER ? KDI_FOREVER : whole > 0 ? static_cast<std::uint32_t>(whole) : 0;
}

/// Walks owner[0], owner[1] and so on.
template <class Owner, class Item> struct Iterator {
    using iterator_category = std::input_iterator_tag;
    using value_type = Item;
    using difference_type = std::ptrdiff_t;
    using pointer = void;
    using reference = Item;

    Item operator*() const { return (*owner)[index]; }
    Iterator &operator++() { return ++index, *this; }
    Iterator operator++(int) { return {owner, index++}; }
    bool operator==(const Iterator &other) const { return index == other.index; }
    bool operator!=(const Iterator &other) const { return index != other.index; }

    const Owner *owner;
    std::size_t index;
};

/// Catches a callback's exception, which must not cross the library, to rethrow it afterwards.
template <class Function> struct Callback {
    template <class Call> bool run(Call call) noexcept {
        try {
            if (!thrown)
                call(function);
        } catch (...) {
            thrown = std::current_exception();
        }
        return !thrown;
    }
    kdi_status rethrow(kdi_status status) const {
        if (thrown)
            std::rethrow_exception(thrown);
        return status;
    }

    Function &function;
    std::exception_ptr thrown;
};

struct Close {
    void operator()(kdi_discovery *handle) const { kdi_discovery_close(handle); }
    void operator()(kdi_device *handle) const { kdi_device_close(handle); }
    void operator()(kdi_attach_server *handle) const { kdi_attach_close(handle); }
    void operator()(kdi_stream *handle) const { kdi_stream_close(handle); }
    void operator()(kdi_recorder *handle) const { kdi_recorder_close(handle, nullptr); }
    void operator()(kdi_recording *handle) const { kdi_recording_close(handle); }
    void operator()(kdi_source *handle) const { kdi_source_close(handle); }
    void operator()(kdi_detector *handle) const { kdi_detector_close(handle); }
};

template <class T> class Handle {
public:
    /// The C handle, which is null after a move.
    T *get() const noexcept { return handle_.get(); }

protected:
    template <class Function, class... Args>
    explicit Handle(Function open, Args... args) : handle_(detail::get<T *>(open, args...)) {}

    std::unique_ptr<T, Close> handle_;
};

} // namespace detail

// ==== Frames and the stream decoder ==============================================================

struct Section : kdi_section {
    kdi_lane lane(std::size_t position) const {
        return detail::get<kdi_lane>(kdi_section_lane, this, position);
    }
    std::uint64_t value(std::size_t row, std::size_t position) const {
        return detail::get<std::uint64_t>(kdi_section_value, this, row, position);
    }
    double rate_hz() const { return kdi_rate_hz(cadence); }
};

/// A range of its sections.
struct Frame : kdi_frame {
    static Frame parse(const void *bytes, std::size_t size) {
        Frame frame;
        check(kdi_frame_parse(static_cast<const std::uint8_t *>(bytes), size, &frame, nullptr));
        return frame;
    }
    static Frame parse(Span<const std::uint8_t> bytes) { return parse(bytes.data, bytes.size); }
    Section find(std::uint8_t kind) const {
        return detail::get<Section>(kdi_frame_find, this, kind);
    }
    Section operator[](std::size_t index) const {
        return detail::get<Section>(kdi_frame_section, this, index);
    }
    detail::Iterator<Frame, Section> begin() const { return {this, 0}; }
    detail::Iterator<Frame, Section> end() const { return {this, sections}; }
};

/// A range of a block's frames.
struct Frames : kdi_block {
    explicit Frames(const kdi_block &block) : kdi_block(block) {}

    Frame operator[](std::size_t index) const {
        return detail::get<Frame>(kdi_block_frame, this, index);
    }
    detail::Iterator<Frames, Frame> begin() const { return {this, 0}; }
    detail::Iterator<Frames, Frame> end() const { return {this, frames}; }
};

/// The array's type says what to extract: codes, microvolts, aux, digital words or timestamps.
inline void extract(const kdi_block &block, Span<std::int16_t> codes,
                    std::size_t stride = KDI_INTERLEAVED) {
    check(kdi_extract_i16(&block, stride, codes.data, codes.size));
}
inline void extract(const kdi_block &block, Span<float> out, std::size_t stride = KDI_INTERLEAVED,
                    float scale = static_cast<float>(KDI_AMPLIFIER_MICROVOLTS)) {
    check(kdi_extract_f32(&block, stride, scale, out.data, out.size));
}
inline void extract(const kdi_block &block, Span<kdi_aux> aux) {
    check(kdi_extract_aux(&block, aux.data, aux.size));
}
inline void extract(const kdi_block &block, Span<std::uint16_t> digital) {
    check(kdi_extract_digital(&block, digital.data, digital.size));
}
inline void extract(const kdi_block &block, Span<std::uint64_t> timestamps) {
    check(kdi_extract_timestamps(&block, timestamps.data, timestamps.size));
}

/// A range of a decoder's events, each of them frames or damage.
struct Events {
    struct End {};
    class Iterator {
    public:
        Iterator(kdi_decoder *from, std::size_t most) : decoder_(from), max_frames_(most) {
            ++*this;
        }
        const kdi_event &operator*() const { return event_; }
        void operator++() { status_ = check(kdi_decoder_next(decoder_, max_frames_, &event_)); }
        bool operator!=(End) const { return status_ == KDI_OK; }

    private:
        kdi_decoder *decoder_;
        std::size_t max_frames_;
        kdi_status status_;
        kdi_event event_;
    };

    Iterator begin() const { return {decoder, max_frames}; }
    End end() const { return {}; }

    kdi_decoder *decoder;
    std::size_t max_frames;
};

/// `for (const kdi_event &event : decoder.feed(bytes))`, and the same with finish() at the end.
class Decoder {
public:
    /// No block has more than max_frames frames.
    explicit Decoder(std::size_t max_frames = 64, std::size_t carry = KDI_HOST_CARRY_BYTES)
        : max_frames_(max_frames), carry_(new std::uint8_t[carry]), decoder_(new kdi_decoder) {
        check(kdi_decoder_init(get(), carry_.get(), carry));
    }
    /// Takes a buffer of any byte type, as fread or an istream fills it.
    [[nodiscard]] Events feed(const void *bytes, std::size_t size) {
        check(kdi_decoder_feed(get(), static_cast<const std::uint8_t *>(bytes), size));
        return events();
    }
    [[nodiscard]] Events feed(Span<const std::uint8_t> bytes) {
        return feed(bytes.data, bytes.size);
    }
    [[nodiscard]] Events finish() {
        check(kdi_decoder_finish(get()));
        return events();
    }
    /// The events that are left after a loop was ended early.
    [[nodiscard]] Events events() { return {get(), max_frames_}; }
    kdi_counters counters() const { return detail::get<kdi_counters>(kdi_decoder_counters, get()); }
    kdi_decoder *get() const noexcept { return decoder_.get(); }

private:
    std::size_t max_frames_;
    std::unique_ptr<std::uint8_t[]> carry_;
    std::unique_ptr<kdi_decoder> decoder_;
};

/// A JSON value, such as a reply: `reply["codes"][0].integer()`.
struct Json {
    Json operator[](const std::string &key) const {
        return of(detail::get<kdi_text>(kdi_json_member, view(), key.c_str()));
    }
    Json operator[](std::size_t index) const {
        return of(detail::get<kdi_text>(kdi_json_element, view(), index));
    }
    std::uint64_t integer() const { return detail::get<std::uint64_t>(kdi_json_integer, view()); }
    std::string string() const {
        std::string out(text.size(), '\0');
        check(kdi_json_string(view(), out.data(), out.size()));
        return out.c_str();
    }
    static Json of(kdi_text view) { return {std::string(view.data, view.size)}; }
    kdi_text view() const { return {text.data(), text.size()}; }

    std::string text;
};

// ==== The host ===================================================================================

/// A range of the devices that were found.
struct Discovery : detail::Handle<kdi_discovery> {
    explicit Discovery(const kdi_options &options = {}) : Handle(kdi_discover, &options) {}

    const kdi_found *begin() const { return get() ? get()->devices : nullptr; }
    const kdi_found *end() const { return get() ? get()->devices + get()->device_count : nullptr; }
    std::vector<std::string> errors() const {
        return get() ? std::vector<std::string>(get()->errors, get()->errors + get()->error_count)
                     : std::vector<std::string>();
    }
};

inline kdi_manifest verify(const kdi_release &release) {
    return detail::get<kdi_manifest>(kdi_release_verify, &release);
}

/// Gets the library's messages while it lives, on any thread. Have only one at a time.
class Logger {
public:
    using Function = std::function<void(std::uint32_t level, std::string_view message)>;

    Logger(std::uint32_t level, Function function) : function_(std::move(function)) {
        auto relay = [](void *context, std::uint32_t severity, const char *message) {
            detail::Callback<Function>{*static_cast<Function *>(context), {}}.run(
                [&](Function &log) { log(severity, message); });
        };
        check(kdi_set_logger(level, relay, &function_));
    }
    Logger(const Logger &) = delete;
    Logger &operator=(const Logger &) = delete;
    ~Logger() { kdi_set_logger(0, nullptr, nullptr); }

private:
    Function function_;
};

/// A link of your own, for Device::over. See kdi_link. An exception means that the device has gone.
struct Link {
    virtual ~Link() = default;
    virtual void poll() {}
    /// Gives nothing if the device lacks the register.
    virtual std::optional<std::uint32_t> read_register(const char *name) = 0;
    /// Gives false if the device lacks the register.
    virtual bool write_register(const char *name, std::uint32_t value) = 0;
    /// Gives the number of bytes written to out, or nothing if no more will ever come.
    virtual std::optional<std::size_t> read_stream(std::uint32_t which, Span<std::uint8_t> out) = 0;
    virtual void send(const char * /*line*/, const char * /*envelope*/) {}
    /// Gives the size of the reply written to out, or 0.
    virtual std::size_t receive(Span<char> /*out*/) { return 0; }

    std::string serial;
    bool is_patient = false;
};

namespace detail {

template <class Call> kdi_status on_link(void *context, Call call) noexcept {
    try {
        return call(*static_cast<Link *>(context));
    } catch (...) {
        return KDI_ERR_DISCONNECTED;
    }
}

template <class T> kdi_status give(std::optional<T> result, T *out, kdi_status otherwise) {
    return result ? (*out = *result, KDI_OK) : otherwise;
}

inline kdi_link callbacks_of(Link &own, const char *link_name) {
    kdi_link calls{};
    calls.context = &own;
    calls.name = link_name;
    calls.serial = own.serial.empty() ? nullptr : own.serial.c_str();
    calls.is_patient = own.is_patient;
    calls.poll = [](void *self) {
        return on_link(self, [](Link &link) { return link.poll(), KDI_OK; });
    };
    calls.read_register = [](void *self, const char *name, std::uint32_t *value) {
        return on_link(self, [&](Link &link) {
            return give(link.read_register(name), value, KDI_ERR_NOT_FOUND);
        });
    };
    calls.write_register = [](void *self, const char *name, std::uint32_t value) {
        return on_link(self, [&](Link &link) {
            return link.write_register(name, value) ? KDI_OK : KDI_ERR_NOT_FOUND;
        });
    };
    calls.read_stream = [](void *self, std::uint32_t which, std::uint8_t *out, std::size_t room,
                           std::size_t *size) {
        return on_link(self, [&](Link &link) {
            return give(link.read_stream(which, {out, room}), size, KDI_END);
        });
    };
    calls.send = [](void *self, const char *line, const char *envelope) {
        return on_link(self, [&](Link &link) { return link.send(line, envelope), KDI_OK; });
    };
    calls.receive = [](void *self, char *out, std::size_t room, std::size_t *size) {
        return on_link(self, [&](Link &link) { return *size = link.receive({out, room}), KDI_OK; });
    };
    calls.close = [](void *self) { delete static_cast<Link *>(self); };
    return calls;
}

} // namespace detail

struct Device : detail::Handle<kdi_device> {
    explicit Device(const std::string &link = "usb3", const kdi_options &options = {})
        : Handle(kdi_device_open, link.c_str(), &options) {}
    static Device flash(const std::string &link, const kdi_release &release,
                        const kdi_options &options = {}) {
        return Device(link, release, options);
    }
    static Device flash_image(const std::string &link, Span<const std::uint8_t> image,
                              const kdi_options &options = {}) {
        return Device(link, image, options);
    }
    static Device over(std::unique_ptr<Link> link, const std::string &name,
                       const kdi_options &options = {}) {
        if (!link)
            throw std::invalid_argument("the link is null");
        Device device(Supplied{}, detail::callbacks_of(*link, name.c_str()), options);
        static_cast<void>(link.release());
        return device;
    }

    kdi_device_info info() const {
        return detail::get<kdi_device_info>(kdi_device_describe, get());
    }
    bool is_attached() const {
        return detail::get<std::uint8_t>(kdi_device_is_attached, get()) != 0;
    }
    void set_rate(std::uint32_t rate) const { check(kdi_device_set_rate(get(), rate)); }
    void set_cables(const std::vector<double> &metres) const {
        check(kdi_device_set_cables(get(), metres.data(), metres.size()));
    }
    void set_miso_taps(const std::vector<std::uint8_t> &taps) const {
        check(kdi_device_set_miso_taps(get(), taps.data(), taps.size()));
    }
    std::vector<kdi_lane> half_scale() const {
        return detail::list<kdi_lane>(kdi_device_half_scale, get());
    }

    Json call(const std::string &name, const std::vector<std::string> &args = {}) const {
        std::vector<const char *> words;
        for (const std::string &arg : args)
            words.push_back(arg.c_str());
        char out[KDI_MAX_REPLY_BYTES];
        return Json::of(detail::get<kdi_text>(kdi_device_call, get(), name.c_str(), words.data(),
                                              words.size(), out, sizeof out));
    }
    /// `sign(std::string_view grant, kdi::Span<uint8_t> signature)` fills the signature, or throws.
    template <class Sign> void unlock(std::uint8_t tier, Sign sign) const {
        detail::Callback<Sign> callback{sign, {}};
        auto relay = [](void *context, const std::uint8_t *grant, std::size_t size,
                        std::uint8_t *signature, std::size_t capacity) -> std::int32_t {
            return !static_cast<detail::Callback<Sign> *>(context)->run([&](Sign &function) {
                function(std::string_view(reinterpret_cast<const char *>(grant), size),
                         Span<std::uint8_t>(signature, capacity));
            });
        };
        check(callback.rethrow(kdi_device_unlock(get(), tier, relay, &callback)));
    }
    kdi_hello hello() const { return detail::get<kdi_hello>(kdi_device_hello, get()); }
    std::vector<kdi_board> boards(std::uint8_t slot = KDI_MAIN_BUS) const {
        return detail::list<kdi_board>(kdi_device_boards, get(), slot);
    }
    kdi_power power_status() const {
        return detail::get<kdi_power>(kdi_device_power_status, get());
    }
    kdi_power power_up() const { return detail::get<kdi_power>(kdi_device_power_up, get()); }
    void adio_mode(std::uint8_t slot, std::uint8_t ch1, std::uint8_t ch2) const {
        check(kdi_device_adio_mode(get(), slot, ch1, ch2));
    }
    void adio_fb(std::uint8_t slot, bool on) const { check(kdi_device_adio_fb(get(), slot, on)); }
    std::uint8_t adio_dout(std::uint8_t slot, std::uint8_t levels) const {
        return detail::get<std::uint8_t>(kdi_device_adio_dout, get(), slot, levels);
    }
    void adio_adc(std::uint8_t slot, std::uint8_t channel, Span<kdi_conversion> out) const {
        check(kdi_device_adio_adc(get(), slot, channel, out.data, out.size));
    }

    void mark(const std::string &text) const { check(kdi_device_mark(get(), text.c_str())); }
    void mark(const std::string &text, double time) const {
        check(kdi_device_mark_at(get(), text.c_str(), time));
    }
    double host_time(std::uint64_t tick) const {
        return detail::get<double>(kdi_device_host_time, get(), tick);
    }
    std::uint64_t timestamp(double time) const {
        return detail::get<std::uint64_t>(kdi_device_timestamp, get(), time);
    }

private:
    Device(const std::string &link, const kdi_release &release, const kdi_options &options)
        : Handle(kdi_device_flash, link.c_str(), &release, &options) {}
    Device(const std::string &link, Span<const std::uint8_t> image, const kdi_options &options)
        : Handle(kdi_device_flash_image, link.c_str(), image.data, image.size, &options) {}
    struct Supplied {};
    Device(Supplied, const kdi_link &calls, const kdi_options &options)
        : Handle(kdi_device_open_link, &calls, &options) {}
};

/// While it lives, other processes can open the link "attach".
struct AttachServer : detail::Handle<kdi_attach_server> {
    explicit AttachServer(const Device &device, const std::string &recording_folder = {})
        : Handle(kdi_attach_serve, device.get(),
                 recording_folder.empty() ? nullptr : recording_folder.c_str()) {}
    explicit AttachServer(Device &&, const std::string & = {}) = delete;

    std::string link() const { return detail::get<const char *>(kdi_attach_link, get()); }
};

/// The arrays for a read, each known by its type: codes, microvolts, aux, digital or timestamps.
struct Buffers : kdi_buffers {
    template <class... Arrays,
              class = std::enable_if_t<!(std::is_same_v<std::decay_t<Arrays>, Buffers> || ...)>>
    explicit Buffers(Arrays &&...arrays) : kdi_buffers{} {
        (add(std::forward<Arrays>(arrays)), ...);
    }
    /// Channel-major: sample `frame` of a channel is at [channel * frames + frame].
    Buffers by_channel(std::size_t frames) const {
        Buffers copy = *this;
        copy.stride = frames;
        return copy;
    }

private:
    void add(Span<std::int16_t> to) { codes = to.data, codes_capacity = to.size; }
    void add(Span<float> to) { microvolts = to.data, microvolts_capacity = to.size; }
    void add(Span<kdi_aux> to) { aux = to.data, aux_capacity = to.size; }
    void add(Span<std::uint16_t> to) { digital = to.data, digital_capacity = to.size; }
    void add(Span<std::uint64_t> to) { timestamps = to.data, timestamps_capacity = to.size; }
};

/// A read gives no chunk once the stream has ended, and a chunk of 0 frames if its time ran out.
struct Stream : detail::Handle<kdi_stream> {
    explicit Stream(const Device &device, std::uint32_t which = KDI_SAMPLES,
                    const kdi_stream_settings &settings = {})
        : Handle(kdi_stream_start, device.get(), which, &settings) {}
    /// A temporary device would close, and so end the stream, at once.
    explicit Stream(Device &&, std::uint32_t = 0, const kdi_stream_settings & = {}) = delete;

    kdi_layout layout() const { return detail::get<kdi_layout>(kdi_stream_layout, get()); }
    std::vector<kdi_lane> lanes() const { return detail::list<kdi_lane>(kdi_stream_lanes, get()); }

    [[nodiscard]] std::optional<kdi_chunk> read(const kdi_buffers &buffers, Timeout timeout) const {
        kdi_chunk chunk;
        return unless_ended(kdi_stream_read(get(), &buffers, detail::milliseconds(timeout), &chunk),
                            chunk);
    }
    /// `visitor(const kdi_block &)` borrows each block. If it throws, it is not called for the
    /// rest of the chunk, whose frames still count as read.
    template <class Visit>
    [[nodiscard]] std::optional<kdi_chunk> visit(std::size_t max_frames, Timeout timeout,
                                                 Visit visitor) const {
        detail::Callback<Visit> callback{visitor, {}};
        auto relay = [](void *context, const kdi_block *block) {
            static_cast<detail::Callback<Visit> *>(context)->run(
                [&](Visit &function) { function(*block); });
        };
        kdi_chunk chunk;
        kdi_status status = kdi_stream_visit(get(), max_frames, detail::milliseconds(timeout),
                                             relay, &callback, &chunk);
        return unless_ended(callback.rethrow(status), chunk);
    }
    kdi_totals totals() const { return detail::get<kdi_totals>(kdi_stream_totals, get()); }
    /// A file descriptor, or on Windows a HANDLE, that is raised while `frames` are waiting.
    std::int64_t notifier(std::size_t frames = 1) const {
        return detail::get<std::int64_t>(kdi_stream_notifier, get(), frames);
    }
    void cancel() const { check(kdi_stream_cancel(get())); }
    void stop() const { check(kdi_stream_stop(get())); }

private:
    static std::optional<kdi_chunk> unless_ended(kdi_status status, const kdi_chunk &chunk) {
        return check(status) == KDI_END ? std::nullopt : std::optional(chunk);
    }
};

/// The destructor also ends the recording cleanly, but only finish() can report a failure.
struct Recorder : detail::Handle<kdi_recorder> {
    Recorder(const Device &device, const std::string &folder,
             const kdi_recorder_settings &settings = {})
        : Handle(kdi_recorder_start, device.get(), folder.c_str(), &settings) {}
    /// A temporary device would close, and so end the recording, at once.
    Recorder(Device &&, const std::string &, const kdi_recorder_settings & = {}) = delete;

    kdi_progress progress() const {
        return detail::get<kdi_progress>(kdi_recorder_progress, get());
    }
    std::vector<std::string> warnings() const {
        auto texts = detail::list<const char *>(kdi_recorder_warnings, get());
        return {texts.begin(), texts.end()};
    }
    std::string folder() const { return detail::get<const char *>(kdi_recorder_folder, get()); }
    /// Whether it has ended.
    bool wait(Timeout timeout = no_timeout) const {
        return check(kdi_recorder_wait(get(), detail::milliseconds(timeout))) == KDI_OK;
    }
    void stop() const { check(kdi_recorder_stop(get())); }
    kdi_progress finish() {
        return detail::get<kdi_progress>(kdi_recorder_close, handle_.release());
    }
};

inline void set_meta(const std::string &folder, const std::string &key, const std::string &value) {
    check(kdi_meta_set(folder.c_str(), key.c_str(), value.c_str()));
}
/// Gives false if the wiring names a channel that the recording lacks.
inline bool set_probe(const std::string &folder, const std::string &path) {
    return !detail::get<std::uint32_t>(kdi_probe_set, folder.c_str(), path.c_str());
}

/// `watcher` can follow the work and cancel it.
inline kdi_sizes compress(const std::string &input, const std::string &output,
                          const kdi_watcher &watcher = {}) {
    return detail::get<kdi_sizes>(kdi_compress, input.c_str(), output.c_str(), &watcher);
}
inline kdi_sizes decompress(const std::string &input, const std::string &output,
                            const kdi_watcher &watcher = {}) {
    return detail::get<kdi_sizes>(kdi_decompress, input.c_str(), output.c_str(), &watcher);
}
inline kdi_sizes compress_in_place(const std::string &folder, const kdi_watcher &watcher = {}) {
    return detail::get<kdi_sizes>(kdi_compress_in_place, folder.c_str(), &watcher);
}

/// `part` chooses the channels, the time and the filters.
inline kdi_verdict export_to(const std::string &input, const std::string &output,
                             const kdi_export_settings &settings = {},
                             const kdi_source_options &part = {}, const kdi_watcher &watcher = {}) {
    return detail::get<kdi_verdict>(kdi_export, input.c_str(), output.c_str(), &settings, &part,
                                    &watcher);
}

/// Filtered samples. A read gives nothing at the end, and 0 rows if its time ran out.
struct Source : detail::Handle<kdi_source> {
    explicit Source(const std::string &path, const kdi_source_options &options = {})
        : Handle(kdi_source_open, path.c_str(), &options) {}
    explicit Source(const Device &device, const kdi_stream_settings &settings = {},
                    const kdi_source_options &options = {})
        : Handle(kdi_source_start, device.get(), &settings, &options) {}
    /// A temporary device would close, and so end the stream, at once.
    explicit Source(Device &&, const kdi_stream_settings & = {},
                    const kdi_source_options & = {}) = delete;

    [[nodiscard]] std::optional<kdi_samples> read(Timeout timeout = no_timeout) {
        kdi_samples samples{};
        kdi_status status = kdi_source_read(get(), detail::milliseconds(timeout), &samples);
        return check(status) == KDI_END ? std::nullopt : std::optional(samples);
    }
    kdi_totals totals() const { return detail::get<kdi_totals>(kdi_source_totals, get()); }
};

struct Detector : detail::Handle<kdi_detector> {
    Detector(const std::vector<kdi_lane> &lanes, double rate_hz,
             const kdi_detector_settings &settings = {})
        : Handle(kdi_detector_open, lanes.data(), lanes.size(), rate_hz, &settings) {}
    /// For the segment that `samples` are of.
    explicit Detector(const kdi_samples &samples, const kdi_detector_settings &settings = {})
        : Handle(kdi_detector_open_nodes, samples.node_ids, samples.channels, samples.rate_hz,
                 &settings) {}

    void push(const Source &source) { check(kdi_detector_push_source(get(), source.get())); }
    void push(Span<const std::int16_t> codes, Span<const std::uint64_t> timestamps) {
        check(kdi_detector_push(get(), codes.data, codes.size, timestamps.data, timestamps.size));
    }
    void finish() { check(kdi_detector_finish(get())); }
    std::optional<kdi_spike> next() {
        kdi_spike spike;
        return check(kdi_detector_next(get(), &spike)) == KDI_OK ? std::optional(spike)
                                                                 : std::nullopt;
    }
    std::vector<float> waveform() const {
        return detail::list<float>(kdi_detector_waveform, get());
    }
    std::uint64_t unsearched() const {
        return detail::get<std::uint64_t>(kdi_detector_unsearched, get());
    }
};

// ==== Reading a recording at random ==============================================================

/// Some samples of a recording: by default of every channel of its first segment, interleaved.
struct Slice : kdi_slice {
    Slice(std::uint64_t first, std::uint64_t count) : kdi_slice{} {
        first_sample = first, samples = count;
    }
    Slice &of_segment(std::size_t index) { return segment = index, *this; }
    /// The indices must outlive the slice.
    Slice &of_channels(Span<const std::size_t> indices) {
        static const std::size_t none = 0; // An empty vector's data is null, which means all.
        channels = indices.data ? indices.data : &none, channel_count = indices.size;
        return *this;
    }
    Slice &by_channel(std::size_t room) { return stride = room, *this; }
};

class Recording : public detail::Handle<kdi_recording> {
public:
    explicit Recording(const std::string &path) : Handle(kdi_recording_open, path.c_str()) {}

    kdi_recording_info info() const {
        return detail::get<kdi_recording_info>(kdi_recording_describe, get());
    }
    void refresh() const { check(kdi_recording_refresh(get())); }
    kdi_verdict verdict() const { return detail::get<kdi_verdict>(kdi_recording_verdict, get()); }
    kdi_segment segment(std::size_t index = 0) const {
        return detail::get<kdi_segment>(kdi_recording_segment, get(), index);
    }
    std::vector<kdi_lane> lanes(std::size_t segment = 0) const {
        return detail::list<kdi_lane>(kdi_recording_lanes, get(), segment);
    }
    std::vector<kdi_gap> gaps(std::size_t segment = 0) const {
        return detail::list<kdi_gap>(kdi_recording_gaps, get(), segment);
    }
    std::vector<kdi_line_event> edges(std::size_t segment = 0) const {
        return detail::list<kdi_line_event>(kdi_recording_edges, get(), segment);
    }

    /// The strings in these three belong to the recording, so it cannot be a temporary.
    std::vector<kdi_mark> marks() const & {
        return detail::list<kdi_mark>(kdi_recording_marks, get());
    }
    std::vector<kdi_meta> meta() const & {
        return detail::list<kdi_meta>(kdi_recording_meta, get());
    }
    std::vector<kdi_site> sites() const & {
        return detail::list<kdi_site>(kdi_recording_sites, get());
    }
    void marks() const && = delete;
    void meta() const && = delete;
    void sites() const && = delete;
    double host_time(double from_start) const {
        return detail::get<double>(kdi_recording_host_time, get(), from_start);
    }
    double seconds(double time) const {
        return detail::get<double>(kdi_recording_seconds, get(), time);
    }

    /// Reads codes or microvolts, and gives the gaps among them.
    std::vector<kdi_gap> read(const kdi_slice &slice, Span<std::int16_t> codes) const {
        return read(kdi_recording_read_i16, slice, codes);
    }
    std::vector<kdi_gap> read(const kdi_slice &slice, Span<float> microvolts) const {
        return read(kdi_recording_read_f32, slice, microvolts);
    }

private:
    template <class Function, class T>
    std::vector<kdi_gap> read(Function function, kdi_slice slice, Span<T> out) const {
        return detail::list<kdi_gap>([&](kdi_gap *found, std::size_t room, std::size_t *count) {
            slice.gaps = found, slice.gaps_capacity = room;
            kdi_status status = check(function(get(), &slice, out.data, out.size, count));
            return *count > room ? KDI_ERR_CAPACITY : status;
        });
    }
};

} // namespace kdi

#endif // KDI_HPP
