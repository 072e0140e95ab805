/* The pointwise shapes of `convolve`; a part of armv5te.S.
 *
 * A 1x1 layer keeps its weights in the frame, which frees a register for the output's address.
 * The frame begins with a scaler for each channel: a multiplier that does its shift in one cycle,
 * under the rounder's mask. Then come the starts; where the output ends; where the loop is entered;
 * the rounders; and a record for each block of input: its distance from the output, then its four
 * words of weights. The records end with the frame. The first one's first two words are also at
 * FIRST. */
    .equ STARTS, 16
    .equ OUT_END, 32
    .equ ENTRY, 36
    .equ FIRST, 40
    .equ ROUNDERS, 48
    .equ DOUBLED_RECORD, 64 /* where the first block's second weights are */
    .equ DOUBLED_EXIT, 68
    .equ RECORD_BYTES, 20
    .equ POINTWISE_BLOCKS, 6
    .equ RECORDS, FRAME - POINTWISE_BLOCKS * RECORD_BYTES

    .unreq  mask
    .unreq  word
word    .req r11
out     .req r12
mask    .req lr

/* r0-r7: the rounders and the starts.  r10: the shape.  r12: the weights.  lr: &sweep->out. */
.Lcopy_weights:
    add     r8, sp, #ROUNDERS
    stmia   r8, {r0-r3}
    mov     r8, #0x10000
    .irp rounder, r0, r1, r2, r3
    movs    r9, r8, lsr \rounder    /* A longer shift leaves 0, so every sum seems to be a tie. */
    orrne   r9, r9, \rounder, lsl #16
    mov     \rounder, r9
    .endr
    stmia   sp, {r0-r7}
    ldr     r8, [lr, #44]           /* tap_count */
    ldr     r9, [lr, #20]           /* taps */
    ldr     r0, [lr, #16]           /* count */
    add     r7, r12, r8, lsl #4
    ldr     out, [lr]
    add     r9, r9, r8, lsl #2
    add     r0, out, r0, lsl #2
    adr     r1, .Lblocks
    mov     r2, #BLOCK_CODE_BYTES
    rsb     r3, r8, #POINTWISE_BLOCKS
    smlabb  r1, r2, r3, r1
    add     r11, sp, #FRAME
1:  ldr     r2, [r9, #-4]!
    ldmdb   r7!, {r3-r6}
    sub     r2, r2, out
    stmdb   r11!, {r2-r6}
    subs    r8, r8, #1
    bne     1b
    cmp     r10, #SHAPE_DOUBLED
    addeq   r4, r11, #8
    addeq   r5, r1, #BLOCK_CODE_BYTES
    strdeq  r4, r5, [sp, #DOUBLED_RECORD]
    adreq   r1, .Ldoubled
    add     r4, sp, #OUT_END
    stmia   r4, {r0-r3}
    cmp     r10, #SHAPE_ONE_CHANNEL
    beq     .Lone_channel
    ldr     mask, =0xFF00FF00
    b       .Lpointwise_pair

.macro pointwise_word record, byte, filler:vararg
    .if \byte
    ldrb    value0, [word, #\byte]
    .else
    ldrb    value0, [word, out]!
    .endif
    ldr     weight, [sp, #\record + 4 + 4 * \byte]
    ldrb    value1, [word, #\byte + 4]
    dense_products value0, value1, \filler
.endm

/* The same, but the right sums begin as copies of the left. */
.macro parting_products
    smlabb  r5, value1, weight, r1
    smlabt  r7, value1, weight, r3
    smlabb  r1, value0, weight, r1
    smlabt  r3, value0, weight, r3
    and     weight, mask, weight, lsl #8
    smlabb  r4, value1, weight, r0
    smlabt  r6, value1, weight, r2
    smlabb  r0, value0, weight, r0
    smlabt  r2, value0, weight, r2
.endm

.macro left_products value, weights
    smlabb  r1, \value, \weights, r1
    smlabt  r3, \value, \weights, r3
    and     \weights, mask, \weights, lsl #8
    smlabb  r0, \value, \weights, r0
    smlabt  r2, \value, \weights, r2
.endm

.macro scale sum, scaler
    smulwb  \sum, \sum, \scaler
.endm

/* The first block's two columns are equal, so the right sums start from the left ones after it. */
.Ldoubled:
    ldr     r7, [sp, #DOUBLED_RECORD]
    ldrb    value0, [word, #1]
    ldrb    value1, [word, #2]
    ldmia   r7!, {r4-r6}
    ldrb    weight, [word, #3]
    left_products value0, r4
    left_products value1, r5
    ldr     word, [r7]
    left_products weight, r6
    ldrb    value0, [word, out]!
    ldr     weight, [r7, #4]
    ldrb    value1, [word, #4]
    parting_products
    ldr     pc, [sp, #DOUBLED_EXIT]

/* Loop overhead is large in a 1x1 layer, so the loop is unrolled. A layer with n blocks of input
 * takes its first channel apart, and then jumps in n blocks before the end. */
    .equ BLOCK_CODE_BYTES, (4 * 12 + 1) * 4
    .equ record, RECORDS
.Lblocks:
    .rept POINTWISE_BLOCKS
    pointwise_word record, 1
    pointwise_word record, 2
    .if record + RECORD_BYTES < FRAME
    pointwise_word record, 3, ldr word, [sp, #record + RECORD_BYTES]
    pointwise_word (record + RECORD_BYTES), 0
    .else
    pointwise_word record, 3, ldr r11, [sp, #12]
    .endif
    .equ record, record + RECORD_BYTES
    .endr
    ldmia   sp, {r8-r10}            /* with r11, the scalers */
    separate
    tst     r8, r0, lsl #16
    .irp pair, "r9, r1", "r10, r2", "r11, r3", "r8, r4", "r9, r5", "r10, r6", "r11, r7"
    tstne   \pair, lsl #16
    .endr
    beq     .Lpointwise_ties
    each_sum scale
.Lpointwise_store:
    each_sum store_byte
    ldr     value0, [sp, #OUT_END]
    ldr     word, [sp, #FIRST]
    cmp     out, value0
1:  ldrb    value0, [word, out]!
    ldrb    value1, [word, #4]
    ldr     weight, [sp, #FIRST + 4]
    ldr     r1, [sp, #STARTS + 4]
    ldr     r3, [sp, #STARTS + 12]
    ldr     r0, [sp, #STARTS]
    ldr     r2, [sp, #STARTS + 8]
    parting_products
    ldrlo   pc, [sp, #ENTRY]
    b       .Lreturn
.Lpointwise_pair:
    mov     word, r2
    cmp     out, r0
    b       1b

.Lpointwise_ties:
    add     r8, sp, #ROUNDERS
    ldmia   r8, {r8-r11}
    each_sum round
    b       .Lpointwise_store

.macro one_channel_result sum, rounder
    round   \sum, \rounder
    store_byte \sum, step=4
.endm

.macro pair_halves low, high
    mov     \low, \low, lsl #16
    mov     \high, \high, lsl #16
    orr     \low, \high, \low, lsr #16
.endm

/* A word's even and odd bytes, as halves, against weights that are paired alike. */
.macro one_channel_word values, evens, odds, sum
    and     r10, lr, \values
    and     \values, lr, \values, lsr #8
    smlabb  r11, r10, \evens, \sum
    smlatt  r11, r10, \evens, r11
    smlabb  r11, \values, \odds, r11
    smlatt  r11, \values, \odds, r11
.endm

/* A model's last layer usually reads two blocks, whose weights fit in four registers. */
.Lone_channel_of_two_blocks:
    ldmia   r11!, {r2-r4, r8, r9}
    ldmia   r11, {r0, r5, r6, r10, lr}
    .irp pair, "r3, r8", "r4, r9", "r5, r10", "r6, lr"
    pair_halves \pair
    .endr
    add     r2, r2, out
    add     r7, r0, out
    ldr     r8, [sp, #ROUNDERS]
    ldr     r9, [sp, #STARTS]
    ldr     lr, =0x00FF00FF
    mov     r9, r9, asr #8
1:  .rept 2
    ldr     r0, [r2], #4
    ldr     r1, [r7], #4
    one_channel_word r0, r3, r4, r9
    one_channel_word r1, r5, r6, r11
    ldr     r0, [sp, #OUT_END]
    mov     r11, r11, lsl #8
    one_channel_result r11, r8
    .endr
    cmp     out, r0
    blo     1b
    b       .Lreturn

/* One channel's weight is the low half of its word, and is not times 256. r11: the first record. */
.Lone_channel:
    add     r0, sp, #FRAME - 2 * RECORD_BYTES
    cmp     r0, r11
    beq     .Lone_channel_of_two_blocks
2:  mov     r0, #0
    mov     r1, #0
    mov     r8, r11
    add     lr, sp, #FRAME
1:  ldmia   r8!, {r2-r6}
    ldrb    r7, [r2, out]!
    ldrb    r9, [r2, #4]
    ldrb    r10, [r2, #1]
    smlabb  r0, r7, r3, r0
    ldrb    r7, [r2, #5]
    smlabb  r1, r9, r3, r1
    ldrb    r9, [r2, #2]
    smlabb  r0, r10, r4, r0
    ldrb    r10, [r2, #6]
    smlabb  r1, r7, r4, r1
    ldrb    r7, [r2, #3]
    smlabb  r0, r9, r5, r0
    ldrb    r9, [r2, #7]
    smlabb  r1, r10, r5, r1
    cmp     r8, lr
    smlabb  r0, r7, r6, r0
    smlabb  r1, r9, r6, r1
    blo     1b
    ldr     r2, [sp, #STARTS]
    ldr     r8, [sp, #ROUNDERS]
    ldr     r9, [sp, #OUT_END]
    .irp sum, r0, r1
    add     \sum, r2, \sum, lsl #8
    one_channel_result \sum, r8
    .endr
    cmp     out, r9
    blo     2b
    b       .Lreturn
    .ltorg
