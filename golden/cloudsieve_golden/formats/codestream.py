"""The markers that make a standard HTJ2K codestream of the FPGA's packets (T.800, T.814)."""

import struct
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from cloudsieve_golden.coding.parameters import BLOCK_ROWS, MAX_STRIP_WIDTH, Coding
from cloudsieve_golden.formats.records import Place

SOC, CAP, SIZ, COD, QCD = 0xFF4F, 0xFF50, 0xFF51, 0xFF52, 0xFF5C
SOT, SOD, EOC = 0xFF90, 0xFF93, 0xFFD9
EMPTY_PACKET = b"\x00"
_RPCL, _HT_BLOCKS, _REVERSIBLE, _GUARD_BITS = 2, 0x40, 1, 1
_WHOLE_STRIP = 15  # log2 of a precinct width that no strip reaches
# Wide enough that no 5/3 synthesis of our coefficients clips; see `carrier`.
CARRIER_DEPTH = 28


def codestream(coding: Coding, packets: Mapping[Place, bytes]) -> Iterator[bytes]:
    """A `.j2c` of the whole scene, in chunks."""
    bodies = (tile_body(coding, packets, strip) for strip in range(len(coding.strips)))
    return tiled(coding, (coding.height, coding.width), bodies)


def tiled(tile: Coding, shape: tuple[int, int], bodies: Iterable[bytes]) -> Iterator[bytes]:
    """A `.j2c`, in chunks, of a 5/3 image of ``shape`` whose tiles are like a strip of ``tile``.

    ``bodies`` holds each tile's packets, joined, with the tiles in reading order.
    """
    if tile.wavelet != "53":
        raise ValueError(f"stock decoders would misread {tile.wavelet} packets as 5/3")
    return _framed(_main_header(tile, shape, tile.depth, tile.planes), bodies)


def carrier(coding: Coding, packets: Mapping[Place, bytes], strip: int) -> bytes:
    """One strip's packets, of any wavelet, dressed as a deep signed 5/3 image.

    A stock decoder's output is meaningless as a picture, but its forward 5/3 is exactly the
    coefficients that the packets hold. Never hand these bytes to a user.
    """
    dressed = replace(_narrowed(coding, strip), signed=True, colour_transform=False)
    header = _main_header(dressed, (dressed.height, dressed.width), CARRIER_DEPTH, coding.planes)
    return b"".join(_framed(header, [tile_body(coding, packets, strip)]))


def places(coding: Coding, strip: int) -> Iterator[Place]:
    """Every packet of a strip, in RPCL order."""
    for resolution in range(coding.levels + 1):
        for row in range(coding.packet_rows(resolution)):
            for band in range(coding.bands):
                yield Place(resolution, strip, row, band)


def tile_body(coding: Coding, packets: Mapping[Place, bytes], strip: int) -> bytes:
    """A strip's packets, joined. Missing ones are left empty."""
    return b"".join([packets.get(place, EMPTY_PACKET) for place in places(coding, strip)])


def _narrowed(coding: Coding, strip: int) -> Coding:
    """With no sample values, which would be out of range in a signed carrier."""
    width = coding.strips[strip].stop - coding.strips[strip].start
    return replace(coding, width=width, dropped_planes=(), fill=None, blank_values=())


def _framed(main_header: bytes, bodies: Iterable[bytes]) -> Iterator[bytes]:
    yield main_header
    for tile, body in enumerate(bodies):
        tile_part = 12 + 2 + len(body)  # SOT, SOD and the packets
        yield _segment(SOT, struct.pack(">HIBB", tile, tile_part, 0, 1)) + struct.pack(">H", SOD)
        yield body
    yield struct.pack(">H", EOC)


def _main_header(coding: Coding, shape: tuple[int, int], depth: int, planes: int) -> bytes:
    image, tile = (*shape[::-1], 0, 0), (coding.strip_width, coding.height, 0, 0)
    component = bytes([coding.signed << 7 | depth - 1, 1, 1])
    size = struct.pack(">H8IH", 0x4000, *image, *tile, coding.bands) + component * coding.bands
    # Part 15 is the only capability; its word states the most magnitude planes, less 8.
    capabilities = struct.pack(">IH", 1 << (32 - 15), planes - 8)
    block = _log2(MAX_STRIP_WIDTH // 2) - 2, _log2(max(BLOCK_ROWS.values())) - 2
    precincts = bytes(
        (_log2(BLOCK_ROWS[coding.level_of(resolution)]) + (resolution > 0)) << 4 | _WHOLE_STRIP
        for resolution in range(coding.levels + 1)
    )
    style = struct.pack(">BBHBB", 1, _RPCL, 1, coding.colour_transform, coding.levels)
    style += bytes([*block, _HT_BLOCKS, _REVERSIBLE]) + precincts
    ranges = bytes([_GUARD_BITS << 5]) + bytes([(planes + 1 - _GUARD_BITS) << 3]) * coding.subbands
    segments = {SIZ: size, CAP: capabilities, COD: style, QCD: ranges}
    return struct.pack(">H", SOC) + b"".join(_segment(*item) for item in segments.items())


def _segment(marker: int, body: bytes) -> bytes:
    return struct.pack(">HH", marker, len(body) + 2) + body


def _log2(power: int) -> int:
    return power.bit_length() - 1
