// A read with a timeout of 0 allocates nothing, whatever it gives and with a logger too. It counts by
// replacing glibc's allocator, so it cannot run under a sanitizer.
#define _POSIX_C_SOURCE 200809L
#include <poll.h>

#include "check.h"

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *memory, size_t size);

static __thread size_t allocations;

void *malloc(size_t size) { return allocations++, __libc_malloc(size); }
void *calloc(size_t count, size_t size) { return allocations++, __libc_calloc(count, size); }
void *realloc(void *memory, size_t size) { return allocations++, __libc_realloc(memory, size); }

// Reads as an event loop would, and gives the status that ends the stream.
static kdi_status poll_to_the_end(const char *link, uint64_t frames) {
    static int16_t codes[32 * 500];
    kdi_buffers buffers = {.codes = codes, .codes_capacity = COUNT(codes)};
    kdi_stream_settings settings = {.lanes = 1, .frames = frames};
    kdi_device *device;
    kdi_stream *stream;
    kdi_chunk chunk;
    kdi_totals totals;
    kdi_status status;
    int64_t handle;
    size_t before = allocations;
    OK(kdi_device_open(link, NULL, &device));
    OK(kdi_stream_start(device, KDI_SAMPLES, &settings, &stream));
    OK(kdi_stream_notifier(stream, 500, &handle));
    CHECK(allocations > before);

    before = allocations;
    OK(kdi_stream_cancel(stream));
    FAILS(kdi_stream_read(stream, &buffers, 0, &chunk), KDI_ERR_CANCELLED);
    do {
        struct pollfd watched = {.fd = (int)handle, .events = POLLIN};
        CHECK(poll(&watched, 1, 60000) == 1);
        status = kdi_stream_read(stream, &buffers, 0, &chunk);
    } while (status == KDI_OK || status == KDI_TIMEOUT);
    FAILS(kdi_stream_read(stream, &buffers, 0, &chunk), status);
    OK(kdi_stream_totals(stream, &totals));
    CHECK(allocations == before && totals.frames > 2000 && totals.lost.total == 8);
    kdi_stream_close(stream);
    kdi_device_close(device);
    return status;
}

static void count_loss(void *context, uint32_t level, const char *message) {
    if (level == KDI_LOG_WARNING && strstr(message, "samples stream lost"))
        __atomic_add_fetch((int *)context, 1, __ATOMIC_RELAXED);
}

int main(void) {
    static char link[5000];
    static int losses;
    kdi_device *device;
    OK(kdi_set_logger(KDI_LOG_DEBUG, count_loss, &losses));
    FAILS_SAYING(poll_to_the_end("sim:speed=max,drop=100+5,corrupt=900+3,unplug=500ms", 0),
                 KDI_ERR_DISCONNECTED, "check its cable");
    FAILS(poll_to_the_end("sim:speed=max,drop=100+5,corrupt=900+3", 3000), KDI_END);
    CHECK(losses >= 2);

    // A message that is too long for the room that each thread has is still whole.
    memset(link, 'x', sizeof link - 1);
    FAILS_SAYING(kdi_device_open(link, NULL, &device), KDI_ERR_ARGUMENT, "x` names no link");
    FAILS_SAYING(kdi_device_open("y", NULL, &device), KDI_ERR_ARGUMENT, "`y` names no link");
}
