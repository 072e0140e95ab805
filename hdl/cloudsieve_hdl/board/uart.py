"""A UART of eight data bits, no parity and one stop bit."""

from fractions import Fraction

from amaranth import Cat, Const, Module, Signal, Value
from amaranth.lib import cdc, stream, wiring
from amaranth.lib.wiring import In, Out

from cloudsieve_hdl.plumbing import flow, handshake

_FRAME_BITS = 10


class Uart(wiring.Component):
    """``bit_cycles`` may be fractional: edges then fall on the nearest clock."""

    rx: In(1, init=1)
    tx: Out(1, init=1)
    received: Out(flow(8))
    to_send: In(stream.Signature(8))

    def __init__(self, *, bit_cycles: Fraction) -> None:
        if bit_cycles < 6:
            raise ValueError(
                f"a bit of {float(bit_cycles):g} clocks is too short; the minimum is 6"
            )
        self.bit_cycles = bit_cycles
        super().__init__()

    def _ticks(self, m: Module, running: Value, head_start: Fraction) -> Value:
        """High once a bit while ``running``; the first comes ``head_start`` clocks early."""
        period, step = self.bit_cycles.as_integer_ratio()
        phase = Signal(range(period))
        tick = running & (phase >= period - step)
        with m.If(~running):
            m.d.sync += phase.eq(int(head_start * step))
        with m.Elif(tick):
            m.d.sync += phase.eq(phase + step - period)
        with m.Else():
            m.d.sync += phase.eq(phase + step)
        return tick

    def elaborate(self, platform: object) -> Module:
        m = Module()
        line = Signal(init=1)
        awaited = Signal(range(_FRAME_BITS + 1))
        m.submodules += cdc.FFSynchronizer(self.rx, line, init=1)
        # The start bit is noticed half a clock late, on average.
        samples = self._ticks(m, awaited.any(), self.bit_cycles / 2 + Fraction(1, 2))
        with m.If(samples):
            m.d.sync += awaited.eq(awaited - 1)
            m.d.sync += self.received.payload.eq(Cat(self.received.payload[1:], line))
            m.d.comb += self.received.valid.eq((awaited == 1) & line)
            with m.If((awaited == _FRAME_BITS) & line):  # a glitch, not a start bit
                m.d.sync += awaited.eq(0)
        with m.Elif(~awaited.any() & ~line):
            m.d.sync += awaited.eq(_FRAME_BITS)

        bits = Signal(9, init=0x1FF)
        unsent = Signal(range(_FRAME_BITS + 1))
        m.d.comb += [self.tx.eq(bits[0]), self.to_send.ready.eq(unsent == 0)]
        with m.If(self._ticks(m, unsent.any(), Fraction(0))):
            m.d.sync += [bits.eq(Cat(bits[1:], Const(1))), unsent.eq(unsent - 1)]
        with m.If(handshake(self.to_send)):
            m.d.sync += [bits.eq(Cat(Const(0), self.to_send.payload)), unsent.eq(_FRAME_BITS)]
        return m
