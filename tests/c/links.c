// A link and a logger of the program's own, and a bare image. KDI_DRIVER_DIR has the stand-in.
#define _POSIX_C_SOURCE 200809L
#include <pthread.h>
#include <semaphore.h>
#include <sys/wait.h>
#include <unistd.h>

#include "small_device.h"

static void count_close(void *context) { ((small_device *)context)->closes++; }

static kdi_link link_to(small_device *small) {
    return (kdi_link){.context = small,
                      .name = "bench",
                      .read_register = small_read_register,
                      .write_register = small_write_register,
                      .read_stream = small_read_stream,
                      .send = small_send,
                      .receive = small_receive,
                      .close = count_close};
}

static void a_supplied_link_is_bound_commanded_and_read(kdi_status ending, kdi_status expected) {
    small_device small = {.ending = ending};
    kdi_link link = link_to(&small);
    kdi_device *device;
    kdi_device_info info;
    OK(kdi_device_open_link(&link, NULL, &device));
    OK(kdi_device_describe(device, &info));
    CHECK(strcmp(info.link, "bench") == 0 && info.gateware_sha == SMALL_SHA);

    const char *args[] = {"21"};
    char out[KDI_MAX_REPLY_BYTES];
    kdi_text reply;
    OK(kdi_device_call(device, "twice", args, 1, out, sizeof out, &reply));
    CHECK(strstr(out, "\"n\":42"));

    kdi_stream_settings settings = {.lanes = 1};
    kdi_stream *stream;
    int16_t codes[32];
    kdi_buffers buffers = {.codes = codes, .codes_capacity = COUNT(codes)};
    kdi_chunk chunk;
    OK(kdi_stream_start(device, KDI_SAMPLES, &settings, &stream));
    for (int frame = 0; frame < SMALL_FRAMES; frame++) {
        OK(kdi_stream_read(stream, &buffers, 60000, &chunk));
        CHECK(chunk.frames == 1 && codes[31] == frame);
    }
    FAILS(kdi_stream_read(stream, &buffers, 60000, &chunk), expected);
    kdi_stream_close(stream);
    CHECK(small.closes == 0);
    kdi_device_close(device);
    CHECK(small.closes == 1 && !small.is_running);
}

static kdi_status end_with_the_last_frame(void *context, uint32_t which, uint8_t *out,
                                          size_t capacity, size_t *size) {
    small_device *small = context;
    CHECK(small->next_frame < SMALL_FRAMES);
    OK(small_read_stream(context, which, out, capacity, size));
    return small->next_frame == SMALL_FRAMES ? KDI_END : KDI_OK;
}

static void bytes_that_come_with_the_end_are_delivered_in_each_run(void) {
    small_device small = {0};
    kdi_link link = link_to(&small);
    link.read_stream = end_with_the_last_frame;
    kdi_device *device;
    OK(kdi_device_open_link(&link, NULL, &device));
    for (int run = 0; run < 2; run++) {
        kdi_stream_settings settings = {.lanes = 1};
        kdi_stream *stream;
        int16_t codes[32 * 2 * SMALL_FRAMES];
        kdi_buffers buffers = {.codes = codes, .codes_capacity = COUNT(codes)};
        kdi_chunk chunk;
        OK(kdi_stream_start(device, KDI_SAMPLES, &settings, &stream));
        OK(kdi_stream_read(stream, &buffers, 60000, &chunk));
        CHECK(chunk.frames == SMALL_FRAMES);
        FAILS(kdi_stream_read(stream, &buffers, 60000, &chunk), KDI_END);
        kdi_stream_close(stream);
    }
    kdi_device_close(device);
}

static kdi_status claim_too_much(void *context, char *out, size_t capacity, size_t *size) {
    (void)context, (void)out;
    *size = capacity + 1;
    return KDI_OK;
}

static void a_faulty_link_is_refused_and_not_closed(void) {
    small_device small = {0};
    kdi_link link = link_to(&small);
    kdi_device *device;
    link.receive = claim_too_much;
    FAILS_SAYING(kdi_device_open_link(&link, NULL, &device), KDI_ERR_MALFORMED, "with room for");
    link.send = NULL;
    FAILS_SAYING(kdi_device_open_link(&link, NULL, &device), KDI_ERR_ARGUMENT, "a send function");
    link.read_stream = NULL;
    FAILS_SAYING(kdi_device_open_link(&link, NULL, &device), KDI_ERR_NULL, "`read_stream`");
    CHECK(small.closes == 0);
}

static void keep_message(void *context, uint32_t level, const char *message) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    size_t used = strlen(context);
    snprintf((char *)context + used, 4096 - used, "%u %s\n", (unsigned)level, message);
    pthread_mutex_unlock(&lock);
}

static const char *log_of_a_retry(uint32_t level, kdi_logger logger) {
    static char messages[4096];
    kdi_device *device;
    messages[0] = 0;
    OK(kdi_set_logger(level, logger, messages));
    OK(kdi_device_open("sim:speed=max,rate_fail=1", NULL, &device));
    OK(kdi_device_set_rate(device, 1000));
    kdi_device_close(device);
    return messages;
}

static void the_logger_gets_the_levels_that_it_asked_for(void) {
    const char *messages = log_of_a_retry(KDI_LOG_INFO, keep_message);
    CHECK(strstr(messages, "3 sim:speed=max,rate_fail=1: bound to contract 0.7"));
    CHECK(strstr(messages, "2 sim:speed=max,rate_fail=1: the rate did not take"));
    messages = log_of_a_retry(KDI_LOG_WARNING, keep_message);
    CHECK(!strstr(messages, "bound") && strstr(messages, "did not take"));
    CHECK(!*log_of_a_retry(0, NULL));
    FAILS(kdi_set_logger(9, keep_message, NULL), KDI_ERR_ARGUMENT);
}

static sem_t entered, released;

static void linger(void *context, uint32_t level, const char *message) {
    (void)context, (void)level;
    if (strstr(message, "binding"))
        CHECK(sem_post(&entered) == 0 && sem_wait(&released) == 0);
}

static void *open_and_close(void *link) {
    kdi_device *device;
    OK(kdi_device_open(link, NULL, &device));
    kdi_device_close(device);
    return NULL;
}

static void a_child_sets_a_logger_though_a_thread_was_in_the_last_one(void) {
    pthread_t thread;
    int status;
    CHECK(sem_init(&entered, 0, 0) == 0 && sem_init(&released, 0, 0) == 0);
    OK(kdi_set_logger(KDI_LOG_DEBUG, linger, NULL));
    CHECK(pthread_create(&thread, NULL, open_and_close, "sim:speed=max") == 0);
    CHECK(sem_wait(&entered) == 0);
    pid_t child = fork();
    if (child == 0) {
        alarm(60);
        _exit(kdi_set_logger(0, NULL, NULL) != KDI_OK);
    }
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    CHECK(sem_post(&released) == 0 && pthread_join(thread, NULL) == 0);
    OK(kdi_set_logger(0, NULL, NULL));
}

static void a_bare_image_is_flashed(void) {
    const uint8_t image[] = {0xaa, 0x99, 0x55, 0x66};
    kdi_device *device;
    kdi_device_info info;
    FAILS_SAYING(kdi_device_flash_image("usb3", image, 0, NULL, &device), KDI_ERR_ARGUMENT, "empty");
    OK(kdi_device_flash_image("usb3", image, sizeof image, NULL, &device));
    OK(kdi_device_describe(device, &info));
    CHECK(info.gateware_sha == 0x0123abcd);
    kdi_device_close(device);
}

static void lanes_at_half_scale_are_listed(void) {
    kdi_device *device;
    kdi_lane lanes[32];
    size_t count;
    OK(kdi_device_open("sim:speed=max,dead=0xffffff00,half_scale=0x20", NULL, &device));
    OK(kdi_device_half_scale(device, lanes, COUNT(lanes), &count));
    CHECK(count == 1 && lanes[0].id == 0x11);
    kdi_device_close(device);
}

int main(void) {
    a_supplied_link_is_bound_commanded_and_read(KDI_END, KDI_END);
    a_supplied_link_is_bound_commanded_and_read(KDI_ERR_DISCONNECTED, KDI_ERR_DISCONNECTED);
    bytes_that_come_with_the_end_are_delivered_in_each_run();
    a_faulty_link_is_refused_and_not_closed();
    the_logger_gets_the_levels_that_it_asked_for();
    a_child_sets_a_logger_though_a_thread_was_in_the_last_one();
    a_bare_image_is_flashed();
    lanes_at_half_scale_are_listed();
    return 0;
}
