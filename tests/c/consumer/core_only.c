// Makes a frame and reads it back, with no more than the freestanding library has.
#include <kdi.h>

int main(void) {
    kdi_header header = {.timestamp = 42};
    uint8_t bytes[40];
    size_t size;
    kdi_frame frame;
    return kdi_frame_encode(&header, NULL, 0, bytes, sizeof bytes, &size) != KDI_OK ||
           kdi_frame_parse(bytes, size, &frame, NULL) != KDI_OK || frame.header.timestamp != 42;
}
