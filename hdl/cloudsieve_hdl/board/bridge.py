"""Carries out the link's requests on the core, each exactly once."""

from fractions import Fraction

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from cloudsieve_golden.bridge import QUIET_CYCLES, UNKNOWN_REQUEST, Request
from cloudsieve_golden.protocol import MAX_PAYLOAD, VERSION, Device, Reply
from cloudsieve_golden.registers import MASK_ROW_BYTES
from cloudsieve_hdl.board.framing import FIELDS, FrameReceiver, FrameSender
from cloudsieve_hdl.board.uart import Uart
from cloudsieve_hdl.core import CORE
from cloudsieve_hdl.layouts import CELL, RAW_PIXEL
from cloudsieve_hdl.plumbing import assign, flag, handshake


class Bridge(wiring.Component):
    """Has no queue for pixels: a reply counts those taken, and the host sends the rest again."""

    rx: In(1, init=1)
    tx: Out(1, init=1)
    core: Out(CORE.flip())

    def __init__(self, *, bit_cycles: Fraction) -> None:
        self.bit_cycles = bit_cycles
        super().__init__()

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.uart = uart = Uart(bit_cycles=self.bit_cycles)
        m.submodules.receiver = receiver = FrameReceiver()
        m.submodules.sender = sender = FrameSender()
        m.d.comb += [uart.rx.eq(self.rx), self.tx.eq(uart.tx)]
        wiring.connect(m, uart.received, receiver.i)
        wiring.connect(m, sender.o, uart.to_send)
        core, request = self.core, receiver.frame.payload
        reply = Signal(FIELDS)
        answered = Signal()

        def append(byte: Value) -> None:
            m.d.comb += [sender.store.eq(1), sender.index.eq(reply.length), sender.byte.eq(byte)]
            m.d.sync += reply.length.eq(reply.length + 1)

        # The payload's latest bytes; the newest is at the top.
        window = Signal(8 * MASK_ROW_BYTES)
        held = Signal(range(MASK_ROW_BYTES + 1))
        used = Signal(range(MAX_PAYLOAD + 1))
        fetches = Signal()
        fetched = flag(m, fetches)
        more = used < request.length
        m.d.comb += receiver.index.eq(used)
        with m.If(fetches):
            m.d.sync += used.eq(used + 1)
        with m.If(fetched):
            m.d.sync += [window.eq(Cat(window[8:], receiver.byte)), held.eq(held + 1)]
        m.d.comb += [
            core.pixels.payload.eq(window[-RAW_PIXEL.size :]),
            core.bus.address.eq(window[-8:]),
            core.bus.write_data.eq(window[-40:-8]),
        ]
        with m.If(core.mask.ready):
            m.d.sync += core.mask.valid.eq(0)

        short_reply = Signal(32)
        short_length = Signal(range(5))
        taken = Signal(8)
        quiet = Signal(range(QUIET_CYCLES + 1))
        byte_index = Signal(3)
        with m.FSM():
            with m.State("WAIT"):
                repeat = answered & (request.sequence == reply.sequence)
                m.d.sync += [count.eq(0) for count in (used, held, taken, quiet)]
                with m.If(receiver.frame.valid & ~receiver.intact):
                    m.next = "COMPLAIN"
                with m.Elif(receiver.frame.valid & repeat & (request.kind != Request.HELLO)):
                    m.next = "ANSWER"
                with m.Elif(receiver.frame.valid):
                    m.d.sync += assign(reply, kind=Reply.DONE, sequence=request.sequence, length=0)
                    m.d.sync += answered.eq(1)
                    m.next = "FETCH"
                    with m.If(request.kind == Request.PIXELS):
                        m.d.sync += reply.length.eq(1)
                        m.next = "STREAM"
            with m.State("FETCH"):  # a short request's whole payload
                m.d.comb += fetches.eq(more)
                with m.If(~more & ~fetched):
                    m.next = "ADDRESS"
            with m.State("ADDRESS"):  # A register's value follows its address by a cycle.
                m.d.comb += core.bus.write.eq(request.kind == Request.WRITE)
                m.next = "ACT"
            with m.State("ACT"):
                m.d.sync += [short_reply.eq(core.bus.read_data), short_length.eq(0)]
                m.next = "COPY"
                with m.Switch(request.kind):
                    with m.Case(Request.HELLO):
                        m.d.sync += short_reply.eq(Cat(Const(VERSION, 8), Const(Device.FPGA, 8)))
                        m.d.sync += short_length.eq(2)
                    with m.Case(Request.WRITE):  # Discard what an abandoned pass left here.
                        m.d.sync += [core.mask.valid.eq(0), byte_index.eq(0)]
                    with m.Case(Request.READ):
                        m.d.sync += short_length.eq(4)
                    with m.Case(Request.MASK):
                        m.d.sync += [short_reply.eq(~core.mask.valid), short_length.eq(1)]
                        with m.If(~core.mask.valid):
                            m.d.sync += [core.mask.valid.eq(1), core.mask.payload.eq(window)]
                    with m.Default():
                        m.d.sync += [short_reply.eq(UNKNOWN_REQUEST), short_length.eq(1)]
                        m.d.sync += reply.kind.eq(Reply.REFUSED)
            with m.State("COPY"):
                with m.If(reply.length < short_length):
                    append(short_reply.word_select(reply.length[:2], 8))
                with m.Else():
                    m.next = "ANSWER"
            with m.State("STREAM"):  # pixels in, and output out a byte at a time
                whole = held == RAW_PIXEL.size // 8
                m.d.comb += [fetches.eq(more & ~whole & ~fetched), core.pixels.valid.eq(whole)]
                m.d.sync += quiet.eq(quiet + 1)
                with m.If(handshake(core.pixels)):
                    m.d.sync += [held.eq(0), taken.eq(taken + 1), quiet.eq(0)]
                cells, records = core.cells, core.records
                with m.If((reply.length == MAX_PAYLOAD) | (quiet == QUIET_CYCLES)):
                    m.next = "COUNT"
                with m.Elif(cells.valid | records.valid):
                    word = Mux(cells.valid, cells.payload.as_value(), records.payload.data)
                    ends = byte_index + 1 == Mux(cells.valid, CELL.size // 8, records.payload.count)
                    append(word.word_select(byte_index, 8))
                    m.d.comb += [cells.ready.eq(ends), records.ready.eq(ends)]
                    m.d.sync += [byte_index.eq(Mux(ends, 0, byte_index + 1)), quiet.eq(0)]
            with m.State("COUNT"):  # The reply's first byte was kept for this.
                m.d.comb += [sender.store.eq(1), sender.byte.eq(taken)]
                m.next = "ANSWER"
            for state, fields in (
                ("ANSWER", reply),
                ("COMPLAIN", Cat(Const(Reply.GARBLED, 8), request.sequence)),
            ):
                with m.State(state):
                    m.d.comb += [sender.frame.valid.eq(1), sender.frame.payload.eq(fields)]
                    m.d.comb += receiver.frame.ready.eq(sender.frame.ready)
                    with m.If(sender.frame.ready):
                        m.next = "WAIT"
        return m
