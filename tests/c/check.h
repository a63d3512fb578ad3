// Assertions and files, for the C and C++ tests.
#ifndef CHECK_H
#define CHECK_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <kdi.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define CHECK(condition) check_that(!!(condition), #condition, __FILE__, __LINE__)
#define FAILS(call, status) check_status((call), (status), "", #call, __FILE__, __LINE__)
// The message must name the cause too.
#define FAILS_SAYING(call, status, words)                                                          \
    check_status((call), (status), (words), #call, __FILE__, __LINE__)
#define OK(call) FAILS(call, KDI_OK)

static inline void check_that(int holds, const char *what, const char *file, int line) {
    if (!holds) {
        fprintf(stderr, "%s:%d: false: %s\n", file, line, what);
        exit(1);
    }
}

static inline void check_status(kdi_status got, kdi_status wanted, const char *words,
                                const char *call, const char *file, int line) {
    if (got != wanted || (got < 0 && (!*kdi_last_error() || !strstr(kdi_last_error(), words)))) {
        fprintf(stderr, "%s:%d: %s gave %s (%s), not %s (%s)\n", file, line, call,
                kdi_status_name(got), kdi_last_error(), kdi_status_name(wanted), words);
        exit(1);
    }
}

static inline int text_is(kdi_text text, const char *wanted) {
    return text.size == strlen(wanted) && memcmp(text.data, wanted, text.size) == 0;
}

// The result lasts until the next call.
static inline const char *in_folder(const char *folder, const char *name) {
    static char path[4096];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return path;
}

// The caller frees the result. It is not a byte too long, so that a sanitizer sees any overrun.
static inline uint8_t *read_file(const char *folder, const char *name, size_t *size) {
    const char *path = in_folder(folder, name);
    FILE *file = fopen(path, "rb");
    check_that(file && fseek(file, 0, SEEK_END) == 0, path, __FILE__, __LINE__);
    *size = (size_t)ftell(file);
    rewind(file);
    uint8_t *bytes = (uint8_t *)malloc(*size);
    CHECK(bytes && fread(bytes, 1, *size, file) == *size);
    fclose(file);
    return bytes;
}

#endif
