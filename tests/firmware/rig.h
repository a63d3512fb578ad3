#ifndef RIG_H
#define RIG_H

#include <kdi.h>

enum { MAX_FRAMES = 16 };

kdi_status rig_start(void);
kdi_status rig_start_with_crc(kdi_checksum checksum);
kdi_status rig_receive(const uint8_t *bytes, size_t size);

void on_frames(const kdi_block *block);
void on_reject(kdi_status reason, uint64_t offset);

#endif
