/* What a C compiler expects of even a freestanding program. libkdi has private copies of its own. */
#include <stddef.h>

void *memset(void *to, int value, size_t size)
{
    for (volatile char *byte = to; size > 0; size--)
        *byte++ = (char)value;
    return to;
}

void *memcpy(void *to, const void *from, size_t size)
{
    const char *next = from;
    for (volatile char *byte = to; size > 0; size--)
        *byte++ = *next++;
    return to;
}
