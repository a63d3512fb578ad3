/* The host's side of the bridge: a FrontPanel library whose one board is the firmware under QEMU.
 * KDI_RIG_UART names the pair of pipes that `-serial pipe:` uses. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "bridge.h"

enum { OK = 0, TRANSFER_ERROR = -4 };

static struct board {
    int to, from;
    uint32_t wire_ins[WIRES], wire_outs[WIRES];
} the_board;

static int open_pipe(const char *ending, int flags)
{
    char path[4096];
    const char *uart = getenv("KDI_RIG_UART");
    snprintf(path, sizeof path, "%s.%s", uart ? uart : "uart", ending);
    return open(path, flags);
}

static int send(struct board *board, const void *bytes, size_t size)
{
    return write(board->to, bytes, size) == (ssize_t)size ? OK : TRANSFER_ERROR;
}

/* Sends a transfer, and then receives `size` bytes. */
static int exchange(struct board *board, struct transfer transfer, void *out, size_t size)
{
    int status = send(board, &transfer, sizeof transfer);
    for (size_t at = 0; status == OK && at < size;) {
        ssize_t got = read(board->from, (char *)out + at, size - at);
        status = got > 0 ? OK : TRANSFER_ERROR;
        at += (size_t)got;
    }
    return status;
}

int okFrontPanel_GetAPIVersionMajor(void) { return 5; }
void *okFrontPanelDevices_Construct(const char *realm, void **error) { return &the_board; }
void okFrontPanelDevices_Destruct(void *list) {}
int okFrontPanelDevices_GetCount(void *list) { return 1; }
void okFrontPanelDevices_GetSerial(void *list, int index, char *out) { strcpy(out, "RIG0000001"); }
void okFrontPanel_Destruct(struct board *board) {}
void okFrontPanel_SetTimeout(struct board *board, int milliseconds) {}
int okFrontPanel_IsFrontPanelEnabled(struct board *board) { return 1; }

struct board *okFrontPanelDevices_Open(void *list, const char *serial)
{
    the_board = (struct board){.to = open_pipe("in", O_WRONLY), .from = open_pipe("out", O_RDONLY)};
    return the_board.to < 0 || the_board.from < 0 ? NULL : &the_board;
}

void okFrontPanel_Close(struct board *board)
{
    close(board->to);
    close(board->from);
}

int okFrontPanel_SetWireInValue(struct board *board, int address, unsigned long value,
                                unsigned long mask)
{
    board->wire_ins[address] = (uint32_t)((board->wire_ins[address] & ~mask) | (value & mask));
    return OK;
}

int okFrontPanel_UpdateWireIns(struct board *board)
{
    int status = exchange(board, (struct transfer){SET_WIRE_INS, 0, 0}, NULL, 0);
    return status == OK ? send(board, board->wire_ins, sizeof board->wire_ins) : status;
}

int okFrontPanel_UpdateWireOuts(struct board *board)
{
    struct transfer transfer = {GET_WIRE_OUTS, 0, 0};
    return exchange(board, transfer, board->wire_outs, sizeof board->wire_outs);
}

unsigned long okFrontPanel_GetWireOutValue(struct board *board, int address)
{
    return board->wire_outs[address - FIRST_WIRE_OUT];
}

int okFrontPanel_ActivateTriggerIn(struct board *board, int address, int bit)
{
    return exchange(board, (struct transfer){TRIGGER, (uint8_t)address, (uint16_t)bit}, NULL, 0);
}

long okFrontPanel_ReadFromPipeOut(struct board *board, int address, long size, uint8_t *out)
{
    struct transfer transfer = {READ_PIPE, (uint8_t)address, (uint16_t)size};
    return size == transfer.value && exchange(board, transfer, out, transfer.value) == OK
               ? size
               : TRANSFER_ERROR;
}

/* The host wants these two to exist. The rig has no block pipe and no FPGA. */
long okFrontPanel_ReadFromBlockPipeOut(void) { return TRANSFER_ERROR; }
int okFrontPanel_ConfigureFPGAFromMemory(void) { return TRANSFER_ERROR; }
