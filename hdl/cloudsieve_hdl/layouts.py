"""What travels between the components. Fields are listed from bit 0 up.

A *band* is one of the four in the group that the core is given. A *lane* is the hardware that
transforms and codes one of them, so a core with fewer lanes takes several passes over a group.
"""

from amaranth import signed, unsigned
from amaranth.hdl import ShapeLike
from amaranth.lib import data
from amaranth.utils import ceil_log2

from cloudsieve_golden.coding.parameters import (
    LANES,
    MAX_DEPTH,
    MAX_LEVELS,
    MAX_SIDE,
    MAX_STRIP_WIDTH,
    MAX_WINDOW_WIDTH,
    MIN_LEVELS,
)
from cloudsieve_golden.formats import records
from cloudsieve_golden.formats.checksums import BYTES as CHECKSUM_BYTES
from cloudsieve_golden.interfaces import registers
from cloudsieve_golden.interfaces.registers import REGISTERS
from cloudsieve_hdl.build import Build

LEVELS = range(1, MAX_LEVELS + 1)
X_BITS, Y_BITS = ceil_log2(MAX_STRIP_WIDTH), ceil_log2(MAX_SIDE)
WINDOW_X_BITS = ceil_log2(MAX_WINDOW_WIDTH)  # for what pass 1 uses
STRIP_CELLS = MAX_STRIP_WIDTH >> MIN_LEVELS
CELL_BITS = STRIP_CELLS.bit_length()  # A strip of centred cells touches one more than it spans.
TABLE_ROWS = 2  # the gains and the offsets, which come before a corrected strip
_SAMPLE = signed(MAX_DEPTH + 1)  # holds signed and unsigned samples alike

assert 8 * registers.MASK_ROW_BYTES > STRIP_CELLS
assert LANES == 1 << records.PLACE_BITS["band"] == 1 << registers.CELL_BITS["band"]

# Steady from a command to its end.
SETTINGS = data.StructLayout(
    {
        "encode": 1,
        "last_x": Y_BITS,
        "last_y": Y_BITS,
        "last_input_y": Y_BITS + 1,  # counts the table rows too
        "levels": range(MAX_LEVELS + 1),
        "strip_width": X_BITS + 1,
        "signed": 1,
        "min_sample": _SAMPLE,
        "max_sample": _SAMPLE,
        "fill": MAX_DEPTH,
        "fill_bands": LANES,  # the bands in which `fill` means no data
        "first_lane": range(LANES),  # the band that lane 0 takes
        "active_lanes": LANES,
        "stand_in": data.ArrayLayout(_SAMPLE, LANES),  # by band
        # Pass 1.
        "corrected": 1,
        "despeckle": 1,
        # Pass 2.
        "bias": data.ArrayLayout(REGISTERS["bias"].bits, LANES),  # by band
        "reciprocal": data.ArrayLayout(REGISTERS["reciprocal"].bits, LANES),  # by band
        "blank": 1,
        "cloud_floor": REGISTERS["cloud_floor"].bits,
        "continued": 1,
        "level_shift": MAX_DEPTH,
        "colour_transform": 1,
        "planes": 5,
        "dropped": data.ArrayLayout(  # by lane
            data.ArrayLayout(registers.DROP_BITS, registers.SUBBANDS), LANES
        ),
        "group": records.GROUP_BITS,
        "stamp": 8 * records.CRC_BYTES,
    }
)

# Steady from two cycles before a strip's `start` pulse until its last coefficient has gone.
STRIP = data.StructLayout(
    {
        "start": 1,
        "index": records.PLACE_BITS["strip"],
        "last_x": WINDOW_X_BITS,
        "last_cell_x": CELL_BITS,  # all ones, which no cell reaches, unless this is the last strip
        "last_cell_y": Y_BITS - MIN_LEVELS + 1,
        "first_kept": CELL_BITS,
        "last_kept": CELL_BITS,
    }
)

RAW_PIXEL = data.ArrayLayout(unsigned(MAX_DEPTH), LANES)
MASK_ROW = unsigned(8 * registers.MASK_ROW_BYTES)
PARITY_ERRORS = data.StructLayout({"ram": 1, "table": 1})
CELL = data.StructLayout(registers.CELL_BITS)


def _raster(values: ShapeLike, **more: ShapeLike) -> data.StructLayout:
    """A beat of a strip in raster order, marked if it is in the last column or the last row."""
    return data.StructLayout({"values": values, **more, "last_x": 1, "last_y": 1})


MARKED_PIXEL = _raster(RAW_PIXEL, missing=LANES)  # with the bands that have no data


def _samples(build: Build, count: int) -> data.ArrayLayout:
    return data.ArrayLayout(signed(build.depth + 1), count)


def group_pixel(build: Build) -> data.StructLayout:
    """A sample of each band, in pass 2."""
    return _raster(_samples(build, LANES))


def masked_pixel(build: Build) -> data.StructLayout:
    """``cloudy`` comes from the mask, and follows the pixel's position through the wavelet."""
    return _raster(_samples(build, LANES), cloudy=1)


def lane_pixel(build: Build) -> data.StructLayout:
    """A sample for each lane: the wavelet's input."""
    return _raster(_samples(build, build.lanes), cloudy=1)


def corrected_pixel(build: Build) -> data.StructLayout:
    """In pass 1, a pixel is ``missing`` if any of its bands has no data."""
    return _raster(_samples(build, build.lanes), missing=1)


def despeckled_pixel(build: Build) -> data.StructLayout:
    """``speckle`` is what the median took off each sample."""
    samples = _samples(build, build.lanes)
    return _raster(samples, speckle=samples, missing=1)


def checksums(build: Build) -> data.StructLayout:
    """Of the same 32 rows of each lane."""
    return data.StructLayout({"sums": data.ArrayLayout(8 * CHECKSUM_BYTES, build.lanes)})


def coefficients(build: Build) -> data.StructLayout:
    """One position of a level, with the four sub-bands still interleaved."""
    return _raster(data.ArrayLayout(signed(build.word_bits), build.lanes), cloudy=1)


def sign_magnitude(build: Build) -> data.StructLayout:
    return data.StructLayout({"magnitude": build.word_bits - 1, "negative": 1})


def column(build: Build) -> data.StructLayout:
    """Half of a quad, top sample first. ``last_x`` ends a row of quads, ``last`` the code-block."""
    samples = data.ArrayLayout(sign_magnitude(build), 2)
    return data.StructLayout({"samples": samples, "last_x": 1, "last": 1})


def columns(build: Build) -> data.StructLayout:
    """The same column of each lane."""
    lanes = data.ArrayLayout(column(build)["samples"].shape, build.lanes)
    return data.StructLayout({"lanes": lanes, "last_x": 1, "last": 1})


PLACE = data.StructLayout(records.PLACE_BITS)
# One packet for each lane; `blocks` has a bit for each orientation that has a code-block.
PRECINCT = data.StructLayout({"place": PLACE, "level": range(MAX_LEVELS + 1), "blocks": 4})
LENGTH = unsigned(records.MAX_PAYLOAD.bit_length())


def units(count: int, bits: int = 1) -> data.StructLayout:
    """Up to ``count`` units of ``bits`` bits, from bit 0 up. The bits above them are zero."""
    return data.StructLayout({"data": count * bits, "count": range(count + 1), "last": 1})


BYTE_PAIR = units(2, 8)
BYTE_WORD = units(8, 8)
RECORD_BEAT = data.StructLayout({**BYTE_WORD.members, "queue": 3})
