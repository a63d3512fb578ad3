// Arguments that the fuzzer chooses. Each keeps the header's conventions, however odd its value.
#ifndef CHOICES_H
#define CHOICES_H

#undef NDEBUG
#include <assert.h>
#include <string.h>

#include "kdi.h"

typedef struct {
    const uint8_t *data;
    size_t size;
} bytes;

uint8_t choose(void);
// Small, middling or close to SIZE_MAX.
size_t choose_number(void);
// A name from the contract, a value, arbitrary text or NULL.
const char *choose_string(void);
bytes choose_bytes(void);
// Zeroed memory of exactly this size, so that the sanitizer guards its end. It lasts for the run.
void *allocate(size_t count, size_t size);
// Checks what holds for every status, and says whether it is KDI_OK.
int ok(kdi_status status);

#define OR_NULL(pointer) (choose() == 0xff ? NULL : (pointer))
#define ARRAY(type, count) OR_NULL((type *)allocate(count, sizeof(type)))
#define OUT(type) ARRAY(type, 1)

void core_begin(bytes stream, bytes descriptor);
void core_call(uint8_t which);
void host_call(uint8_t which);
void host_end(void);

#endif
