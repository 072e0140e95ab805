"""The cycle model of the ARM926EJ-S, with memory at zero wait states.

| Instruction                              | Cycles        | More if the next reads the result   |
| Data operation, or a failed condition    | 1             | 0                                   |
| The same, with a shift by a register     | 2             | 0                                   |
| SMULxy, SMLAxy, SMULWy, SMLAWy           | 1             | 1, or 0 as an accumulator           |
| MUL, MLA                                 | 2             | 1, or 0 as an accumulator           |
| Long multiplies                          | 3             | 1                                   |
| LDR                                      | 1             | 1                                   |
| Byte and halfword loads                  | 1             | 2, or 1 for the one after that *    |
| Stores                                   | 1             | 0                                   |
| A load or store with a scaled offset     | 1 more *      |                                     |
| LDRD, STRD                               | 2             | 1 for the last word loaded *        |
| LDM, STM of n registers                  | n, at least 2 | 1 for the last word loaded *        |
| Taken branch, or a load into pc          | 3             | 0                                   |

Those marked * come from ARM's manuals for sibling cores. A Thumb instruction costs what its ARM
form does, and any that the table leaves out what a data operation does.
"""

from typing import NamedTuple

LR, PC = 14, 15
ALWAYS = 0xE
BRANCH_CYCLES = 3
_THUMB_OPERATIONS = (
    *("and", "eor", "lsl", "lsr", "asr", "adc", "sbc", "ror"),
    *("tst", "neg", "cmp", "cmn", "orr", "mul", "bic", "mvn"),
)


class Timing(NamedTuple):
    """Sets of registers are bit masks."""

    cycles: int
    reads: int = 0
    accumulates: int = 0  # read as the sum of a multiply-accumulate
    result: int = 0
    stall: int = 0  # cycles after this instruction's last in which the result is not yet ready
    forwards: bool = False  # It is ready at once as the sum of a multiply-accumulate.


def _multiple(address: int, listed: int, loads: bool) -> Timing:
    """LDM and STM. The highest register is loaded last, so only it can be late."""
    cycles = max(listed.bit_count(), 2)
    if not loads:
        return Timing(cycles, address | listed)
    highest = 1 << listed.bit_length() >> 1
    return Timing(cycles + BRANCH_CYCLES * (listed >> PC), address, result=highest, stall=1)


def arm_timing(word: int) -> Timing:
    """What an ARM instruction costs when its condition passes."""
    rm, rs, rd, rn = (1 << (word >> shift & 15) for shift in (0, 8, 12, 16))

    def matches(mask: int, value: int) -> bool:
        return word & mask == value

    def bit(index: int) -> bool:
        return bool(word >> index & 1)

    def transfer(offset: int, stall: int, cycles: int = 1) -> Timing:
        if not bit(20):
            return Timing(cycles, rn | offset | rd)
        return Timing(cycles + BRANCH_CYCLES * (rd >> PC), rn | offset, result=rd, stall=stall)

    # Multiplies write the register in bits 16 to 19, and accumulate the one in bits 12 to 15.
    if matches(0x0FC000F0, 0x00000090):  # MUL, MLA
        return Timing(2, rm | rs, rd * bit(21), rn, 1, forwards=True)
    if matches(0x0F8000F0, 0x00800090):  # UMULL, UMLAL, SMULL, SMLAL
        return Timing(3, rm | rs, (rd | rn) * bit(21), rd | rn, 1)
    if matches(0x0FF00090, 0x01400080):  # SMLALxy
        return Timing(3, rm | rs, rd | rn, rd | rn, 1)
    if matches(0x0F900090, 0x01000080):  # SMLAxy, SMLAWy, SMULWy, SMULxy
        only_multiplies = bit(22) or (bit(21) and bit(5))
        return Timing(1, rm | rs, 0 if only_multiplies else rd, rn, 1, forwards=True)
    if matches(0x0E000090, 0x00000090):  # halfwords, signed bytes and doublewords
        offset = 0 if bit(22) else rm
        if bit(6) and not bit(20):
            second = rd << 1 & 0xFFFF
            if bit(5):
                return Timing(2, rn | offset | rd | second)
            return Timing(2, rn | offset, result=second, stall=1)
        return transfer(offset, stall=2)
    if matches(0x0FFFFFD0, 0x012FFF10):  # BX, BLX
        return Timing(BRANCH_CYCLES, rm)
    if matches(0x0FFF0FF0, 0x016F0F10):  # CLZ
        return Timing(1, rm)
    if matches(0x0C000000, 0x00000000):  # data operations
        shifts_by_register = not bit(25) and bit(4)
        first = 0 if matches(0x01A00000, 0x01A00000) else rn  # MOV and MVN have no first operand.
        reads = first | (0 if bit(25) else rm) | rs * shifts_by_register
        branches = rd >> PC and not matches(0x01800000, 0x01000000)
        return Timing((BRANCH_CYCLES if branches else 1) + shifts_by_register, reads)
    if matches(0x0C000000, 0x04000000):  # words and bytes
        is_scaled = bit(25) and not matches(0x00000FF0, 0)
        return transfer(rm * bit(25), stall=2 if bit(22) else 1, cycles=1 + is_scaled)
    if matches(0x0E000000, 0x08000000):  # LDM, STM
        return _multiple(rn, word & 0xFFFF, bit(20))
    if matches(0x0E000000, 0x0A000000):  # B, BL
        return Timing(BRANCH_CYCLES)
    return Timing(1)


def thumb_timing(half: int) -> Timing:
    """What a Thumb instruction costs: the same as the ARM instruction that it stands for."""
    rd, rn, rm, high = (1 << (half >> shift & 7) for shift in (0, 3, 6, 8))
    group, loads = half >> 11, bool(half >> 11 & 1)

    def transfer(address: int, data: int, stall: int, loads: bool = loads) -> Timing:
        return Timing(1, address, result=data, stall=stall) if loads else Timing(1, address | data)

    if group < 0b00100:  # shifts by a constant, and ADD and SUB of three operands
        return Timing(1, rn | rm * (half >> 10 == 0b000110))
    if group < 0b01000:  # MOV, CMP, ADD and SUB of a constant
        return Timing(1, high * (group != 0b00100))
    if half >> 10 == 0b010000:
        operation = _THUMB_OPERATIONS[half >> 6 & 15]
        if operation == "mul":
            return Timing(2, rd | rn, result=rd, stall=1, forwards=True)
        shifts = operation in ("lsl", "lsr", "asr", "ror")
        return Timing(1 + shifts, rn | rd * (operation not in ("neg", "mvn")))
    if half >> 10 == 0b010001:  # ADD, CMP, MOV and BX, of any register
        target, operation_code = 1 << (half & 7 | half >> 4 & 8), half >> 8 & 3
        branches = operation_code == 3 or (target >> PC and operation_code != 1)
        reads = 1 << (half >> 3 & 15) | target * (operation_code < 2)
        return Timing(BRANCH_CYCLES if branches else 1, reads)
    if group >> 1 == 0b0101:  # transfers with a register offset; the first three store
        kind = half >> 9 & 7
        return transfer(rn | rm, rd, 1 if kind == 4 else 2, loads=kind > 2)
    if group == 0b01001 or group >> 1 == 0b1001:  # words by the program counter or the stack
        return transfer(0, high, 1)
    if group < 0b10010:  # words, bytes and halfwords with a constant offset
        return transfer(rn, rd, 1 if group >> 1 == 0b0110 else 2)
    if half & 0xF600 == 0xB400:  # PUSH and POP, whose bit 8 stands for LR and for PC
        return _multiple(0, half & 0xFF | (half >> 8 & 1) << (PC if loads else LR), loads)
    if group >> 1 == 0b1100:  # STM, LDM
        return _multiple(high, half & 0xFF, loads)
    if group >= 0b11010:  # Branches; a call has a first half as well.
        return Timing(BRANCH_CYCLES + (group == 0b11110))
    return Timing(1)


def thumb_condition(half: int) -> int:
    return half >> 8 & 15 if half >> 12 == 0b1101 else ALWAYS


def passing_flags(condition: int) -> int:
    """Bit i is set if the condition passes when the flags NZCV equal i."""
    test, inverted = divmod(condition, 2)
    passing = 0
    for flags in range(16):
        n, z, c, v = (bool(flags >> bit & 1) for bit in (3, 2, 1, 0))
        holds = (z, c, n, v, c and not z, n == v, n == v and not z, not inverted)[test]
        passing |= (holds != inverted) << flags
    return passing
