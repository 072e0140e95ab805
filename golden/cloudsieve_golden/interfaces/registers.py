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
    "identity": Register(32, f"0xC51E{MAP_VERSION:02X}00, plus the built wavelet's code",
                         writable=False),
    "busy": Register(1, "From a command to its last beat", writable=False),
    "cycles": Register(32, "Clocks that the last command took", writable=False),
    "command": Register(2, "Empties the core; 1 or 2 then starts that pass"),
    "wavelet": Register(2, "0 5/3, 1 Haar, 2 Symlet-2; must be the built one"),
    "width": Register(15, "1 to 16384"),
    "height": Register(15, "1 to 16384"),
    "bands": Register(3, "In this group, 1 to 4"),
    "depth": Register(5, "8 to `max_depth`"),
    "signed": Register(1, "Samples are sign-extended to 16 bits"),
    "levels": Register(3, "2 to 4"),
    "strip_width": Register(9, "64, 128 or 256"),
    "has_fill": Register(1, "Enables `fill`"),
    "fill": Register(16, "The no-data value"),
    "colour_transform": Register(1, "Of bands 0 to 2; adds a bit plane to every group"),
    "blank": Register(1, "Pass 2 blanks the mask's cells"),
    "stand_in": Register(16, "By band: for no-data in pass 1, and blanked pixels in pass 2",
                         words=LANES),
    "dropped": Register(32, "Two words a band: four bits of planes for LL, then each level's HL, "
                        "LH and HH", words=LANES * DROP_WORDS),
    "despeckle": Register(1, "Pass 1 takes the median of three"),
    "corrected": Register(1, "Pass 1 applies column tables"),
    "continued": Register(1, "A segment follows"),
    "group": Register(records.GROUP_BITS, "For each record's head"),
    "stamp": Register(32, "XORed into each record's CRC"),
    "bias": Register(9, "By band: added to a sample, counted from the lowest, before dividing",
                     words=LANES),
    "reciprocal": Register(RECIPROCAL_BITS + 1, "By band: 2^26/(2N+1) rounded up, for a bound N; "
                           "2^26 after reset", words=LANES, after_reset=1 << RECIPROCAL_BITS),
    "first_lane": Register(2, "The first lane's band: a multiple of `lanes`, below `bands`"),
    "lanes": Register(3, "Bands a pass: 1, 2 or 4", writable=False),
    "max_depth": Register(5, "As built", writable=False),
    "cloud_floor": Register(2, "Under cloud, quantised magnitudes up to this become 0"),
    "parity_errors": Register(2, "Since the command: bit 0 RAM, 1 code table", writable=False),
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
