/* A firmware that plays an instrument: two headstage lanes, digital lines and three commands. */
#ifndef INSTRUMENT_H
#define INSTRUMENT_H

#include <kdi.h>
#include <stdbool.h>

enum { PIPE_BYTES = 4096 };

/* Bytes that wait for the host. */
struct pipe {
    uint8_t bytes[PIPE_BYTES];
    size_t size;
};

/* What the host has set for one stream, and how far its run has got. */
struct run {
    bool is_on;
    uint16_t id;
    uint32_t lanes, burst, frames;
};

/* endpoints.c: the usb3 binding. */
void endpoints_start(void);
void set_wire_ins(const uint32_t words[32]);
void get_wire_outs(uint32_t words[32]);
void trigger(uint8_t address, uint8_t bit);
void read_pipe(uint8_t address, uint8_t *out, size_t size);

/* samples.c: each adds the run's next frame to a pipe, if that has room. */
bool add_samples_frame(const struct run *run, struct pipe *pipe);
bool add_digital_frame(const struct run *run, struct pipe *pipe);

/* commands.c: takes one byte of console input, and adds any reply to a pipe. */
void commands_start(void);
void receive_byte(uint8_t byte, struct pipe *console);

#endif
