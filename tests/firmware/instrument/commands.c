/* The console. The builder keeps a reply valid, so its calls need no checks. */
#include <string.h>

#include "instrument.h"

enum { FITTED_SLOT = 0 };

static kdi_line line;
static kdi_reply_builder reply;

void commands_start(void)
{
    kdi_line_init(&line);
}

static bool is(kdi_text word, const char *text)
{
    return word.size == strlen(text) && memcmp(word.data, text, word.size) == 0;
}

static void add_hello(void)
{
    kdi_reply_add_integer(&reply, "proto", 1);
    kdi_reply_add_string(&reply, "cmdset", "0.7");
    kdi_reply_add_string(&reply, "kdi", "0.7");
    kdi_reply_add_integer(&reply, "board_id", 0xa75);
    kdi_reply_add_string(&reply, "fw", "the \"example\" rig");
    kdi_reply_add_string(&reply, "gw", "00c0ffee");
    kdi_reply_add_string(&reply, "tiers", "public");
}

static void add_boards(bool is_main_segment)
{
    kdi_reply_enter_array(&reply, "boards");
    if (is_main_segment) {
        kdi_reply_enter_object(&reply, "");
        kdi_reply_add_integer(&reply, "addr", 0x50);
        kdi_reply_add_string(&reply, "serial", "RIG0000001");
    }
}

static void add_conversions(uint64_t slot, uint64_t channel, uint64_t count)
{
    kdi_reply_add_integer(&reply, "slot", slot);
    kdi_reply_add_integer(&reply, "ch", channel);
    kdi_reply_enter_array(&reply, "codes");
    for (uint64_t index = 0; index < count; index++)
        kdi_reply_add_integer(&reply, "", 1000 * channel + index);
    kdi_reply_leave(&reply);
    kdi_reply_enter_array(&reply, "valid");
    for (uint64_t index = 0; index < count; index++)
        kdi_reply_add_bool(&reply, "", true);
}

static void answer(const kdi_text *words, size_t count)
{
    kdi_text id = words[0], name = words[1];
    uint64_t numbers[KDI_MAX_ARGUMENTS];
    kdi_reply_begin(&reply, id, name);
    if (kdi_request_check(words, count, numbers, KDI_MAX_ARGUMENTS) == KDI_ERR_ARGUMENT)
        kdi_reply_begin_refusal(&reply, id, "bad_args");
    else if (is(name, "sys.hello"))
        add_hello();
    else if (is(name, "id.boards"))
        add_boards(numbers[0] == 0);
    else if (!is(name, "adio.adc"))
        kdi_reply_begin_refusal(&reply, id, "unknown_cmd");
    else if (numbers[0] != FITTED_SLOT)
        kdi_reply_begin_refusal(&reply, id, "not_present");
    else
        add_conversions(numbers[0], numbers[1], numbers[2]);
}

void receive_byte(uint8_t byte, struct pipe *console)
{
    /* A line has room for this many words, so only a line that is no request fails to parse. */
    static kdi_text words[KDI_MAX_LINE_BYTES / 2];
    uint8_t framed[KDI_MAX_BUILT_REPLY_BYTES];
    const uint8_t *bytes;
    size_t size, count, consumed, written;
    if (kdi_line_push(&line, byte, &bytes, &size) != KDI_OK ||
        kdi_request_parse(bytes, size, words, KDI_MAX_LINE_BYTES / 2, &count) != KDI_OK)
        return;
    answer(words, count);
    if (kdi_reply_finish(&reply, framed, sizeof framed, &size) == KDI_OK &&
        kdi_tx_pack(framed, size, console->bytes + console->size, PIPE_BYTES - console->size,
                    &consumed, &written) == KDI_OK)
        console->size += written;
}
