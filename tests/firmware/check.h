/* What the conformance firmware's files share. */
#ifndef CHECK_H
#define CHECK_H

#include "board.h"
#include "vectors.h"

#define CHECK(condition) ((condition) ? (void)0 : fail(#condition, __FILE__, __LINE__))
#define CHECK_OK(call) CHECK((call) == KDI_OK)

/* The vector in hand, for the report of a failure. */
extern const char *subject;

_Noreturn void fail(const char *condition, const char *file, uint32_t line);
bool same_bytes(const void *a, const void *b, size_t size);
bool text_is(kdi_text text, const char *expected);

/* A copy that begins `shift` bytes past an 8-byte boundary, and lasts until the next call. */
uint8_t *misaligned(const uint8_t *bytes, size_t size, size_t shift);

void check_frame(const struct frame_vector *vector, size_t shift);
void check_negative(const struct negative_vector *vector, size_t shift);
void check_stream(const struct stream_vector *vector, size_t shift);
void check_descriptor(void);
void check_command(void);
void check_rig(void);

/* The CRC a bit at a time, as a CRC unit. It counts its calls in `context`, unless that is NULL. */
uint32_t bitwise_crc(void *context, const uint8_t *bytes, size_t size);

#endif
