// The least that a device needs for a host to bind to it, command it and read it.
#include "check.h"

enum { SMALL_FRAMES = 100, SMALL_SHA = 0x1234abcd };

typedef struct {
    uint32_t is_running, next_frame, closes;
    // What read_stream returns once the frames are used up.
    kdi_status ending;
    char reply[KDI_MAX_REPLY_BYTES];
} small_device;

static kdi_status small_read_register(void *context, const char *name, uint32_t *value) {
    (void)context;
    if (strcmp(name, "contract_version") == 0)
        *value = 7;
    else if (strcmp(name, "caps") == 0)
        *value = KDI_CAP_CLEAN_FRAME | KDI_CAP_COMMAND_PROTOCOL;
    else if (strcmp(name, "gateware_sha") == 0)
        *value = SMALL_SHA;
    else
        *value = strcmp(name, "contract_ready") == 0;
    return KDI_OK;
}

static kdi_status small_write_register(void *context, const char *name, uint32_t value) {
    small_device *device = (small_device *)context;
    if (strcmp(name, "run_samples") == 0)
        device->is_running = value, device->next_frame = 0;
    return strcmp(name, "miso_delay") == 0 ? KDI_ERR_NOT_FOUND : KDI_OK;
}

// Every sample of frame n reads n.
static kdi_status small_read_stream(void *context, uint32_t which, uint8_t *out, size_t capacity,
                                    size_t *size) {
    small_device *device = (small_device *)context;
    CHECK(which == KDI_SAMPLES && device->is_running);
    if (device->next_frame == SMALL_FRAMES)
        return device->ending;
    uint16_t lane_id = 0, values[35];
    for (size_t row = 0; row < COUNT(values); row++)
        values[row] = (uint16_t)(0x8000 + device->next_frame);
    kdi_header header;
    kdi_section_spec section;
    memset(&header, 0, sizeof header);
    memset(&section, 0, sizeof section);
    header.flags = device->next_frame == 0;
    header.timestamp = 3375 * device->next_frame++;
    section.lane_ids = &lane_id, section.lanes = 1;
    section.values = values, section.value_count = section.rows = COUNT(values);
    section.cadence.tick_num = 3375, section.cadence.tick_den = 1;
    section.kind = KDI_KIND_RHD_MATRIX, section.element_bits = 16;
    return kdi_frame_encode(&header, &section, 1, out, capacity, size);
}

// It has no lease, and answers `twice N`.
static kdi_status small_send(void *context, const char *line, const char *envelope) {
    small_device *device = (small_device *)context;
    char id[32], name[32];
    int number;
    if (sscanf(line, "kdi %31s %31s %d", id, name, &number) == 3 && strcmp(name, "twice") == 0)
        sprintf(device->reply, "{\"id\":\"%s\",\"rc\":0,\"n\":%d}", id, 2 * number);
    else
        sprintf(device->reply, "{\"id\":\"%s\",\"rc\":-1,\"err\":\"unknown_cmd\"}", id);
    CHECK(envelope[0] == '{' && strstr(envelope, name) && strstr(envelope, "\"token\""));
    return KDI_OK;
}

static kdi_status small_receive(void *context, char *out, size_t capacity, size_t *size) {
    small_device *device = (small_device *)context;
    *size = (size_t)snprintf(out, capacity, "%s", device->reply);
    device->reply[0] = 0;
    return KDI_OK;
}
