/* The kernels for ARMv5TE; kernels.h gives their contracts.
 *
 * A convolution holds two results of four channels in eight registers, and spends one SMLAxy on
 * each multiply-add. Loads are ordered so that no instruction in a tap waits for the one before. */
    .syntax unified
    .arm
    .text

/* r0-r3: the left result's sums.  r4-r7: the right result's. */
value0  .req r8     /* two input values */
value1  .req r9
weight  .req r10
mask    .req r11    /* 0xFF00FF00, with the blocks still to do in its low byte */
word    .req r12
weights .req lr

/* The frame. It starts with four rounders, each a shift in its low byte under a mask of the bits
 * that the shift discards. */
    .equ OUT, 16
    .equ OUT_STEP, 20
    .equ TAPS, 24
    .equ PLANE_BYTES, 28
    .equ NEXT_TAP, 32
    .equ PAIR, 36       /* Each pair begins by loading r0-r3 and r8-lr from here: the starts, */
    .equ COUNT, 52      /* the results left, the offset's step, the shape's code, */
    .equ MASK, 64       /* the mask, the offset */
    .equ OFFSET, 68     /* and the weights. */
    .equ FRAME, 196     /* Only a 1x1 layer needs so much. It leaves sp aligned for STRD. */

    .equ SHAPE_ONE_CHANNEL, 6
    .equ SHAPE_DOUBLED, 8
    .equ SHAPE_OTHER, 9
    .equ ORDINARY_TOPS, 511 /* A product's top word is from 1 to this, for a reflectance under 2. */

/* Eight multiply-adds with one word of weights; `filler` may overwrite `left`. */
.macro dense_products left, right, filler:vararg
    smlabb  r1, \left, weight, r1
    smlabt  r3, \left, weight, r3
    smlabb  r5, \right, weight, r5
    smlabt  r7, \right, weight, r7
    and     weight, mask, weight, lsl #8
    smlabb  r0, \left, weight, r0
    smlabt  r2, \left, weight, r2
    \filler
    smlabb  r4, \right, weight, r4
    smlabt  r6, \right, weight, r6
.endm

.macro dense_word byte, right
    ldrb    value0, [word, #\byte]
    ldr     weight, [weights], #4
    ldrb    value1, [word, #\byte + \right]
    dense_products value0, value1
.endm

/* Three adjacent taps share their values between the two results. */
.macro dense_triple byte, right
    dense_word \byte, \right
    ldr     weight, [weights], #4
    ldrb    value0, [word, #\byte + 8]
    dense_products value1, value0
    ldr     weight, [weights], #4
    ldrb    value1, [word, #\byte + 12]
    dense_products value0, value1
.endm

.macro dense_tap channel, right
2:  .irp byte, 0, 1, 2, 3
    \channel \byte, \right
    .endr
    ldr     value0, [sp, #PLANE_BYTES]
    sub     mask, mask, #1
    tst     mask, #0xFF
    add     word, word, value0
    bne     2b
.endm

/* Depthwise taps need no mask, so its register holds weights too. */
.macro depthwise_word unused, right
    ldmia   weights!, {weight, mask}
    ldrb    value0, [word, #0]
    ldrb    value1, [word, #\right]
    smlabb  r0, value0, weight, r0
    ldrb    value0, [word, #1]
    smlabb  r4, value1, weight, r4
    ldrb    value1, [word, #1 + \right]
    smlabt  r1, value0, weight, r1
    ldrb    value0, [word, #2]
    smlabt  r5, value1, weight, r5
    ldrb    value1, [word, #2 + \right]
    smlabb  r2, value0, mask, r2
    ldrb    value0, [word, #3]
    smlabb  r6, value1, mask, r6
    ldrb    value1, [word, #3 + \right]
    smlabt  r3, value0, mask, r3
    smlabt  r7, value1, mask, r7
.endm

/* Two channels of three adjacent taps, whose six weights fill three words. */
.macro depthwise_pair byte, left0, right0, left1, right1
    ldrb    value0, [word, #\byte]
    ldrb    value1, [word, #\byte + 4]
    ldmia   weights!, {weight, mask}
    smlabb  \left0, value0, weight, \left0
    ldrb    value0, [word, #\byte + 8]
    smlabb  \right0, value1, weight, \right0
    smlabt  \left0, value1, weight, \left0
    ldrb    value1, [word, #\byte + 12]
    smlabt  \right0, value0, weight, \right0
    smlabb  \left0, value0, mask, \left0
    ldrb    value0, [word, #\byte + 1]
    smlabb  \right0, value1, mask, \right0
    ldrb    value1, [word, #\byte + 5]
    ldr     weight, [weights], #4
    smlabt  \left1, value0, mask, \left1
    ldrb    value0, [word, #\byte + 9]
    smlabt  \right1, value1, mask, \right1
    smlabb  \left1, value1, weight, \left1
    ldrb    value1, [word, #\byte + 13]
    smlabb  \right1, value0, weight, \right1
    smlabt  \left1, value0, weight, \left1
    smlabt  \right1, value1, weight, \right1
.endm

.macro depthwise_triple unused, right
    depthwise_pair 0, r0, r4, r1, r5
    depthwise_pair 2, r2, r6, r3, r7
.endm

/* The sums of one pair of results; `right` is the bytes from the left window to the right one. */
.macro sums tap, channel, right
    ldr     value1, [sp, #TAPS]
    ldr     word, [value1], #4
1:  ldr     value0, [sp, #OFFSET]
    ldr     mask, [sp, #MASK]
    str     value1, [sp, #NEXT_TAP]
    add     word, word, value0
    \tap    \channel, \right
    ldr     value1, [sp, #NEXT_TAP]
    ldr     word, [value1], #4
    cmp     word, #0
    bne     1b
.endm

/* Applies a macro to each of the eight sums, with its rounder. */
.macro each_sum action, between:vararg
    \action r0, r8
    \action r1, r9
    \action r2, r10
    \action r3, r11
    \between
    \action r4, r8
    \action r5, r9
    \action r6, r10
    \action r7, r11
.endm

/* A tie has been rounded up; if that made it odd, clearing the bit rounds it down instead. */
.macro round sum, rounder
    tst     \sum, \rounder
    mov     \sum, \sum, asr \rounder
    biceq   \sum, \sum, #1
.endm

.macro store_byte sum, rounder, step=1
    cmp     \sum, #256
    mvnhs   \sum, \sum, asr #31
    strb    \sum, [r12], #\step
.endm

.macro separate
    sub     r1, r1, r0, asr #8
    sub     r3, r3, r2, asr #8
    sub     r5, r5, r4, asr #8
    sub     r7, r7, r6, asr #8
.endm

.macro function name
    .global \name
    .type   \name, %function
\name:
.endm

/* Splits a term into its starting sum and its rounder; r8 is 1. */
.macro split term, rounder
    and     \rounder, \term, #0xFF
    bic     \term, \term, #0xFF
    add     \rounder, \rounder, r8, lsl \rounder
    sub     \rounder, \rounder, #256
.endm

function convolve
    ldr     r1, [r0, #36]           /* shape */
    cmp     r1, #SHAPE_OTHER
    beq     convolve_plain          /* A stride of 4 is rare, so it runs in plain C. */
    push    {r4-r11, lr}
    mov     lr, r0
    ldr     r12, [lr], #4
    mov     r8, #1
    ldmia   r12!, {r4-r7}
    ldr     r9, [lr, #36]           /* is_depthwise */
    split   r4, r0
    split   r5, r1
    split   r6, r2
    split   r7, r3
    cmp     r9, #0
    addeq   r5, r5, r4, asr #8      /* .Lseparate subtracts the even channel's start too. */
    addeq   r7, r7, r6, asr #8
    ldr     r10, [lr, #32]          /* shape */
    sub     sp, sp, #FRAME
    cmp     r10, #SHAPE_ONE_CHANNEL
    bhs     .Lcopy_weights
    stmia   sp, {r0-r3}
    ldr     r0, [lr, #48]           /* skipped_bytes */
    add     r0, r0, r12
    str     r0, [sp, #OFFSET + 4]
    add     r12, sp, #PAIR
    stmia   r12!, {r4-r7}
    ldmia   lr, {r0-r7}             /* out to blocks */
    sub     r1, r1, #4              /* Storing a result moves on by this much. */
    strd    r0, r1, [sp, #OUT]
    str     r5, [sp, #TAPS]
    str     r6, [sp, #PLANE_BYTES]
    adr     lr, .Lshapes
    ldr     r10, [lr, r10, lsl #2]
    mov     r9, r3, lsl #1
    sub     r11, r2, r9
    add     r6, r10, lr
    orr     r7, r7, #0xFF000000
    orr     r7, r7, #0x0000FF00
    add     r4, r4, #1              /* so that an odd count is rounded up */
    mov     r5, r9
    stmia   r12, {r4-r7, r11}
    b       .Lpair

.Lshapes:
    .irp shape, dense, dense_strided, dense_triple, depthwise, depthwise_strided, depthwise_triple
    .word   .L\shape - .Lshapes
    .endr

.Ldense:
    sums    dense_tap, dense_word, 4
    b       .Lseparate
.Ldense_strided:
    sums    dense_tap, dense_word, 8
    b       .Lseparate
.Ldense_triple:
    sums    dense_tap, dense_triple, 4
    b       .Lseparate
.Ldepthwise:
    sums    depthwise_word, none, 4
    b       .Lround
.Ldepthwise_strided:
    sums    depthwise_word, none, 8
    b       .Lround
.Ldepthwise_triple:
    sums    depthwise_triple, none, 4
    b       .Lround

.Lseparate:
    separate
.Lround:
    ldmia   sp, {r8-r12, lr}        /* the rounders, out and out_step */
    each_sum round
    each_sum store_byte, add r12, r12, lr
    add     r12, r12, lr
    str     r12, [sp, #OUT]
.Lpair:
    add     r0, sp, #PAIR
    ldmia   r0, {r0-r3, r8-r12, lr}
    subs    r8, r8, #2
    add     word, word, r9
    str     r8, [sp, #COUNT]
    str     word, [sp, #OFFSET]
    mov     r4, r0
    mov     r5, r1
    mov     r6, r2
    mov     r7, r3
    bxpl    r10
.Lreturn:
    add     sp, sp, #FRAME
    pop     {r4-r11, pc}

#include "armv5te_pointwise.inc"

/* Two cells at a time, so that neither waits for its loads or its product. */
function measure_ordinary
    push    {r0, r4-r11, lr}
    ldmia   r2, {r2, r4, r5, r12}   /* step, zero, gain and the table of logs */
    sub     r12, r12, #256
    ldr     lr, =ORDINARY_TOPS
    subs    r3, r3, #2
    blo     2f
1:  ldr     r6, [r1], r2
    ldr     r8, [r1], r2
    rsb     r10, r4, r6, lsl #8
    rsb     r11, r4, r8, lsl #8
    smull   r6, r7, r10, r5
    smull   r8, r9, r11, r5
    sub     r10, r7, #1
    cmp     r10, lr
    sublo   r10, r9, #1
    cmplo   r10, lr
    bhs     2f
    mov     r6, r6, lsr #24
    mov     r8, r8, lsr #24
    orr     r6, r6, r7, lsl #8
    orr     r8, r8, r9, lsl #8
    clz     r10, r6
    clz     r11, r8
    mov     r7, r6, lsl r10
    mov     r9, r8, lsl r11
    ldrb    r7, [r12, r7, lsr #23]
    ldrb    r9, [r12, r9, lsr #23]
    rsb     r10, r10, #15           /* The reflectance has 16 bits of fraction. */
    rsb     r11, r11, #15
    add     r7, r7, r10, lsl #8
    add     r9, r9, r11, lsl #8
    stmia   r0!, {r6-r9}
    subs    r3, r3, #2
    bhs     1b
2:  pop     {r1, r4-r11, lr}
    sub     r0, r0, r1
    mov     r0, r0, lsr #3
    bx      lr
    .ltorg

function copy_words
    push    {r4-r8, lr}
    subs    r2, r2, #32
    blo     3f
1:  .rept 4
    ldmia   r1!, {r3-r8, r12, lr}
    stmia   r0!, {r3-r8, r12, lr}
    .endr
    subs    r2, r2, #32
    bhs     1b
3:  adds    r2, r2, #24
4:  ldmiapl r1!, {r3-r8, r12, lr}
    stmiapl r0!, {r3-r8, r12, lr}
    subspl  r2, r2, #8
    bpl     4b
    tst     r2, #4
    ldmiane r1!, {r3, r4, r12, lr}
    stmiane r0!, {r3, r4, r12, lr}
    movs    r2, r2, lsl #31         /* Bit 1 goes to the carry, and bit 0 to the sign. */
    ldmiacs r1!, {r3, r4}
    stmiacs r0!, {r3, r4}
    ldrmi   r3, [r1]
    strmi   r3, [r0]
    pop     {r4-r8, pc}

function sum_words
    push    {r4-r7, lr}
    mov     r12, #0
    b       2f
1:  .rept 2
    ldmia   r0!, {r2-r7, lr}
    .irp loaded, r2, r3, r4, r5, r6, r7, lr
    add     r12, r12, \loaded
    .endr
    .endr
2:  subs    r1, r1, #14
    bhs     1b
    adds    r1, r1, #12
3:  ldmiapl r0!, {r2, r3}
    addpl   r12, r12, r2
    addpl   r12, r12, r3
    subspl  r1, r1, #2
    bpl     3b
    tst     r1, #1
    ldrne   r2, [r0]
    moveq   r2, #0
    add     r0, r12, r2
    pop     {r4-r7, pc}

function words_differ
    push    {r4-r9, lr}
    b       2f
1:  ldmia   r0!, {r3-r6}
    ldmia   r1!, {r7-r9, r12}
    cmp     r3, r7
    cmpeq   r4, r8
    cmpeq   r5, r9
    cmpeq   r6, r12
    bne     4f
2:  subs    r2, r2, #4
    bhs     1b
    adds    r2, r2, #4
3:  beq     4f
    ldr     r3, [r0], #4
    ldr     r7, [r1], #4
    cmp     r3, r7
    bne     4f
    subs    r2, r2, #1
    b       3b
4:  moveq   r0, #0
    movne   r0, #1
    pop     {r4-r9, pc}

#ifdef __linux__
    .section .note.GNU-stack, "", %progbits
#endif
