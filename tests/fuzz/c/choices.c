#include "choices.h"

#include <stdlib.h>

enum { MAX_CALLS = 48, MAX_ALLOCATIONS = 16 * MAX_CALLS };

static bytes rest;
static void *allocations[MAX_ALLOCATIONS];
static size_t allocated;

uint8_t choose(void) {
    if (rest.size == 0) return 1;
    rest.size--;
    return *rest.data++;
}

size_t choose_number(void) {
    uint8_t choice = choose();
    return choice < 128 ? choice % 40u : choice < 248 ? (choice - 127u) * 97 : SIZE_MAX >> (255 - choice);
}

bytes choose_bytes(void) {
    size_t size = choose();
    if (size > rest.size) size = rest.size;
    bytes chosen = {memcpy(allocate(size, 1), rest.data, size), size};
    rest = (bytes){rest.data + size, rest.size - size};
    return chosen;
}

const char *choose_string(void) {
    static const char *const known[] = {
        NULL, "", "0", "1", "7", "in", "main", "slot=2", "id", "caps", "busy", "clean_frame", "samples",
        "fan.set", "adio.adc", "adio.mode", "id.boards", "sys.hello", "sys.release", "sys.unlock",
        "{\"id\":\"1\",\"rc\":0}", "\x1e" "020{\"id\":\"1\",\"rc\":-1,\"err\":[\"\\n\"]} ",
    };
    uint8_t choice = choose() % 24;
    if (choice < sizeof known / sizeof *known) return known[choice];
    bytes text = choose_bytes();
    return memcpy(allocate(text.size + 1, 1), text.data, text.size);
}

void *allocate(size_t count, size_t size) {
    assert(allocated < MAX_ALLOCATIONS);
    return allocations[allocated++] = calloc(count, size);
}

int ok(kdi_status status) {
    assert(status != KDI_ERR_INTERNAL);
    assert(strcmp(kdi_status_name(status), kdi_status_name(INT32_MIN)) != 0);
    assert(status >= 0 || kdi_last_error()[0] != '\0');
    return status == KDI_OK;
}

void make_calls(bytes choices, bytes stream, bytes descriptor) {
    rest = choices;
    core_begin(stream, descriptor);
    for (int call = 0; call < MAX_CALLS && rest.size > 0; call++) {
        uint8_t which = choose();
        (which < 192 ? core_call : host_call)(which);
    }
    host_end();
    while (allocated > 0) free(allocations[--allocated]);
}
