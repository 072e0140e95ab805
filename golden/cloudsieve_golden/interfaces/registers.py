"""The FPGA core's register map. The gateware, the C header and the docs all come from here."""

from collections.abc import Sequence
from enum import IntEnum
from itertools import accumulate, pairwise
from typing import NamedTuple

from cloudsieve_golden.coding.lifting import SCHEMES, Wavelet
from cloudsieve_golden.coding.parameters import LANES, MAX_LEVELS, MAX_SIDE, Coding
from cloudsieve_golden.formats import records

Settings = list[tuple[int, int]]  # (address, value), written in order

MAP_VERSION = 3
WAVELETS: tuple[Wavelet, ...] = tuple(SCHEMES)  # A wavelet's code is its position here.
SUBBANDS = 3 * MAX_LEVELS + 1
DROP_BITS = 4
DROPS_PER_WORD = 8
DROP_WORDS = -(-SUBBANDS // DROPS_PER_WORD)
# Enough that the product, shifted down, is the exact quotient for every sample and bin width.
RECIPROCAL_BITS = 26


class Command(IntEnum):
    STOP = 0
    SURVEY = 1
    ENCODE = 2


class Register(NamedTuple):
    """``words`` registers of ``bits`` bits, at consecutive addresses."""

    bits: int
    meaning: str
    words: int = 1
    writable: bool = True
    address: int = 0
    after_reset: int = 0


def addressed(registers: dict[str, Register], first: int = 0) -> dict[str, Register]:
    """``registers`` at consecutive addresses from ``first``, so that none can overlap."""
    starts = accumulate((register.words for register in registers.values()), initial=first)
    return {
        name: register._replace(address=start)
        for (name, register), start in zip(registers.items(), starts, strict=False)
    }


REGISTERS = addressed({
    "identity": Register(32, "0xC51E0000, plus the map's version times 256, plus the code of "
                         "the wavelet that was built", writable=False),
    "busy": Register(1, "1 from a command until its last beat has left", writable=False),
    "cycles": Register(32, "Clocks for which the last command kept the core busy", writable=False),
    "command": Register(2, "Any write empties the core; 1 then starts pass 1, 2 starts pass 2"),
    "wavelet": Register(2, "0 for 5/3, 1 for Haar, 2 for Symlet-2. The core ignores commands "
                        "unless this is the wavelet that was built"),
    "width": Register(15, "Pixels in a row, 1 to 16384"),
    "height": Register(15, "Rows, 1 to 16384"),
    "bands": Register(3, "Bands in this group, 1 to 4"),
    "depth": Register(5, "Bits of a sample, 8 to 16"),
    "signed": Register(1, "1 if samples are two's complement, extended to 16 bits"),
    "levels": Register(3, "Wavelet levels, 2 to 4"),
    "strip_width": Register(9, "Pixels across a strip: 64, 128 or 256"),
    "has_fill": Register(1, "1 if a sample that equals `fill` has no data"),
    "fill": Register(16, "The no-data value"),
    "colour_transform": Register(1, "Pass 2: 1 applies the colour transform to bands 0 to 2 of "
                                 "group 0, and gives every group one more bit plane"),
    "blank": Register(1, "Pass 2: 1 reads a mask beat for each row of cells, and blanks the "
                      "cells that it marks"),
    "stand_in": Register(16, "For each band, what replaces a no-data pixel with no valid pixel "
                         "above it in pass 1, and a blanked pixel in pass 2", words=LANES),
    "dropped": Register(32, "Pass 2: two words for each band, with four bits of dropped planes "
                        "for LL, then HL, LH and HH of level 1, 2, 3 and 4, from bit 0 up",
                        words=LANES * DROP_WORDS),
    "despeckle": Register(1, "Pass 1: 1 takes the median of three along rows, and gives the "
                          "speckle plane"),
    "corrected": Register(1, "Pass 1: 1 if each strip begins with a row of gains and a row of "
                          "offsets for its columns"),
    "continued": Register(1, "Pass 2: 1 if a segment follows, so that the last rows may lie in "
                          "one more row of cells"),
    "group": Register(records.GROUP_BITS, "Pass 2: the group of bands, for each record's head"),
    "stamp": Register(32, "Pass 2: XORed into each record's CRC, to mark its part"),
    "bias": Register(9, "Pass 2: for each band, what is added to a sample, counted from the "
                     "lowest, before the error bound divides it", words=LANES),
    "reciprocal": Register(RECIPROCAL_BITS + 1, "Pass 2: for each band, 2^26 / (2N + 1) rounded "
                           "up, where N is the error bound; 2^26 after reset", words=LANES,
                           after_reset=1 << RECIPROCAL_BITS),
    "first_lane": Register(2, "The band of the group that the first lane takes, a multiple of "
                           "`lanes`. The core ignores commands unless this is below `bands`"),
    "lanes": Register(3, "The bands that the core was built to take in one pass: 1, 2 or 4",
                      writable=False),
    "max_depth": Register(5, "The depth that the core was built for. It ignores commands while "
                          "`depth` is greater", writable=False),
    "cloud_floor": Register(2, "Pass 2: if not 0, each row of cells takes one more mask beat, "
                            "which marks cloud; there, quantised magnitudes up to this become 0"),
    "parity_errors": Register(2, "Since the last command: bit 0 in a RAM, bit 1 in a code table",
                              writable=False),
})  # fmt: skip
ADDRESS_BITS = (sum(register.words for register in REGISTERS.values()) - 1).bit_length()

# Fields of a word of pass 1's output, least significant first. Plane 0 is the mLL, in two's
# complement; planes 1 to 4 are each level's texture.
CELL_BITS = {"value": 24, "band": 2, "plane": 6}
VALID_PLANE = MAX_LEVELS + 1
SPECKLE_PLANE = VALID_PLANE + 1
MASK_ROW_BYTES = 9  # a bit for each of the 65 cells that a strip can touch


def identity(wavelet: Wavelet) -> int:
    return 0xC51E0000 | MAP_VERSION << 8 | WAVELETS.index(wavelet)


def reciprocal(bin_width: int) -> int:
    return -(-(1 << RECIPROCAL_BITS) // bin_width)


def survey_settings(
    coding: Coding, stand_in: Sequence[int], despeckle: bool = False, corrected: bool = False
) -> Settings:
    return [
        *_scene_settings(coding, coding.surveyed_bands),
        *_write("stand_in", *stand_in[: coding.surveyed_bands]),
        *_write("despeckle", despeckle),
        *_write("corrected", corrected),
        *_write("command", Command.SURVEY),
    ]


def encode_settings(coding: Coding, blank: bool) -> Settings:
    """Every group's run of pass 2, one after another; `passes` takes them apart."""
    groups = range(len(coding.groups))
    return [write for group in groups for write in _group_settings(coding, blank, group)]


def _group_settings(coding: Coding, blank: bool, group: int) -> Settings:
    bands = range(coding.bands)[coding.groups[group]]
    words = [0] * (len(bands) * DROP_WORDS)
    for lane, row in enumerate(coding.dropped_planes[coding.groups[group]]):
        for subband, dropped in enumerate(row):
            word, slot = divmod(subband, DROPS_PER_WORD)
            words[lane * DROP_WORDS + word] |= dropped << (slot * DROP_BITS)
    return [
        *_scene_settings(coding, len(bands)),
        *_write("colour_transform", coding.colour_transform),
        *_write("blank", blank),
        *_write("dropped", *words),
        *_write("continued", coding.continued),
        *_write("group", group),
        *_write("stamp", records.stamp(coding.part)),
        *_write("bias", *map(coding.bin_bias, bands)),
        *_write("reciprocal", *(reciprocal(coding.bin_width(band)) for band in bands)),
        *_write("stand_in", *(coding.blank_values or [0] * coding.bands)[coding.groups[group]]),
        *_write("cloud_floor", coding.cloud_floor),
        *_write("command", Command.ENCODE),
    ]


def passes(settings: Settings) -> list[Settings]:
    """``settings`` cut after each command."""
    command = REGISTERS["command"].address
    ends = [at + 1 for at, (address, _) in enumerate(settings) if address == command]
    return [settings[start:end] for start, end in pairwise([0, *ends])]


def setting(settings: Settings, name: str) -> int:
    """What ``settings`` leave in a register."""
    return dict(settings)[REGISTERS[name].address]


def layout(settings: Settings) -> Coding:
    """As much of a coding as a frame store needs to feed one pass."""
    return Coding(
        width=setting(settings, "width"),
        height=setting(settings, "height"),
        bands=setting(settings, "bands"),
        depth=setting(settings, "depth"),
        signed=bool(setting(settings, "signed")),
        wavelet=WAVELETS[setting(settings, "wavelet")],
        levels=setting(settings, "levels"),
        strip_width=setting(settings, "strip_width"),
        continued=bool(dict(settings).get(REGISTERS["continued"].address)),
    )


def c_header() -> str:
    lines = [
        "/* Registers of the cloudsieve FPGA core, by word address. Generated; do not edit. */",
        "#ifndef CLOUDSIEVE_REGISTERS_H",
        "#define CLOUDSIEVE_REGISTERS_H",
    ]
    for name, register in REGISTERS.items():
        lines.append(f"#define FPGA_{name.upper()} {register.address}u /* {register.meaning}. */")
    lines += [f"#define FPGA_COMMAND_{command.name} {command.value}u" for command in Command]
    lines += [f"#define FPGA_IDENTITY_{name.upper()} {identity(name):#x}u" for name in WAVELETS]
    lines += [
        f"#define FPGA_DROP_BITS {DROP_BITS}u",
        f"#define FPGA_DROPS_PER_WORD {DROPS_PER_WORD}u",
        f"#define FPGA_DROP_WORDS {DROP_WORDS}u",
        "#endif",
    ]
    return "\n".join(lines) + "\n"


def _scene_settings(coding: Coding, bands: int) -> Settings:
    if coding.height > MAX_SIDE:
        raise ValueError(f"one pass takes {MAX_SIDE:,} rows, not {coding.height:,}")
    return [
        *_write("wavelet", WAVELETS.index(coding.wavelet)),
        *_write("width", coding.width),
        *_write("height", coding.height),
        *_write("bands", bands),
        *_write("depth", coding.depth),
        *_write("signed", coding.signed),
        *_write("levels", coding.levels),
        *_write("strip_width", coding.strip_width),
        *_write("has_fill", coding.fill is not None),
        *_write("fill", coding.fill or 0),
    ]


def _write(name: str, *values: int) -> Settings:
    register = REGISTERS[name]
    return [
        (register.address + word, int(value) % (1 << register.bits))
        for word, value in enumerate(values)
    ]
