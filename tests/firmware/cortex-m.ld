/* Fits each of QEMU's boards. The stack lies below the data, so an overflow faults. */
MEMORY
{
    FLASH (rx) : ORIGIN = DEFINED(flash_start) ? flash_start : 0x00000000, LENGTH = 256K
    RAM (rw) : ORIGIN = DEFINED(ram_start) ? ram_start : 0x20000000, LENGTH = 256K
}

SECTIONS
{
    .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) . = ALIGN(8); } > FLASH
    .stack (NOLOAD) : { . += 64K; stack_top = .; } > RAM
    .data : { data_start = .; *(.data*) . = ALIGN(4); data_end = .; } > RAM AT > FLASH
    .bss : { *(.bss*) . = ALIGN(4); bss_end = .; } > RAM
    data_image = LOADADDR(.data);
    /DISCARD/ : { *(.ARM.exidx*) *(.ARM.extab*) }
}
