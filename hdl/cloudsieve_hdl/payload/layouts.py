"""The buses of the top level, and what travels between its components."""

from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from cloudsieve_golden import payload
from cloudsieve_golden.coding.parameters import LANES, MAX_WINDOW_WIDTH
from cloudsieve_golden.interfaces import registers
from cloudsieve_golden.interfaces.registers import Register

ADDRESS_BITS = 32
WORD_BITS, WORD_BYTES = 64, 8
WORD_ADDRESS_BITS = ADDRESS_BITS - exact_log2(WORD_BYTES)
BIT_INDEX_BITS = exact_log2(WORD_BITS)
# No burst crosses a multiple of this many words, so none crosses 4 KiB, which AXI forbids.
BURST_WORDS = 16
BURST_BITS = exact_log2(BURST_WORDS)
SLVERR = 0b10  # DECERR has this bit too.


def _channel(name: str, fields: dict[str, int], *, from_master: bool) -> dict[str, wiring.Member]:
    forth, back = (Out, In) if from_master else (In, Out)
    members = {f"{name}{field}": forth(bits) for field, bits in (fields | {"valid": 1}).items()}
    return members | {f"{name}ready": back(1)}


_REQUEST = {"id": 1, "addr": ADDRESS_BITS, "len": 8, "size": 3, "burst": 2, "cache": 4, "prot": 3}
# The same on every request: whole words, incrementing, modifiable, neither cached nor bufferable.
# A bufferable write may be answered before it reaches the memory, and "done" would come too soon.
REQUEST_CONSTANTS = {"id": 0, "size": exact_log2(WORD_BYTES), "burst": 1, "cache": 2, "prot": 0}
AXI_READ = wiring.Signature(
    _channel("ar", _REQUEST, from_master=True)
    | _channel("r", {"id": 1, "data": WORD_BITS, "resp": 2, "last": 1}, from_master=False)
)
AXI_WRITE = wiring.Signature(
    _channel("aw", _REQUEST, from_master=True)
    | _channel("w", {"data": WORD_BITS, "strb": WORD_BYTES, "last": 1}, from_master=True)
    | _channel("b", {"id": 1, "resp": 2}, from_master=False)
)
AXI_LITE = wiring.Signature(
    _channel("aw", {"addr": payload.ADDRESS_BITS + 2}, from_master=True)
    | _channel("w", {"data": 32, "strb": 4}, from_master=True)
    | _channel("b", {"resp": 2}, from_master=False)
    | _channel("ar", {"addr": payload.ADDRESS_BITS + 2}, from_master=True)
    | _channel("r", {"data": 32, "resp": 2}, from_master=False)
)

# The core's registers that the DMA needs too. It keeps a copy of each write to them.
_COPIED = (
    *("command", "wavelet", "width", "height", "bands", "depth", "signed", "levels"),
    *("strip_width", "corrected", "blank", "cloud_floor", "continued"),
)
SETUP_REGISTERS: dict[str, Register] = {
    **{name: registers.REGISTERS[name] for name in _COPIED},
    **{name: entry for name, entry in payload.REGISTERS.items() if entry.writable},
}
# Steady from a command to the end of its pass, except for `queue_next`.
SETUP = data.StructLayout(
    {
        name: data.ArrayLayout(entry.bits, entry.words) if entry.words > 1 else entry.bits
        for name, entry in SETUP_REGISTERS.items()
    }
)

MASK_TARGET = LANES  # The bands are targets 0 to 3.
# Consecutive words to read, and the targets that each get a copy.
SPAN = data.StructLayout({"first": WORD_ADDRESS_BITS, "last_offset": 11, "targets": LANES + 1})
FETCHED = data.StructLayout({"data": WORD_BITS, "last": 1})  # `last` ends a span.

# One band's pixels within one span. A position counts bits from the start of the span's first
# word to the last bit that a sample needs. A `table` run holds column gains or offsets.
POSITION_BITS = 10
RUN = data.StructLayout(
    {
        "position": POSITION_BITS,
        "next_position": POSITION_BITS,
        "last_pixel": range(MAX_WINDOW_WIDTH),
        "table": 1,
    }
)
TABLE_SAMPLE_BITS = 16
TABLE_STEP_BITS = LANES * TABLE_SAMPLE_BITS
# Where plain bit packing would put a sample, MIPI's bytes for it lie at most this far each way.
MIPI_BITS_BEFORE, MIPI_BITS_AFTER = 16, 24

# Up to a word of bytes to write at any address. None may reach `end`.
PIECE = data.StructLayout(
    {
        "address": ADDRESS_BITS,
        "end": ADDRESS_BITS,
        "data": WORD_BITS,
        "count": range(WORD_BYTES + 1),
    }
)
# A beat as the bus takes it, with its burst's first word and length.
WRITTEN = data.StructLayout(
    {
        "data": WORD_BITS,
        "strobes": WORD_BYTES,
        "first": WORD_ADDRESS_BITS,
        "last_beat": BURST_BITS,
        "beats_after": BURST_BITS,
    }
)
QUEUE_POINTER = data.StructLayout({"queue": range(payload.QUEUES), "address": ADDRESS_BITS})
