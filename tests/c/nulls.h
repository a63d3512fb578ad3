// The valid arguments that from_header.py puts beside each NULL: nulls SCRATCH_FOLDER
#define _POSIX_C_SOURCE 200809L
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

static const char *const words[] = {"1"};
static const kdi_text json = {"{}", 2};
static kdi_decoder decoder;
static kdi_descriptor descriptor;
static kdi_device *device;
static kdi_attach_server *server;
static kdi_stream *stream;
static kdi_recorder *recorder;
static kdi_recording *recording;
static kdi_detector *detector;
static kdi_source *source;

// A zeroed buffer that is large enough for any struct, and that no other argument of a call has.
static void *zeros(void) {
    static kdi_descriptor buffers[8];
    static size_t used;
    return memset(&buffers[used++ % COUNT(buffers)], 0, sizeof *buffers);
}

static int32_t sign(void *context, const uint8_t *grant, size_t size, uint8_t *out, size_t room) {
    (void)context, (void)grant, (void)size, (void)out, (void)room;
    abort();
}

static void visit(void *context, const kdi_block *block) {
    (void)context, (void)block;
    abort();
}

static void pass_each_null(void);
static void pass_each_inherited_handle(void);

static void a_forked_child_can_use_only_its_own_handles(void) {
    kdi_hello hello;
    int status;
    pid_t child = fork();
    if (child == 0) {
        kdi_device *own;
        alarm(60);
        pass_each_inherited_handle();
        OK(kdi_device_open("sim:speed=max", NULL, &own));
        OK(kdi_device_hello(own, &hello));
        kdi_device_close(own);
        // Ends without a leak check: what a child inherits is never freed.
        execlp("true", "true", (char *)NULL);
        abort();
    }
    CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
    OK(kdi_device_hello(device, &hello));
}

int main(int argc, char **argv) {
    static uint8_t carry[64];
    kdi_device *recorded;
    kdi_recorder_settings briefly = {.seconds = 0.001, .lanes = 1};
    kdi_stream_settings one_frame = {.lanes = 1, .frames = 1};
    kdi_lane lane = {0};
    CHECK(argc == 2);
    OK(kdi_decoder_init(&decoder, carry, sizeof carry));
    OK(kdi_descriptor_built_in(&descriptor));
    OK(kdi_device_open("sim:speed=max", NULL, &device));
    OK(kdi_device_open("sim:speed=max", NULL, &recorded));
    OK(kdi_attach_serve(device, NULL, &server));
    OK(kdi_stream_start(device, KDI_SAMPLES, &one_frame, &stream));
    OK(kdi_recorder_start(recorded, in_folder(argv[1], "nulls"), &briefly, &recorder));
    OK(kdi_source_open("vectors/capture.kdi", NULL, &source));
    OK(kdi_detector_open(&lane, 1, 30000, NULL, &detector));
    OK(kdi_recording_open("vectors/capture.kdi", &recording));

    pass_each_null();
    a_forked_child_can_use_only_its_own_handles();

    kdi_recording_close(recording);
    kdi_source_close(source);
    kdi_detector_close(detector);
    OK(kdi_recorder_close(recorder, NULL));
    kdi_attach_close(server);
    kdi_stream_close(stream);
    kdi_device_close(recorded);
    kdi_device_close(device);
    return 0;
}
