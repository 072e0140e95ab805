"""Registers, memories, queues and junctions between streams.

The long pipelines never stall, because a clock enable for thousands of flip-flops would be the
critical path. Each ends in a `Queue` instead, and stops taking input while that is almost full.
"""

from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import count
from operator import or_
from typing import Any, NamedTuple

from amaranth import Cat, Const, Module, Mux, Signal, Value, tracer
from amaranth.hdl import ShapeLike, ValueLike
from amaranth.lib import data, memory, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from cloudsieve_hdl import parity

_MAX_DISTRIBUTED_DEPTH = 64
_BLOCK_RAM_BITS, _BLOCK_RAM_MIN_ADDRESS_BITS = 18 << 10, 9


def add_submodule(m: Module, name: str, part: Any) -> None:
    """Add ``part`` as ``name``, or as ``name_2`` and so on, so that waveforms can name it."""
    names = (name if number == 1 else f"{name}_{number}" for number in count(1))
    m.submodules[next(each for each in names if not hasattr(m.submodules, each))] = part


def _delayed_name(value: ValueLike) -> str:
    """The variable that takes the caller's result, or else a name made from that of ``value``."""
    source = getattr(Value.cast(value), "name", "expression")
    return tracer.get_var_name(depth=3, default=f"{source}_delayed")


def reg(m: Module, value: ValueLike) -> Signal:
    """``value`` one clock later, with no reset. For longer delays, use a `Stage`."""
    later = Signal.like(value, reset_less=True, name=_delayed_name(value))
    m.d.sync += later.eq(value)
    return later


def flag(m: Module, bit: ValueLike) -> Signal:
    """A control bit one clock later. Reset clears it."""
    later = Signal(name=_delayed_name(bit))
    m.d.sync += later.eq(bit)
    return later


def fit(m: Module, value: ValueLike, shape: ShapeLike) -> Signal:
    """``value``, cut or extended to ``shape``."""
    fitted = Signal(shape, src_loc_at=1)
    m.d.comb += fitted.eq(value)
    return fitted


def assign(view: data.View, **fields: ValueLike) -> list[Any]:
    return [view[name].eq(value) for name, value in fields.items()]


def maximum(one: ValueLike, other: ValueLike) -> Value:
    return Mux(one > other, one, other)


def select(one_hot: Iterable[Value], values: Iterable[Value]) -> Value:
    """The value whose bit of ``one_hot`` is set, or zero if none is."""
    return reduce(or_, (Mux(bit, value, 0) for bit, value in zip(one_hot, values, strict=True)))


def lookup(m: Module, index: ValueLike, table: Sequence[int]) -> Signal:
    """``table[index]`` as logic."""
    entry = Signal(range(max(table) + 1))
    with m.Switch(index):
        for at, value in enumerate(table):
            with m.Case(at):
                m.d.comb += entry.eq(value)
    return entry


def bit_length(value: Value) -> Value:
    """The position of the top set bit, counted from 1."""
    return _top_bit(Cat(Const(0), value))


def _top_bit(value: Value) -> Value:
    if len(value) <= 2:
        return value[1:]
    half = 1 << ceil_log2(len(value)) - 1
    low, high = value[:half], value[half:]
    return Cat(Mux(high.any(), _top_bit(high), _top_bit(low)), high.any())


def bare_ram(
    m: Module, shape: ShapeLike, depth: int, *, distributed: bool = False
) -> tuple[memory.WritePort, memory.ReadPort]:
    """A memory with a clocked read. Reading a word in the cycle that writes it is undefined.

    A ``distributed`` one is made of LUTs; otherwise synthesis chooses. Parity is the caller's job.
    """
    # The attribute spares the bypass logic that ECP5 block RAM would otherwise need.
    attrs = {"no_rw_check": 1, **({"ram_style": "distributed"} if distributed else {})}
    storage = memory.Memory(shape=shape, depth=depth, init=[], attrs=attrs)
    add_submodule(m, "ram", storage)
    # A port's signals are named after its variable.
    write = storage.write_port()
    read = storage.read_port()
    return write, read


class Port(NamedTuple):
    """Of a `ram`. A reader sets ``used`` in the cycles in which ``data`` matters."""

    en: Signal
    addr: Signal
    data: Any
    used: Any = None


def ram(m: Module, shape: ShapeLike, depth: int, *, distributed: bool = False) -> tuple[Port, Port]:
    """A `bare_ram` with parity, which in block RAM takes only bits that are spare."""
    distributed |= depth <= _MAX_DISTRIBUTED_DEPTH
    written_word = Signal(shape)
    read_word = Signal(shape)
    read_used = Signal(init=1)
    width = len(Value.cast(written_word))
    block_width = _BLOCK_RAM_BITS >> max(ceil_log2(depth), _BLOCK_RAM_MIN_ADDRESS_BITS)
    stored = parity.sealed(written_word, None if distributed else -width % block_width or 1)
    write, read = bare_ram(m, len(stored), depth, distributed=distributed)
    m.d.comb += [write.data.eq(stored), read_word.eq(read.data[:width])]
    if distributed:
        parity.check(m, read.data, read_used)
    else:  # Block RAM's output comes late in the cycle.
        parity.check(m, reg(m, read.data), flag(m, read_used))
    return Port(write.en, write.addr, written_word), Port(read.en, read.addr, read_word, read_used)


def flow(payload: ShapeLike) -> stream.Signature:
    """A stream that cannot be stalled."""
    return stream.Signature(payload, always_ready=True)


def handshake(link: stream.Interface) -> Value:
    """High in the cycle in which a beat is transferred."""
    return link.valid & link.ready


def advancing(output: stream.Interface) -> Value:
    """The clock enable of a pipeline whose last register is ``output``."""
    return ~output.valid | output.ready


def fork(
    m: Module, source: stream.Interface, sinks: Sequence[tuple[stream.Interface, Value]]
) -> None:
    """Hand each beat at once to every sink whose condition holds. Payloads are not connected."""
    m.d.comb += source.ready.eq(Cat(sink.ready | ~wanted for sink, wanted in sinks).all())
    for sink, wanted in sinks:
        others = Cat(other.ready | ~also for other, also in sinks if other is not sink)
        m.d.comb += sink.valid.eq(source.valid & wanted & others.all())


def merge(m: Module, sources: Sequence[stream.Interface], sink: stream.Interface) -> None:
    """Pass on a beat of the first source that has one."""
    m.d.comb += sink.valid.eq(Cat(source.valid for source in sources).any())
    for index, source in reversed(list(enumerate(sources))):
        m.d.comb += source.ready.eq(sink.ready & ~Cat(s.valid for s in sources[:index]).any())
        with m.If(source.valid | (source is sources[-1])):
            m.d.comb += sink.payload.eq(source.payload)


class Queue(wiring.Component):
    """A FIFO that still takes ``slack`` beats from the cycle in which ``almost_full`` rises.

    ``occupied`` is high from the cycle after a beat enters until the last one has left.
    Latency: 2 cycles. Throughput: 1 beat per cycle.
    """

    def __init__(self, shape: ShapeLike, *, depth: int, slack: int) -> None:
        # `almost_full` lags by two cycles, and one word stays empty to tell full from empty.
        self.limit = depth - slack - 3
        if self.limit < 1:
            raise ValueError(f"a queue of depth {depth} cannot give a slack of {slack}")
        self.shape, self.depth = shape, depth
        super().__init__(
            {
                "i": In(flow(shape)),
                "almost_full": Out(1, init=1),
                "occupied": Out(1),
                "o": Out(stream.Signature(shape)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        write, read = ram(m, self.shape, self.depth)
        push = self.i.valid
        tail = Signal(range(self.depth))
        head = Signal(range(self.depth))
        after_head = Signal(range(self.depth), init=1)
        stored = Signal()
        load = Signal()
        wraps = self.depth != 1 << ceil_log2(self.depth)

        def following(pointer: Signal) -> Value:
            return Mux(pointer == self.depth - 1, 0, pointer + 1) if wraps else pointer + 1

        m.d.comb += [
            write.en.eq(push),
            write.addr.eq(tail),
            write.data.eq(self.i.payload),
            load.eq(stored & advancing(self.o)),
            read.en.eq(load),
            read.addr.eq(head),
            read.used.eq(self.o.valid),
            self.o.payload.eq(read.data),
            self.occupied.eq(stored | self.o.valid),
        ]
        with m.If(push):
            m.d.sync += tail.eq(following(tail))
        with m.If(load):
            m.d.sync += [head.eq(after_head), after_head.eq(following(after_head))]
        m.d.sync += [
            stored.eq(push | Mux(load, after_head != tail, stored)),
            self.o.valid.eq(load | (self.o.valid & ~self.o.ready)),
        ]
        level = Signal(range(self.depth + 1))
        m.d.sync += [
            level.eq(level + Mux(flag(m, load), push - 1, push)),
            self.almost_full.eq(level > self.limit),
        ]
        return m


def queue_into(m: Module, sink: stream.Interface, *, depth: int, slack: int) -> Queue:
    """A queue that feeds ``sink``: a submodule's input, or the component's own output, flipped."""
    queue = Queue(sink.payload.shape(), depth=depth, slack=slack)
    add_submodule(m, "queue", queue)
    wiring.connect(m, queue.o, sink)
    return queue


def relay(m: Module, source: stream.Interface, sink: stream.Interface, *, depth: int = 16) -> Queue:
    """`decouple` with a register before the queue, for a source that is a block RAM's output."""
    queue = queue_into(m, sink, depth=depth, slack=2)
    m.d.comb += [
        source.ready.eq(~queue.almost_full),
        queue.i.valid.eq(flag(m, handshake(source))),
        queue.i.payload.eq(reg(m, source.payload)),
    ]
    return queue


def decouple(m: Module, source: stream.Interface, sink: stream.Interface) -> Queue:
    """Join two streams through a queue, so that no combinational path runs between them."""
    queue = queue_into(m, sink, depth=16, slack=1)
    m.d.comb += [
        source.ready.eq(~queue.almost_full),
        queue.i.valid.eq(handshake(source)),
        queue.i.payload.eq(source.payload),
    ]
    return queue
