/* ARM's Versatile/PB, as QEMU has it. Its first megabytes stand for flash; the firmware's RAM
 * follows. Whatever the code, the variables and the stack leave of it is the pool. */
ENTRY(vectors)

flash_start = 0x00000000;
slots_start = 0x00100000;
slots_end = 0x00200000;
ram_start = 0x00200000;
ram_bytes = 128K;
stack_bytes = DEFINED(program_open) ? 3072 : 1472; /* a multiple of 64 */

SECTIONS
{
    /* Objects whose names end in flash.o, and rare functions, run where they lie. */
    .flash flash_start : {
        KEEP(*(.boot))
        *flash.o(.text .text.* .rodata .rodata.*)
        *(.text.rare)
        . = ALIGN(32);
    }
    image_start = .;

    /* The stack is lowest, so that an overflow runs away from the code. */
    .stack ram_start (NOLOAD) : { . += stack_bytes; }
    .text ram_start + stack_bytes : AT(image_start) {
        code_start = .;
        *(.text .text.* .rodata .rodata.*)
        . = ALIGN(64); /* start.S hashes this much at a time. */
        code_end = .;
    }
    .bss (NOLOAD) : { *(.bss .bss.* COMMON) . = ALIGN(8); }
    pool_start = .;
    pool_end = ram_start + ram_bytes;

    /* Initialised variables would have no protected copy to be compared with. */
    .data : { *(.data .data.*) }
    ASSERT(SIZEOF(.data) == 0, "the firmware must have no initialised variables")
    /DISCARD/ : { *(.ARM.exidx* .ARM.extab* .comment) }
}
