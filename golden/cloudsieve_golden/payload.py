"""The payload top level: its registers, and how it expects frames and cells to lie in memory.

The gateware, the C header and the docs all come from here. The core's own registers keep their
addresses, and these follow from `FIRST_ADDRESS`. On the AXI4-Lite port, word a is at byte 4a.
"""

from dataclasses import dataclass
from enum import IntEnum, IntFlag
from typing import NamedTuple

import numpy as np

from cloudsieve_golden.coding.parameters import LANES, MAX_LEVELS
from cloudsieve_golden.interfaces.registers import Register, Settings, addressed

MAP_VERSION = 3
IDENTITY = 0xC51F0000 | MAP_VERSION << 8
FIRST_ADDRESS = 64
ADDRESS_BITS = 7
QUEUES = MAX_LEVELS + 2  # No-data records, then the packets of each resolution.
DEFAULT_TIMEOUT = 1 << 18
# Reads come in whole words, so leave this much readable after a frame, the tables and a mask.
READ_MARGIN_BYTES = 24
# The digest cuts words and their addresses to these widths. A burst's terms then cannot overflow,
# which would hide a wrong bit, and a word with its halves exchanged has another sum.
DIGEST_DATA_BITS, DIGEST_ADDRESS_BITS = 24, 15

# One cell of pass 1's grid. Planes and bands that a pass does not give are left as they were.
CELL = np.dtype(
    {
        "names": ["mll", "texture", "speckle", "valid"],
        "formats": [("<i4", LANES), ("u1", (MAX_LEVELS, LANES)), ("u1", LANES), "<u2"],
        "itemsize": 40,
    }
)


class Status(IntFlag):
    BUSY = 1  # From a command until the bus is quiet again.
    DONE = 2  # The pass has ended, well or not.
    READ_ERROR = 4
    WRITE_ERROR = 8
    OVERFLOW = 16  # Of the grid of cells or of a queue.
    CORE_ERROR = 32  # The core ignored the command, ended early or gave a word with no place.
    TIMEOUT = 64  # Nothing moved. If BUSY stays set too, it is the memory that does not answer.
    RAM_ERROR = 128  # A word failed its parity. The pass writes each word anew, so run it again.
    TABLE_ERROR = 256  # Likewise in a code table, which only a reload of the FPGA writes.


class Packing(IntEnum):
    LITTLE = 0  # Least significant bit first: little-endian words, or bit packing in that order.
    BIG = 1  # Most significant bit first.
    MIPI = 2  # CSI-2's RAW10, RAW12 and RAW14: each sample's top byte, then a group's low bits.
    GIGE = 3  # GigE Vision's: two top bytes, and between them a half byte of low bits for each.


REGISTERS = addressed({
    "identity": Register(32, f"0x{IDENTITY:X}", writable=False),
    "status": Register(9, "Bit 0 busy, 1 done, 2 read error, 3 write error, 4 overflow, 5 core "
                       "error, 6 timeout, 7 RAM error, 8 table error", writable=False),
    "interrupt": Register(1, "Lets done raise `irq`"),
    "timeout": Register(24, "Idle clocks that end a pass; 2^18 after reset"),
    "progress": Register(32, "Pixels taken in this pass", writable=False),
    "frame_width": Register(15, "Columns wrap around here"),
    "frame_bytes": Register(32, "`row_bytes` times the rows, which wrap around here"),
    "row_bytes": Register(24, "Between a band's rows"),
    "step_bits": Register(9, "Between a band's pixels, 8 to 256"),
    "sample_bits": Register(5, "As stored, 8 to 16"),
    "low_bits": Register(4, "Unused below a sample; 2 for GigE's 10 bits"),
    "packing": Register(2, "0 little-endian, 1 big-endian, 2 MIPI, 3 GigE Vision"),
    "band_address": Register(32, "Column 0 of the pass's first row", words=LANES),
    "band_first_bit": Register(8, "Within `step_bits`", words=LANES),
    "band_column": Register(14, "Of the pass's first pixel", words=LANES),
    "band_rows": Register(21, "From `band_address` to the frame's end", words=LANES),
    "tables_address": Register(32, "A row of gains, then offsets; four 16-bit words a column"),
    "mask_address": Register(32, "Rows of classes, two bits a cell from bit 0"),
    "mask_row_bytes": Register(12, "Between those rows"),
    "cells_address": Register(32, "Pass 1's grid, in raster order"),
    "cells_end": Register(32, "The first byte beyond it"),
    "queue_next": Register(32, "By queue: where its next record goes", words=QUEUES),
    "queue_end": Register(32, "The first byte beyond it", words=QUEUES),
    "digest": Register(32, "Of this pass's writes and their addresses", writable=False),
}, FIRST_ADDRESS)  # fmt: skip


class BandLayout(NamedTuple):
    """Aligned pixel (y, x) is the stored pixel (y + dy, x + dx), wrapped around the frame."""

    start: int  # The byte where stored row 0 has its column 0, from the frame's first.
    first_bit: int = 0
    dx: int = 0
    dy: int = 0


@dataclass(frozen=True)
class FrameLayout:
    """Where each coded band's samples lie in the frame store.

    A band's stored pixel (y, x) is the ``sample_bits`` bits that begin
    ``first_bit + x * step_bits`` bits after byte ``start + y * row_bytes``. Bands that share their
    pixels' bytes have the same ``start``, and are then fetched once.
    """

    width: int
    height: int
    row_bytes: int
    bands: tuple[BandLayout, ...]
    step_bits: int = 16
    sample_bits: int = 16
    low_bits: int = 0
    packing: Packing = Packing.LITTLE


def frame_settings(
    layout: FrameLayout, address: int, *, group: int = 0, left: int = 0, top: int = 0
) -> Settings:
    """The writes for a pass over one group whose first pixel is the aligned (``top``, ``left``)."""
    bands = layout.bands[group * LANES : (group + 1) * LANES]
    rows = [(top + band.dy) % layout.height for band in bands]
    starts = [
        address + b.start + row * layout.row_bytes for b, row in zip(bands, rows, strict=True)
    ]
    return [
        *writes("frame_width", layout.width),
        *writes("frame_bytes", layout.height * layout.row_bytes),
        *writes("row_bytes", layout.row_bytes),
        *writes("step_bits", layout.step_bits),
        *writes("sample_bits", layout.sample_bits),
        *writes("low_bits", layout.low_bits),
        *writes("packing", layout.packing),
        *writes("band_address", *starts),
        *writes("band_first_bit", *(band.first_bit for band in bands)),
        *writes("band_column", *((left + band.dx) % layout.width for band in bands)),
        *writes("band_rows", *(layout.height - row for row in rows)),
    ]


def writes(name: str, *values: int) -> Settings:
    """Set a register's words, from its first."""
    register = REGISTERS[name]
    for value in values:
        if not 0 <= value < 1 << register.bits:
            raise ValueError(f"the payload's {name} has {register.bits} bits, too few for {value}")
    return [(register.address + word, int(value)) for word, value in enumerate(values)]


def digest(address: int, written: bytes) -> int:
    """What these bytes, written from ``address`` on, add to the `digest` register."""
    words, lanes = np.divmod(address + np.arange(len(written), dtype=np.int64), 8)
    values = np.frombuffer(written, np.uint8) << 8 * lanes % DIGEST_DATA_BITS
    return int(np.sum([values, *np.divmod(words, 1 << DIGEST_ADDRESS_BITS)])) % (1 << 32)


def c_header() -> str:
    constants = {
        "IDENTITY_VALUE": IDENTITY,
        "QUEUES": QUEUES,
        "READ_MARGIN_BYTES": READ_MARGIN_BYTES,
        **{f"STATUS_{flag.name}": flag.value for flag in Status},
        **{f"PACKING_{packing.name}": packing.value for packing in Packing},
    }
    members = []
    for name in CELL.names or ():
        kind = CELL[name].base
        sides = "".join(f"[{side}]" for side in CELL[name].shape)
        members.append(f"    {'u' * (kind.kind == 'u')}int{8 * kind.itemsize}_t {name}{sides};")
    lines = [
        "/* The cloudsieve payload's registers, by word address. Generated; do not edit. */",
        "#ifndef CLOUDSIEVE_PAYLOAD_H",
        "#define CLOUDSIEVE_PAYLOAD_H",
        "#include <stdint.h>",
        *(
            f"#define PAYLOAD_{name.upper()} {register.address}u /* {register.meaning}. */"
            for name, register in REGISTERS.items()
        ),
        *(f"#define PAYLOAD_{name} {value:#x}u" for name, value in constants.items()),
        "struct payload_cell {",
        *members,
        "};",
        f'_Static_assert(sizeof(struct payload_cell) == {CELL.itemsize}, "as the FPGA writes it");',
        "#endif",
    ]
    return "\n".join(lines) + "\n"
