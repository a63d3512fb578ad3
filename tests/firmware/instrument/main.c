/* The board's side of the bridge. */
#include "board.h"
#include "bridge.h"
#include "instrument.h"

enum { TX_FULL = 1, RX_FULL = 2, ENABLE_TX_AND_RX = 3 };

static volatile struct {
    uint32_t data, state, control, interrupts, baud_divider;
} *const uart = (void *)0x40004000;

static void receive(void *bytes, size_t size)
{
    for (uint8_t *next = bytes; size > 0; size--) {
        while (!(uart->state & RX_FULL)) {
        }
        *next++ = (uint8_t)uart->data;
    }
}

static void send(const void *bytes, size_t size)
{
    for (const uint8_t *next = bytes; size > 0; size--) {
        while (uart->state & TX_FULL) {
        }
        uart->data = *next++;
    }
}

int main(void)
{
    static uint8_t bytes[UINT16_MAX];
    uart->baud_divider = 16;
    uart->control = ENABLE_TX_AND_RX;
    (void)uart->data; /* Only a read makes QEMU begin to listen. */
    endpoints_start();
    commands_start();
    send("\n", 1);
    for (;;) {
        struct transfer transfer;
        uint32_t wires[WIRES];
        receive(&transfer, sizeof transfer);
        switch (transfer.kind) {
        case SET_WIRE_INS:
            receive(wires, sizeof wires);
            set_wire_ins(wires);
            break;
        case GET_WIRE_OUTS:
            get_wire_outs(wires);
            send(wires, sizeof wires);
            break;
        case TRIGGER:
            trigger(transfer.address, (uint8_t)transfer.value);
            break;
        case READ_PIPE:
            read_pipe(transfer.address, bytes, transfer.value);
            send(bytes, transfer.value);
            break;
        }
    }
}
