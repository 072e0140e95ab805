"""Carries out the link's requests on the core, in order and each exactly once."""

from fractions import Fraction

from amaranth import Array, Cat, Const, Module, Mux, ResetInserter, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from cloudsieve_golden.interfaces.bridge import (
    POSITION,
    PROGRESS,
    QUIET_CYCLES,
    WINDOW,
    BridgeRequest,
    Refusal,
)
from cloudsieve_golden.interfaces.protocol import MAX_PAYLOAD, VERSION, Device, Reply
from cloudsieve_golden.interfaces.registers import MASK_ROW_BYTES
from cloudsieve_hdl.board.framing import FIELDS, FrameReceiver, FrameSender
from cloudsieve_hdl.board.uart import Uart
from cloudsieve_hdl.core import CORE
from cloudsieve_hdl.layouts import CELL, MASK_ROW, RAW_PIXEL
from cloudsieve_hdl.plumbing import Queue, assign, flag, handshake, queue_into

_MASK_ROWS = 512  # The host sends at most 130 ahead of their pixels.


class Bridge(wiring.Component):
    """Requests wait in a queue, and the last `WINDOW` replies are kept in case they were lost.

    The core may refuse pixels. A reply counts those taken, and the host sends the rest again.
    """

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
        # The receiver holds one frame of a window, and this queue the others.
        line = queue_into(m, receiver.i, depth=WINDOW * MAX_PAYLOAD, slack=1)
        m.d.comb += [
            uart.rx.eq(self.rx),
            self.tx.eq(uart.tx),
            line.i.valid.eq(uart.received.valid & ~line.almost_full),
            line.i.payload.eq(uart.received.payload),
        ]
        wiring.connect(m, sender.o, uart.to_send)
        core, request = self.core, receiver.frame.payload

        reply = Signal(FIELDS)  # the latest
        greeted = Signal()
        kept = Array(Signal(FIELDS.size, name=f"kept_{number}") for number in range(WINDOW))
        m.d.comb += sender.sequence.eq(request.sequence)

        def append(byte: Value) -> None:
            m.d.comb += [sender.store.eq(1), sender.index.eq(reply.length), sender.byte.eq(byte)]
            m.d.sync += reply.length.eq(reply.length + 1)

        recent = Signal(MASK_ROW)  # the payload's latest bytes, with the newest at the top
        held = Signal(range(MASK_ROW_BYTES + 1))
        used = Signal(range(MAX_PAYLOAD + 1))
        fetches = Signal()
        fetched = flag(m, fetches)
        more = used < request.length
        m.d.comb += receiver.index.eq(used)
        with m.If(fetches):
            m.d.sync += used.eq(used + 1)
        with m.If(fetched):
            m.d.sync += [recent.eq(Cat(recent[8:], receiver.byte)), held.eq(held + 1)]

        masks = Queue(MASK_ROW, depth=_MASK_ROWS, slack=1)
        m.submodules.masks = ResetInserter(core.bus.write)(masks)
        wiring.connect(m, masks.o, wiring.flipped(core.mask))
        m.d.comb += [
            masks.i.payload.eq(recent),
            core.pixels.payload.eq(recent[-RAW_PIXEL.size :]),
            core.bus.address.eq(recent[-8:]),
            core.bus.write_data.eq(recent[-40:-8]),
        ]

        is_mask = request.kind == BridgeRequest.MASK
        positions = Array(Signal(8 * POSITION.size, name=f"{s}_taken") for s in ("pixels", "masks"))
        position = positions[is_mask]
        in_position = Signal()
        quiet = Signal(range(QUIET_CYCLES + 1))
        byte_index = Signal(3)
        ending = Signal(32)  # the reply's last bytes
        ending_bytes = Signal(range(5))

        def end_with(value: Value, size: int) -> None:
            m.d.sync += [ending.eq(value), ending_bytes.eq(size)]
            m.next = "END"

        def refuse(reason: Refusal) -> None:
            m.d.sync += reply.kind.eq(Reply.REFUSED)
            end_with(Const(reason), 1)

        with m.FSM():
            with m.State("WAIT"):
                age = (reply.sequence - request.sequence)[:8]
                is_hello, follows = request.kind == BridgeRequest.HELLO, age.all()
                m.d.sync += [used.eq(0), quiet.eq(0)]
                with m.If(receiver.frame.valid):
                    with m.If(receiver.intact & (is_hello | follows | ~greeted)):
                        m.d.sync += assign(
                            reply, kind=Reply.DONE, sequence=request.sequence, length=0
                        )
                        with m.If(~greeted & ~is_hello):
                            refuse(Refusal.NOT_GREETED)
                        with m.Elif(is_mask | (request.kind == BridgeRequest.PIXELS)):
                            m.next = "POSITION"
                        with m.Else():
                            m.next = "FETCH"
                    with m.Elif(receiver.intact & (age < WINDOW)):
                        m.next = "ANSWER"
                    with m.Else():  # This request is damaged, or an earlier one was lost.
                        m.next = "COMPLAIN"
            with m.State("FETCH"):  # a short request's whole payload
                m.d.comb += fetches.eq(more)
                with m.If(~more & ~fetched):
                    m.next = "ADDRESS"
            with m.State("ADDRESS"):  # A register's value follows its address by a cycle.
                m.d.comb += core.bus.write.eq(request.kind == BridgeRequest.WRITE)
                m.next = "ACT"
            with m.State("ACT"):
                with m.Switch(request.kind):
                    with m.Case(BridgeRequest.HELLO):
                        m.d.sync += greeted.eq(1)
                        end_with(Cat(Const(VERSION, 8), Const(Device.FPGA, 8)), 2)
                    with m.Case(BridgeRequest.WRITE):  # Discard what an abandoned pass left here.
                        m.d.sync += [count.eq(0) for count in (byte_index, *positions)]
                        end_with(Const(0), 0)
                    with m.Case(BridgeRequest.READ):
                        end_with(core.bus.read_data, 4)
                    with m.Default():
                        refuse(Refusal.UNKNOWN_REQUEST)
            with m.State("POSITION"):
                m.d.comb += fetches.eq(used < POSITION.size)
                with m.If(~fetches & ~fetched):
                    stated = recent[-8 * POSITION.size :]
                    m.d.sync += [in_position.eq(stated == position), held.eq(0)]
                    m.next = "STREAM"
            with m.State("STREAM"):  # beats in, and output out a byte at a time
                whole = held == Mux(is_mask, MASK_ROW_BYTES, RAW_PIXEL.size // 8)
                m.d.comb += [
                    fetches.eq(in_position & more & ~whole & ~fetched),
                    core.pixels.valid.eq(whole & ~is_mask),
                    masks.i.valid.eq(whole & is_mask & ~masks.almost_full),
                ]
                m.d.sync += quiet.eq(quiet + 1)
                cells, records = core.cells, core.records
                has_room = reply.length < MAX_PAYLOAD - PROGRESS.size
                with m.If(handshake(core.pixels) | masks.i.valid):
                    m.d.sync += [held.eq(0), position.eq(position + 1), quiet.eq(0)]
                with m.Elif((cells.valid | records.valid) & has_room):
                    word = Mux(cells.valid, cells.payload.as_value(), records.payload.data)
                    ends = byte_index + 1 == Mux(cells.valid, CELL.size // 8, records.payload.count)
                    append(word.word_select(byte_index, 8))
                    m.d.comb += [cells.ready.eq(ends), records.ready.eq(ends)]
                    m.d.sync += [byte_index.eq(Mux(ends, 0, byte_index + 1)), quiet.eq(0)]
                with m.Elif(quiet == QUIET_CYCLES):
                    end_with(Cat(position, core.busy), PROGRESS.size)
            with m.State("END"):
                with m.If(ending_bytes.any()):
                    append(ending[:8])
                    m.d.sync += [ending.eq(ending[8:]), ending_bytes.eq(ending_bytes - 1)]
                with m.Else():
                    m.d.sync += kept[sender.sequence].eq(reply)
                    m.next = "ANSWER"
            for state, fields in (
                ("ANSWER", kept[sender.sequence]),
                ("COMPLAIN", Cat(Const(Reply.GARBLED, 8), request.sequence)),
            ):
                with m.State(state):
                    m.d.comb += [sender.frame.valid.eq(1), sender.frame.payload.eq(fields)]
                    m.d.comb += receiver.frame.ready.eq(sender.frame.ready)
                    with m.If(sender.frame.ready):
                        m.next = "WAIT"
        return m
