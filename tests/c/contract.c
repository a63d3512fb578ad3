// The command codec and descriptors through C: contract FOLDER_OF_DESCRIPTOR_0_7
#include "check.h"

static void a_request_reaches_the_device(void) {
    const char *args[] = {"2", "in", "off"};
    uint8_t line[KDI_MAX_LINE_BYTES], received[KDI_MAX_LINE_BYTES];
    size_t size, count, received_size = 0;
    FAILS(kdi_request_write("7", "adio.mode", args, 3, line, 5, &size), KDI_ERR_CAPACITY);
    OK(kdi_request_write("7", "adio.mode", args, 3, line, size, &size));
    CHECK(size == 25 && memcmp(line, "kdi 7 adio.mode 2 in off\r", size) == 0);

    kdi_rx_word pushes[7];
    FAILS(kdi_rx_pack(line, size, pushes, 6, &count), KDI_ERR_CAPACITY);
    OK(kdi_rx_pack(line, size, pushes, count, &count));
    for (size_t push = 0; push < count; push++)
        for (uint32_t byte = 0; byte < pushes[push].count; byte++)
            received[received_size++] = (uint8_t)(pushes[push].data >> 8 * byte);

    kdi_text words[5];
    FAILS(kdi_request_parse(received, received_size, words, 4, &count), KDI_ERR_CAPACITY);
    OK(kdi_request_parse(received, received_size, words, 5, &count));
    CHECK(count == 5 && text_is(words[0], "7") && text_is(words[1], "adio.mode"));
    CHECK(text_is(words[4], "off"));
    FAILS(kdi_request_parse(received + 1, 10, words, 5, &count), KDI_ERR_MALFORMED);
}

static void a_bad_word_writes_nothing(void) {
    const char *two_lines[] = {"1\rkdi"}, *null[] = {NULL}, *latin1[] = {"\xb5"};
    uint8_t line[64] = {0};
    size_t size;
    FAILS_SAYING(kdi_request_write("7", "x", two_lines, 1, line, 64, &size), KDI_ERR_UNSAFE_ARG,
                 "argument 1");
    FAILS(kdi_request_write("", "x", NULL, 0, line, 64, &size), KDI_ERR_UNSAFE_ARG);
    FAILS(kdi_request_write("7", "x", null, 1, line, 64, &size), KDI_ERR_NULL);
    FAILS(kdi_request_write("7", "x", latin1, 1, line, 64, &size), KDI_ERR_ARGUMENT);
    CHECK(line[0] == 0);
}

static void a_reply_is_found_in_noise(void) {
    const char *body = "{\"id\":\"7\",\"rc\":-2,\"err\":\"busy\",\"dna\":18446744073709551615,"
                       "\"valid\":[false,true],\"fw\":\"\\u00b5V\"}";
    uint8_t text[256] = "uart:~$ ", words[512], console[256];
    size_t size, consumed, packed, unpacked;
    FAILS(kdi_reply_write("[]", text, sizeof text, &size), KDI_ERR_MALFORMED);
    FAILS(kdi_reply_write(body, text + 8, 10, &size), KDI_ERR_CAPACITY);
    OK(kdi_reply_write(body, text + 8, size, &size));
    OK(kdi_tx_pack(text, size + 8, words, sizeof words, &consumed, &packed));
    CHECK(consumed == size + 8);
    OK(kdi_tx_unpack(words, packed, console, 7, &consumed, &unpacked));
    CHECK(consumed == 8 && unpacked == 6);
    OK(kdi_tx_unpack(words, packed, console, sizeof console, &consumed, &unpacked));

    kdi_reply reply;
    FAILS(kdi_reply_find(console, unpacked - 1, "7", &reply, &consumed), KDI_END);
    CHECK(consumed == 8);
    FAILS(kdi_reply_find(console, unpacked, "8", &reply, &consumed), KDI_END);
    OK(kdi_reply_find(console, unpacked, "7", &reply, &consumed));
    CHECK(consumed == unpacked && text_is(reply.body, body));
    CHECK(reply.rc == -2 && text_is(reply.err, "busy"));

    kdi_text value, valid;
    uint64_t number;
    char string[4];
    OK(kdi_json_member(reply.body, "dna", &value));
    OK(kdi_json_integer(value, &number));
    CHECK(number == UINT64_MAX);
    FAILS(kdi_json_string(value, string, sizeof string), KDI_ERR_ARGUMENT);
    OK(kdi_json_member(reply.body, "valid", &valid));
    OK(kdi_json_element(valid, 1, &value));
    OK(kdi_json_integer(value, &number));
    CHECK(number == 1);
    OK(kdi_json_member(reply.body, "fw", &value));
    FAILS(kdi_json_integer(value, &number), KDI_ERR_ARGUMENT);
    FAILS(kdi_json_string(value, string, 3), KDI_ERR_CAPACITY);
    OK(kdi_json_string(value, string, 4));
    CHECK(strcmp(string, "\xc2\xb5V") == 0);
    FAILS_SAYING(kdi_json_member(reply.body, "absent", &value), KDI_ERR_NOT_FOUND, "absent");
    FAILS(kdi_json_member((kdi_text){"{\"a\":", 5}, "a", &value), KDI_ERR_MALFORMED);

    OK(kdi_reply_write("{\"id\":\"7\"}", text, sizeof text, &size));
    FAILS_SAYING(kdi_reply_find(text, size, "7", &reply, &consumed), KDI_ERR_MALFORMED, "rc");
}

static int endpoint_is(kdi_endpoint endpoint, int kind, int address, int shift, int width) {
    return endpoint.kind == kind && endpoint.address == address && endpoint.shift == shift &&
           endpoint.width == width;
}

static size_t list_length(const kdi_descriptor *descriptor, uint32_t list) {
    char name[32];
    size_t count = 0;
    kdi_status status;
    while ((status = kdi_descriptor_name(descriptor, list, count, name, sizeof name)) == KDI_OK)
        count++;
    FAILS(status, KDI_END);
    return count;
}

static void holds_the_bindings(const kdi_descriptor *facts) {
    CHECK(facts->major == 0 && facts->minor == 7 && text_is(facts->compatible, "keyvast-a75"));
    CHECK(facts->board_id == 0xa75 && facts->read_alignment == 16);
    CHECK(endpoint_is(facts->rx_push, KDI_ENDPOINT_TRIGGER_IN, 0x43, 0, 1));
    CHECK(endpoint_is(facts->tx_pipe, KDI_ENDPOINT_PIPE_OUT, 0xa1, 0, 32));
    CHECK(list_length(facts, KDI_LIST_CAPABILITIES) == 9);
    CHECK(list_length(facts, KDI_LIST_STREAMS) == 2);
    CHECK(list_length(facts, KDI_LIST_COMMANDS) == 12);

    char name[32];
    uint32_t mask;
    uint8_t retryable;
    kdi_register_info info;
    kdi_stream_info stream;
    OK(kdi_descriptor_name(facts, KDI_LIST_REGISTERS, 0, name, sizeof name));
    OK(kdi_descriptor_register(facts, name, &info));
    OK(kdi_descriptor_name(facts, KDI_LIST_ERRORS, 0, name, sizeof name));
    OK(kdi_descriptor_error(facts, name, &retryable));
    FAILS(kdi_descriptor_name(facts, KDI_LIST_STREAMS, 0, name, 7), KDI_ERR_CAPACITY);
    FAILS(kdi_descriptor_name(facts, 99, 0, name, sizeof name), KDI_ERR_ARGUMENT);
    OK(kdi_descriptor_capability(facts, "rate_control", &mask));
    CHECK(mask == 1 << 8);
    OK(kdi_descriptor_error(facts, "not_ready", &retryable));
    CHECK(retryable);
    OK(kdi_descriptor_register(facts, "contract_ready", &info));
    CHECK(info.readable && !info.writable);
    CHECK(endpoint_is(info.endpoint, KDI_ENDPOINT_WIRE_OUT, 0x31, 1, 1));
    FAILS_SAYING(kdi_descriptor_register(facts, "nope", &info), KDI_ERR_NOT_FOUND, "nope");
    OK(kdi_descriptor_stream(facts, "samples", &stream));
    CHECK(stream.burst.endpoint.shift == 16 && text_is(stream.lanes.name, "lanes_samples"));
    CHECK(endpoint_is(stream.run.endpoint, KDI_ENDPOINT_WIRE_IN, 0x11, 1, 1));
    OK(kdi_descriptor_stream(facts, "digital", &stream));
    CHECK(stream.lanes.name.size == 0 && stream.lanes.endpoint.kind == 0);
}

static void holds_the_commands(const kdi_descriptor *facts) {
    kdi_command_info command;
    kdi_argument argument;
    kdi_text word;
    OK(kdi_descriptor_command(facts, "adio.adc", &command));
    CHECK(command.arguments == 3 && command.deadline_ms == 4000 && text_is(command.tier, "public"));
    OK(kdi_words_at(&command.returns, command.returns.count - 1, &word));
    CHECK(text_is(word, "valid"));
    OK(kdi_descriptor_argument(facts, "adio.adc", 2, &argument));
    CHECK(argument.type == KDI_ARGUMENT_INTEGER && argument.min == 1 && argument.max == 16);
    CHECK(argument.optional && argument.fallback == 1 && argument.choices.count == 0);
    FAILS(kdi_words_at(&argument.choices, 0, &word), KDI_ERR_NOT_FOUND);
    OK(kdi_descriptor_argument(facts, "sys.unlock", 0, &argument));
    OK(kdi_words_at(&argument.choices, 1, &word));
    CHECK(argument.type == KDI_ARGUMENT_ENUM && text_is(word, "factory"));
    OK(kdi_descriptor_argument(facts, "sys.unlock", 3, &argument));
    CHECK(argument.type == KDI_ARGUMENT_HEX && argument.hex_bytes == 64);
    FAILS(kdi_descriptor_argument(facts, "sys.unlock", 4, &argument), KDI_ERR_NOT_FOUND);

    const char *good[] = {"7", "1"}, *bad[] = {"8", "1"};
    OK(kdi_descriptor_check(facts, "adio.adc", good, 2));
    FAILS_SAYING(kdi_descriptor_check(facts, "adio.adc", bad, 2), KDI_ERR_ARGUMENT, "0 to 7");
}

static void says_why(kdi_reply_builder *builder, const char *why) {
    char out[KDI_MAX_BUILT_REPLY_BYTES + 1] = {0};
    size_t size;
    OK(kdi_reply_finish(builder, (uint8_t *)out, sizeof out - 1, &size));
    CHECK(strstr(out, "\"err\":\"internal\"") && strstr(out, why));
}

static void a_refused_key_or_value_fails_the_reply(void) {
    const kdi_text id = {"7", 1}, name = {"own", 3};
    const char *bad[] = {NULL, "b\xe4r"};
    kdi_reply_builder builder;
    for (size_t at = 0; at < COUNT(bad); at++) {
        kdi_status refusal = bad[at] ? KDI_ERR_ARGUMENT : KDI_ERR_NULL;
        OK(kdi_reply_begin(&builder, id, name));
        OK(kdi_reply_enter_array(&builder, "serials"));
        FAILS(kdi_reply_add_string(&builder, "", bad[at]), refusal);
        FAILS(kdi_reply_add_bool(&builder, bad[at], 1), refusal);
        OK(kdi_reply_add_string(&builder, "", "C"));
        says_why(&builder, "bad_value");

        OK(kdi_reply_begin(&builder, id, name));
        FAILS(kdi_reply_enter_object(&builder, bad[at]), refusal);
        OK(kdi_reply_add_integer(&builder, "n", 1));
        says_why(&builder, "bad_key");
    }
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    a_request_reaches_the_device();
    a_bad_word_writes_nothing();
    a_reply_is_found_in_noise();
    a_refused_key_or_value_fails_the_reply();

    static kdi_descriptor built_in, parsed;
    size_t size, offset = 0;
    uint8_t *json = read_file(argv[1], "descriptor.json", &size);
    FAILS(kdi_descriptor_parse(json, size / 2, &parsed, &offset), KDI_ERR_MALFORMED);
    CHECK(offset > 0 && offset <= size / 2);
    FAILS(kdi_descriptor_check(&parsed, "sys.hello", NULL, 0), KDI_ERR_ORDER);
    OK(kdi_descriptor_parse(json, size, &parsed, NULL));
    OK(kdi_descriptor_built_in(&built_in));
    holds_the_bindings(&built_in);
    holds_the_bindings(&parsed);
    holds_the_commands(&built_in);
    holds_the_commands(&parsed);
    free(json);
    return 0;
}
