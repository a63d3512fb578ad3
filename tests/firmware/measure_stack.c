/* The stack that making a descriptor takes: paint the stack, and see how much paint is left. */
#include "measure.h"
#include "vectors.h"

enum { PAINTED_WORDS = 60 * 1024 / 4, PAINT = 0x5aa5c33c, MAX_JSON_DEPTH = 32 };

/* Without JSON it takes the built-in descriptor. */
static uint32_t stack_used(const uint8_t *json, size_t size)
{
    static kdi_descriptor descriptor;
    volatile uint32_t *top;
    __asm__ volatile("mov %0, sp" : "=r"(top));
    for (volatile uint32_t *word = top - PAINTED_WORDS; word < top; word++)
        *word = PAINT;
    kdi_status status = json ? kdi_descriptor_parse(json, size, &descriptor, NULL)
                             : kdi_descriptor_built_in(&descriptor);
    volatile uint32_t *deepest = top - PAINTED_WORDS;
    while (*deepest == PAINT)
        deepest++;
    require(status == KDI_OK);
    return (uint32_t)(top - deepest) * 4;
}

static size_t append(size_t size, const char *text, size_t times)
{
    for (; times > 0; times--)
        for (const char *next = text; *next; next++)
            capture[size++] = (uint8_t)*next;
    return size;
}

/* Copies the descriptor with a new key before each `key`. Its value nests as deep as JSON may. */
static size_t nest(const char *key, const char *opening, const char *closing)
{
    size_t size = 0, nested = 0;
    for (size_t at = 0; at < vectors.descriptor_size; at++) {
        size_t same = 0;
        while (key[same] && vectors.descriptor[at + same] == key[same])
            same++;
        if (!key[same]) {
            size = append(append(size, "\"x\":", 1), opening, MAX_JSON_DEPTH - 3);
            size = append(append(append(size, "0", 1), closing, MAX_JSON_DEPTH - 3), ",", 1);
            nested++;
        }
        require(size + 512 < sizeof capture);
        capture[size++] = vectors.descriptor[at];
    }
    require(nested > 0);
    return size;
}

static uint32_t deepest_beside(const char *key)
{
    uint32_t arrays = stack_used(capture, nest(key, "[", "]"));
    uint32_t objects = stack_used(capture, nest(key, "{\"x\":", "}"));
    return arrays > objects ? arrays : objects;
}

void measure_stack(void)
{
    board_print("| stack, bytes | built in | parsing 0.7 | deepest command | deepest register |\n| |");
    print_cell(stack_used(NULL, 0), DESCRIPTOR_STACK);
    print_cell(stack_used(vectors.descriptor, vectors.descriptor_size), DESCRIPTOR_STACK);
    print_cell(deepest_beside("\"safety\":"), DESCRIPTOR_STACK);
    print_cell(deepest_beside("\"access\":"), DESCRIPTOR_STACK);
    board_print("\n");
}
