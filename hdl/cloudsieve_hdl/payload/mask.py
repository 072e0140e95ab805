"""Pass 2: reads the ARM's classes, and gives the core its mask rows."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from cloudsieve_golden.coding.lifting import SCHEMES
from cloudsieve_golden.coding.parameters import MAX_LEVELS, MAX_SIDE, MAX_STRIP_WIDTH, MIN_LEVELS
from cloudsieve_golden.formats.grids import CellClass
from cloudsieve_golden.interfaces.registers import MASK_ROW_BYTES, WAVELETS, Command
from cloudsieve_hdl.payload.layouts import (
    ADDRESS_BITS,
    FETCHED,
    MASK_TARGET,
    SETUP,
    SPAN,
    WORD_BYTES,
)
from cloudsieve_hdl.plumbing import Queue, assign, flag, lookup, reg

_CELLS_A_BYTE = 4
# A strip begins on a byte of classes, and touches one cell more than it spans.
_ROW_BYTES = (MAX_STRIP_WIDTH >> MIN_LEVELS) // _CELLS_A_BYTE + 1
ROW_WORDS = (_ROW_BYTES + 2 * (WORD_BYTES - 1)) // WORD_BYTES


class MaskReader(wiring.Component):
    """For each row of cells of each strip: the cells to blank, then those under any cloud.

    Each of the two beats is sent only if the core's registers ask for it.
    """

    setup: In(SETUP)
    spans: Out(stream.Signature(SPAN))
    words: In(stream.Signature(FETCHED))
    o: Out(stream.Signature(8 * MASK_ROW_BYTES))
    working: Out(1)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.starts = starts = Queue(range(WORD_BYTES), depth=16, slack=1)
        walking, gathering = self._walk(m, starts), self._gather(m, starts)
        m.d.sync += self.working.eq(walking | gathering | starts.occupied)
        return m

    def _walk(self, m: Module, starts: Queue) -> Signal:
        setup = self.setup
        wanted = reg(m, (setup.command == Command.ENCODE) & (setup.blank | setup.cloud_floor.any()))
        centred = lookup(m, setup.wavelet, [int(SCHEMES[name].centred) for name in WAVELETS])
        leads = [max((1 << levels >> 1) - 1, 0) for levels in range(MAX_LEVELS + 1)]
        lead = reg(m, Mux(centred & setup.continued, lookup(m, setup.levels, leads), 0))
        last_row = reg(m, reg(m, (setup.height + lead - 1)[: len(setup.height)]) >> setup.levels)
        strip_bytes = reg(m, (setup.strip_width >> setup.levels) // _CELLS_A_BYTE)

        row, right = Signal.like(last_row), Signal(range(MAX_SIDE + MAX_STRIP_WIDTH))
        rows_follow, strips_follow = reg(m, row != last_row), reg(m, right < setup.width)
        strip_address = Signal(ADDRESS_BITS, reset_less=True)
        address = Signal(ADDRESS_BITS, reset_less=True)
        m.d.comb += starts.i.payload.eq(address[:3])
        m.d.comb += assign(
            self.spans.payload,
            first=address[3:],
            last_offset=ROW_WORDS - 1,
            targets=1 << MASK_TARGET,
        )
        with m.FSM(name="walk") as fsm:
            with m.State("BEGIN"):
                m.d.sync += strip_address.eq(setup.mask_address)
                m.next = "DONE"
                with m.If(wanted):
                    m.next = "STRIP"
            with m.State("STRIP"):
                m.d.sync += [
                    address.eq(strip_address),
                    strip_address.eq(strip_address + strip_bytes),
                ]
                m.d.sync += [row.eq(0), right.eq(right + setup.strip_width)]
                m.next = "ROW"
            with m.State("ROW"):
                with m.If(~starts.almost_full):
                    m.d.comb += starts.i.valid.eq(1)
                    m.next = "ASK"
            with m.State("ASK"):
                m.d.comb += self.spans.valid.eq(1)
                with m.If(self.spans.ready):
                    m.next = "NEXT"
            with m.State("NEXT"):
                m.d.sync += [address.eq(address + setup.mask_row_bytes), row.eq(row + 1)]
                with m.If(rows_follow):
                    m.next = "ROW"
                with m.Elif(strips_follow):
                    m.next = "STRIP"
                with m.Else():
                    m.next = "DONE"
            with m.State("DONE"):
                pass
        return ~fsm.ongoing("DONE")

    def _gather(self, m: Module, starts: Queue) -> Signal:
        """Shift a row's bytes in, one a clock, with a clock's rest between words."""
        classes = Signal(8 * _ROW_BYTES, reset_less=True)
        byte, taken = Signal(range(WORD_BYTES)), Signal(range(_ROW_BYTES))
        shifting = Signal()
        picked = reg(m, self.words.payload.data.word_select(byte, 8))
        with m.If(flag(m, shifting)):
            m.d.sync += classes.eq(Cat(classes[8:], picked))
        cells = [classes[at : at + 2] for at in range(0, len(classes), 2)]
        sure = Cat(cell == CellClass.SURE_CLOUD for cell in cells)
        cloud = Cat(cell == CellClass.CLOUD for cell in cells)

        with m.If(self.o.ready):
            m.d.sync += self.o.valid.eq(0)
        with m.FSM(name="gather") as fsm:
            with m.State("IDLE"):
                m.d.comb += starts.o.ready.eq(1)
                m.d.sync += [byte.eq(starts.o.payload), taken.eq(0)]
                with m.If(starts.o.valid):
                    m.next = "SHIFT"
            with m.State("SHIFT"):
                with m.If(self.words.valid):
                    m.d.comb += shifting.eq(1)
                    m.d.sync += [byte.eq(byte + 1), taken.eq(taken + 1)]
                    with m.If(byte.all() | (taken == _ROW_BYTES - 1)):
                        m.next = "DROP_WORD"
            with m.State("DROP_WORD"):  # Wherever a row starts, it ends in its third word.
                m.d.comb += self.words.ready.eq(1)
                m.next = "SHIFT"
                with m.If(self.words.payload.last):
                    m.next = "BLANK"
            with m.State("BLANK"):
                with m.If(~self.o.valid):
                    m.d.sync += [self.o.payload.eq(sure), self.o.valid.eq(self.setup.blank)]
                    m.next = "IDLE"
                    with m.If(self.setup.cloud_floor.any()):
                        m.next = "CLOUD"
            with m.State("CLOUD"):
                with m.If(~self.o.valid):
                    m.d.sync += [self.o.payload.eq(sure | cloud), self.o.valid.eq(1)]
                    m.next = "IDLE"
        return ~fsm.ongoing("IDLE") | self.o.valid
