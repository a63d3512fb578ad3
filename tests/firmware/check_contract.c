/* The published descriptor, and one command with this firmware as both host and device. */
#include "check.h"

/* Walks one list of both descriptors, and returns its length. */
static size_t check_same_names(const kdi_descriptor *a, const kdi_descriptor *b, uint32_t list)
{
    for (size_t index = 0;; index++) {
        char name_a[48] = "", name_b[48] = "";
        kdi_status status = kdi_descriptor_name(a, list, index, name_a, sizeof name_a);
        CHECK(kdi_descriptor_name(b, list, index, name_b, sizeof name_b) == status);
        if (status == KDI_END)
            return index;
        CHECK(status == KDI_OK && same_bytes(name_a, name_b, sizeof name_a));
    }
}

void check_descriptor(void)
{
    static kdi_descriptor parsed, built_in;
    subject = "descriptor.json";
    const uint8_t *json = misaligned(vectors.descriptor, vectors.descriptor_size, 1);
    CHECK(kdi_descriptor_parse(json, vectors.descriptor_size / 2, &parsed, NULL) ==
          KDI_ERR_MALFORMED);
    CHECK_OK(kdi_descriptor_parse(json, vectors.descriptor_size, &parsed, NULL));
    /* A failure leaves the descriptor as it was, even one that shows only after the lists. */
    static const char late_fault[] =
        "{\"kdi\":\"0.9\",\"cap_gates\":{},\"host_errors\":{},\"bindings\":{},\"caps\":{},"
        "\"device\":{\"vendor\":\"v\",\"compatible\":\"c\"},\"ready_timeout_ms\":1,\"errors\":{},"
        "\"identity_registers\":[],\"fastpath_registers\":[],\"streams\":{},\"commands\":[7]}";
    size_t offset;
    CHECK(kdi_descriptor_parse((const uint8_t *)late_fault, sizeof late_fault, &parsed, &offset) ==
          KDI_ERR_MALFORMED);
    CHECK(late_fault[offset] == '7');
    CHECK(parsed.major == 0 && parsed.minor == 7 && parsed.read_alignment == 16);

    CHECK_OK(kdi_descriptor_built_in(&built_in));
    for (uint32_t list = KDI_LIST_CAPABILITIES; list <= KDI_LIST_COMMANDS; list++)
        CHECK(check_same_names(&parsed, &built_in, list) > 0);
    kdi_stream_info samples, expected;
    CHECK_OK(kdi_descriptor_stream(&parsed, "samples", &samples));
    CHECK_OK(kdi_descriptor_stream(&built_in, "samples", &expected));
    CHECK(text_is(samples.burst.name, "burst_samples"));
    CHECK(same_bytes(&samples.pipe, &expected.pipe, sizeof samples.pipe));

    const char *good[] = {"2", "1"}, *out_of_range[] = {"200", "1"};
    CHECK_OK(kdi_descriptor_check(&parsed, "adio.fb", good, 2));
    CHECK(kdi_descriptor_check(&parsed, "adio.fb", out_of_range, 2) == KDI_ERR_ARGUMENT);
}

/* The device: takes a request from rx words, and answers in tx words after a prompt. */
static size_t answer(const kdi_rx_word *pushes, size_t count, uint8_t *tx, size_t capacity)
{
    uint8_t line[KDI_MAX_LINE_BYTES], console[80] = "uart:~$ ";
    size_t size = 0, word_count, consumed, written;
    for (size_t index = 0; index < count; index++)
        for (uint32_t byte = 0; byte < pushes[index].count; byte++)
            line[size++] = (uint8_t)(pushes[index].data >> 8 * byte);

    kdi_text words[8];
    CHECK_OK(kdi_request_parse(line, size, words, 8, &word_count));
    CHECK(word_count == 4 && text_is(words[0], "7") && text_is(words[1], "adio.fb"));
    CHECK(text_is(words[2], "2") && text_is(words[3], "1"));

    const char *body = "{\"id\":\"7\",\"rc\":0,\"ticks\":281474976710655}";
    CHECK_OK(kdi_reply_write(body, console + 8, sizeof console - 8, &size));
    CHECK_OK(kdi_tx_pack(console, 8 + size, tx, capacity, &consumed, &written));
    CHECK(consumed == 8 + size);
    return written;
}

void check_command(void)
{
    subject = "adio.fb";
    uint8_t line[KDI_MAX_LINE_BYTES], tx[128], console[128];
    kdi_rx_word pushes[KDI_MAX_LINE_BYTES / 4];
    size_t size, count, consumed;

    const char *args[] = {"2", "1"}, *injected[] = {"2\rreboot"};
    CHECK(kdi_request_write("7", "adio.fb", injected, 1, line, sizeof line, &size) ==
          KDI_ERR_UNSAFE_ARG);
    CHECK_OK(kdi_request_write("7", "adio.fb", args, 2, line, sizeof line, &size));
    CHECK(size == 18 && same_bytes(line, "kdi 7 adio.fb 2 1\r", size));
    CHECK_OK(kdi_rx_pack(line, size, pushes, KDI_MAX_LINE_BYTES / 4, &count));

    size_t tx_size = answer(pushes, count, tx + 1, sizeof tx - 1);

    kdi_reply reply;
    kdi_text member;
    uint64_t ticks;
    CHECK_OK(kdi_tx_unpack(tx + 1, tx_size, console, sizeof console, &consumed, &size));
    CHECK(kdi_reply_find(console, size - 1, "7", &reply, &consumed) == KDI_END);
    CHECK_OK(kdi_reply_find(console, size, "7", &reply, &consumed));
    CHECK(reply.rc == 0 && consumed == size);
    CHECK_OK(kdi_json_member(reply.body, "ticks", &member));
    CHECK_OK(kdi_json_integer(member, &ticks));
    CHECK(ticks == 281474976710655u);
}
