#ifndef RIG_H
#define RIG_H

#include <kdi.h>

kdi_status rig_start(void);
kdi_status rig_receive(const uint8_t *bytes, size_t size);

void on_frame(const kdi_block *block);
void on_reject(kdi_status reason, uint64_t offset);

#endif
