"""Pass 2: the checksums by which the ground can tell that it has decoded what was coded."""

from amaranth import Cat, Const, Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from cloudsieve_golden.coding.parameters import LANES, MAX_DEPTH
from cloudsieve_golden.formats import checksums
from cloudsieve_hdl import layouts
from cloudsieve_hdl.build import Build
from cloudsieve_hdl.crc import CRC_BITS, advance, linear
from cloudsieve_hdl.layouts import PLACE, SETTINGS, Y_BITS
from cloudsieve_hdl.pipeline import Stage
from cloudsieve_hdl.pixels.intake import pick_lanes
from cloudsieve_hdl.plumbing import fit, handshake, queue_into
from cloudsieve_hdl.raster import count_up

_ROW_BITS = exact_log2(checksums.ROWS)


class Checksummer(wiring.Component):
    """Takes a pixel a cycle, and gives each lane's checksum after each 32 rows of a strip.

    It counts those blocks itself, so that a fault in the writer's addresses shows too.
    """

    def __init__(self, build: Build) -> None:
        self.build = build
        super().__init__(
            {
                "settings": In(SETTINGS),
                "i": In(stream.Signature(layouts.group_pixel(build))),
                "checksums": Out(stream.Signature(layouts.checksums(build))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        first_lane = self.settings.first_lane
        arrived = Stage.of(m, handshake(self.i), self.i.payload).then()
        row = count_up(m, _ROW_BITS, arrived.valid & arrived.last_x, arrived.last_y)
        values = pick_lanes(self.build, first_lane, arrived.values)
        picked = arrived.then(
            words=[fit(m, value, MAX_DEPTH) for value in values],
            ends=arrived.last_x & (arrived.last_y | row.all()),
        )

        begun = Signal()
        restarts = ~begun | (picked.valid & picked.ends)
        next_block = count_up(m, PLACE["strip"].width + Y_BITS - _ROW_BITS, restarts, Const(0))
        m.d.sync += begun.eq(1)
        sums = []
        for lane, word in enumerate(picked.words):
            crc = Signal(CRC_BITS, name=f"crc{lane}", reset_less=True)
            leaving = crc[:MAX_DEPTH] ^ word
            advanced = crc[MAX_DEPTH:] ^ linear(lambda state: advance(state, bytes(2)), leaving)
            band = (first_lane | lane)[: exact_log2(LANES)]
            with m.If(restarts):
                m.d.sync += crc.eq(~fit(m, Cat(band, next_block), CRC_BITS))
            with m.Elif(picked.valid):
                m.d.sync += crc.eq(advanced)
            sums.append(~advanced[: 8 * checksums.BYTES])
        summed = picked.then(valid=picked.valid & picked.ends, sums=sums)

        output = queue_into(m, wiring.flipped(self.checksums), depth=16, slack=summed.latency + 1)
        m.d.comb += [*summed.drive(output.i), self.i.ready.eq(~output.almost_full)]
        return m
