/* What the files of the measuring firmware share. The budgets are macros from its build. */
#ifndef MEASURE_H
#define MEASURE_H

#include <kdi.h>

#include "board.h"

enum { FRAMES = 40, LONGEST_FRAME = 2360, READ_BYTES = 512 };

extern uint8_t capture[FRAMES * LONGEST_FRAME];

void require(bool holds);
uint32_t now(void);
uint32_t instructions_since(uint32_t start);

/* Fills the capture with FRAMES steady frames, and returns its size. */
size_t make_capture(uint8_t kind, size_t lanes);

/* Prints one cell of a table, and fails the run if it is over a budget that is not 0. */
void print_cell(uint32_t figure, uint32_t budget);

void measure_frames(void);
void measure_stack(void);
void measure_worst_calls(void);

#endif
