/* What runs from flash: the vectors, the boot, and the repair of the code in RAM. */
    .syntax unified
    .arm
    .section .boot, "ax"

    .equ STACK_PAINT, 0xDEADC0DE

    .global vectors
vectors:
    .rept 8                     /* No interrupt is used, so every exception is a fault. */
    b       reset
    .endr

reset:
    msr     cpsr_c, #0xD3       /* supervisor mode, interrupts off */
    ldr     r0, =ram_start
    ldr     sp, =code_start
    ldr     r2, =STACK_PAINT
1:  str     r2, [r0], #4
    cmp     r0, sp
    blo     1b
    ldr     r0, =code_end
    ldr     r1, =pool_start
    mov     r2, #0
2:  str     r2, [r0], #4
    cmp     r0, r1
    blo     2b
    bl      restore_code
    bl      main
    b       reset

/* Gives a hash of the code in RAM, which any one flipped bit changes. */
hash_code:
    push    {r4-r9, lr}
    ldr     r1, =code_start
    ldr     r2, =code_end
    mov     r0, #0
1:  .rept 2
    ldmia   r1!, {r3-r9, r12}
    .irp word, r3, r4, r5, r6, r7, r8, r9, r12
    add     r0, \word, r0, ror #25
    .endr
    .endr
    cmp     r1, r2
    blo     1b
    pop     {r4-r9, pc}

/* The hash takes half as long as the comparison with flash, so it is tried first. */
    .global port_repair_code
    .type   port_repair_code, %function
port_repair_code:
    push    {r4, lr}
    bl      hash_code
    ldr     r1, =code_hash
    ldr     r1, [r1]
    subs    r0, r0, r1
    pop     {r4, lr}
    bxeq    lr
restore_code:
    push    {r4-r10, lr}
    ldr     r1, =image_start
    ldr     r2, =code_start
    ldr     r3, =code_end
    mov     r0, #0
1:  ldmia   r1!, {r4-r7}
    ldmia   r2!, {r8-r10, r12}
    cmp     r4, r8
    cmpeq   r5, r9
    cmpeq   r6, r10
    cmpeq   r7, r12
    bne     3f
2:  cmp     r2, r3
    blo     1b
    mov     r4, r0
    bl      hash_code
    ldr     r1, =code_hash
    str     r0, [r1]
    mov     r0, r4
    pop     {r4-r10, pc}
3:  stmdb   r2, {r4-r7}
    mov     r0, #1
    sub     r4, r2, #16             /* These 16 bytes lie in one line. */
    mcr     p15, 0, r4, c7, c10, 1  /* Clean it from the data cache, */
    mov     r4, #0
    mcr     p15, 0, r4, c7, c10, 4  /* drain the write buffer, */
    mcr     p15, 0, r4, c7, c5, 0   /* and invalidate the instruction cache. */
    b       2b

    .global stack_unused_bytes
    .type   stack_unused_bytes, %function
stack_unused_bytes:
    ldr     r1, =ram_start
    ldr     r2, =STACK_PAINT
    mov     r0, #-4
1:  add     r0, r0, #4
    ldr     r3, [r1, r0]
    cmp     r3, r2
    beq     1b
    bx      lr

    .ltorg

    .bss
    .balign 4
code_hash:
    .space  4
