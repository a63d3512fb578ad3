/* Wires, triggers and pipes, at the addresses that the built-in descriptor gives. */
#include <string.h>

#include "bridge.h"
#include "instrument.h"

enum { STREAMS = 2, RX_FREE = 64 };

static struct stream {
    const char *name;
    bool (*add_frame)(const struct run *, struct pipe *);
    kdi_stream_info info;
    struct run run;
    struct pipe pipe;
} streams[STREAMS] = {
    {.name = "samples", .add_frame = add_samples_frame},
    {.name = "digital", .add_frame = add_digital_frame},
};

static kdi_descriptor contract;
static struct pipe console;
static uint32_t wire_ins[WIRES];
static uint16_t run_id;

void endpoints_start(void)
{
    kdi_descriptor_built_in(&contract);
    for (struct stream *stream = streams; stream < streams + STREAMS; stream++)
        kdi_descriptor_stream(&contract, stream->name, &stream->info);
}

static uint32_t wire_in(kdi_endpoint field)
{
    return (uint32_t)(wire_ins[field.address] >> field.shift & ((1ull << field.width) - 1));
}

void set_wire_ins(const uint32_t words[WIRES])
{
    memcpy(wire_ins, words, sizeof wire_ins);
    for (struct stream *stream = streams; stream < streams + STREAMS; stream++) {
        if (wire_in(stream->info.run.endpoint) == stream->run.is_on)
            continue;
        /* The streams share one epoch, which begins when the first of them starts. */
        run_id += !streams[0].run.is_on && !streams[1].run.is_on;
        stream->pipe.size = 0;
        stream->run = (struct run){
            .is_on = !stream->run.is_on,
            .id = run_id,
            .lanes = wire_in(stream->info.lanes.endpoint),
            .burst = wire_in(stream->info.burst.endpoint),
        };
    }
}

static void show(uint32_t words[WIRES], kdi_endpoint field, uint32_t value)
{
    words[field.address - FIRST_WIRE_OUT] |= value << field.shift;
}

static void show_register(uint32_t words[WIRES], const char *name, uint32_t value)
{
    kdi_register_info info;
    if (kdi_descriptor_register(&contract, name, &info) == KDI_OK)
        show(words, info.endpoint, value);
}

static uint32_t capability(const char *name)
{
    uint32_t mask = 0;
    kdi_descriptor_capability(&contract, name, &mask);
    return mask;
}

/* QEMU cannot keep a real rate, so time passes as fast as the host takes frames. */
static void make_frames(struct stream *stream)
{
    struct run *run = &stream->run;
    while (run->is_on && (run->burst == 0 || run->frames < run->burst) &&
           stream->add_frame(run, &stream->pipe))
        run->frames++;
}

void get_wire_outs(uint32_t words[WIRES])
{
    memset(words, 0, WIRES * sizeof *words);
    show_register(words, "contract_version", (uint32_t)contract.major << 16 | contract.minor);
    show_register(words, "contract_ready", 1);
    show_register(words, "gateware_sha", 0x00c0ffee);
    show_register(words, "caps",
                  capability("clean_frame") | capability("command_protocol") | capability("adio"));
    show(words, contract.status, RX_FREE << 16 | console.size / 4);
    for (struct stream *stream = streams; stream < streams + STREAMS; stream++) {
        make_frames(stream);
        show(words, stream->info.status.endpoint, stream->pipe.size / 4);
    }
}

void trigger(uint8_t address, uint8_t bit)
{
    if (address != contract.rx_push.address || bit != contract.rx_push.shift)
        return;
    for (uint32_t index = 0; index < wire_in(contract.rx_count) && index < 4; index++)
        receive_byte((uint8_t)(wire_in(contract.rx_data) >> 8 * index), &console);
}

/* What lies past the waiting bytes reads 0. */
void read_pipe(uint8_t address, uint8_t *out, size_t size)
{
    struct pipe *pipe = address == contract.tx_pipe.address ? &console : NULL;
    for (struct stream *stream = streams; stream < streams + STREAMS; stream++)
        if (address == stream->info.pipe.address)
            pipe = &stream->pipe;
    memset(out, 0, size);
    if (!pipe)
        return;
    size_t taken = size < pipe->size ? size : pipe->size;
    memcpy(out, pipe->bytes, taken);
    pipe->size -= taken;
    memmove(pipe->bytes, pipe->bytes + taken, pipe->size);
}
