/* QEMU's board has no USB, so FrontPanel's four transfers travel over its UART instead. Each is
 * a `struct transfer` from the host, followed by its data in either direction. The board
 * first sends one newline, when it is ready. */
#ifndef BRIDGE_H
#define BRIDGE_H

#include <stdint.h>

enum { SET_WIRE_INS, GET_WIRE_OUTS, TRIGGER, READ_PIPE };
enum { WIRES = 32, FIRST_WIRE_OUT = 0x20 };

struct transfer {
    uint8_t kind, address;
    /* A trigger's bit, or the bytes to read from a pipe. */
    uint16_t value;
};

#endif
