"""The three bit streams of the cleanup pass, before stuffing. None of them stalls.

Each takes a quad at most every second cycle, and ends with an empty `last` code.
"""

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from cloudsieve_golden.coding.ht_tables import MEL_EXPONENTS, SCUP_BITS, UVLC_CODES
from cloudsieve_hdl.build import Build
from cloudsieve_hdl.ht.quads import EXPONENT, QUAD
from cloudsieve_hdl.ht.stuffer import PLAIN_WORD
from cloudsieve_hdl.layouts import units
from cloudsieve_hdl.packer import send
from cloudsieve_hdl.pipeline import Control, Stage
from cloudsieve_hdl.plumbing import fit, flag, flow, lookup, reg


class MagSgn(wiring.Component):
    """One code for each column: the low m_n bits of each of its two values (7.3.8)."""

    latency = 4

    def __init__(self, build: Build) -> None:
        self.word_bits = build.word_bits
        super().__init__(
            {
                "i": In(flow(QUAD)),
                "values": In(data.ArrayLayout(build.word_bits, 2)),
                "o": Out(flow(units(2 * build.word_bits))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        quad = self.i.payload
        # The left column is coded as the quad arrives, and the right one in the next cycle.
        held = reg(m, quad)
        right = flag(m, self.i.valid)
        column = Stage(m, valid=self.i.valid | right, ends=Control(right & held.last))
        rho = Mux(right, held.rho[2:], quad.rho[:2])
        emb_k = Mux(right, held.cxtvlc.emb_k[2:], quad.cxtvlc.emb_k[:2])
        bound = Mux(right, held.exponent_bound, quad.exponent_bound)
        sized = column.then(
            values=list(self.values),
            lengths=[fit(m, Mux(rho[n], bound - emb_k[n], 0), EXPONENT) for n in range(2)],
        )
        masks = [(1 << bits) - 1 for bits in range(self.word_bits + 1)]
        masked = sized.then(
            codes=[sized.values[n] & lookup(m, sized.lengths[n], masks) for n in range(2)]
        )
        ends = masked.then().ends  # The empty code follows the last column's.
        joined = masked.then(
            valid=masked.valid | ends,
            data=Mux(ends, 0, masked.codes[0] | masked.codes[1] << masked.lengths[0]),
            count=Mux(ends, 0, masked.lengths[0] + masked.lengths[1]),
            last=ends,
        )
        assert 1 + joined.latency == self.latency  # for the right column
        m.d.comb += joined.drive(self.o)
        return m


def _pair_up(m: Module, quads: stream.Interface) -> Stage:
    """The stage after a quad. If it ``closes`` a quad-pair (7.3.4), it has both ``residuals``."""
    quad = quads.payload
    first = Signal(EXPONENT, reset_less=True)
    second = Signal(EXPONENT, reset_less=True)
    with m.If(quads.valid):
        m.d.sync += second.eq(Mux(quad.second, quad.residual, 0))
        with m.If(~quad.second):
            m.d.sync += first.eq(quad.residual)
    paired = Stage(m, valid=quads.valid).then(
        closes=Control(quads.valid & (quad.second | quad.last_x)),
        ends=Control(quads.valid & quad.last),
        first_row=quad.first_row,
        cxtvlc=quad.cxtvlc,
    )
    paired.put(residuals=[first, second])
    return paired


class Vlc(wiring.Component):
    """Each quad's CxtVLC codeword and, after a quad-pair, the U-VLC codes of both residuals."""

    i: In(flow(QUAD))
    o: Out(flow(PLAIN_WORD))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        paired = _pair_up(m, self.i)
        first, second = paired.residuals
        # In the first row, MEL has said whether both residuals exceed 2 (7.3.6). If they do, each
        # is coded less 2. If only the first does, one bit is enough for the second.
        first_exceeds = paired.first_row & (first > 2)
        both_exceed = first_exceeds & (second > 2)
        lowered = paired.then(
            residuals=[fit(m, Mux(both_exceed, u - 2, u), EXPONENT) for u in paired.residuals],
            one_bit=first_exceeds & (second != 0) & (second <= 2),
        )
        prefixes, prefix_bits, suffixes, suffix_bits = (
            [lookup(m, residual, field) for residual in lowered.residuals]
            for field in UVLC_CODES.T.tolist()
        )
        prefixes[1] = Mux(lowered.one_bit, lowered.residuals[1][1], prefixes[1])
        prefix_bits[1] = Mux(lowered.one_bit, 1, prefix_bits[1])
        coded = lowered.then(
            prefixes=prefixes, prefix_bits=prefix_bits, suffixes=suffixes, suffix_bits=suffix_bits
        )
        joined = coded.then(
            prefixes=coded.prefixes[0] | coded.prefixes[1] << coded.prefix_bits[0],
            prefix_bits=coded.prefix_bits[0] + coded.prefix_bits[1],
            suffixes=coded.suffixes[0] | coded.suffixes[1] << coded.suffix_bits[0],
            suffix_bits=coded.suffix_bits[0] + coded.suffix_bits[1],
        )

        # Three consecutive stages send the codeword, the U-VLC codes and the end, in that order.
        fresh = Signal(init=1)
        m.d.sync += self.o.valid.eq(0)
        with m.If(joined.closes):
            bits = joined.prefixes | joined.suffixes << joined.prefix_bits
            send(m, self.o, bits, joined.prefix_bits + joined.suffix_bits)
        with m.Elif(coded.valid):
            send(m, self.o, coded.cxtvlc.codeword, coded.cxtvlc.length)
        with m.Elif(joined.then().ends):
            send(m, self.o, 0, 0, last=1)
            m.d.sync += fresh.eq(1)
        with m.Elif(fresh & self.i.valid):  # Ones hold the place of Scup (7.1.1).
            send(m, self.o, (1 << SCUP_BITS) - 1, SCUP_BITS)
            m.d.sync += fresh.eq(0)
        return m


class Mel(wiring.Component):
    """The adaptive run-length code (7.3.3).

    Its symbols say whether each quad in the all-zero context is significant and, in the first row,
    whether both residuals of a quad-pair exceed 2.
    """

    i: In(flow(QUAD))
    o: Out(flow(PLAIN_WORD))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        quad, paired = self.i.payload, _pair_up(m, self.i)
        first, second = paired.residuals
        for_pair = paired.closes & paired.first_row & (first != 0) & (second != 0)
        # A quad's own symbol is taken as the quad arrives, and its pair's a cycle later.
        chosen = paired.then(
            valid=for_pair | (self.i.valid & quad.azc),
            symbol=Mux(self.i.valid, quad.rho.any(), (first > 2) & (second > 2)),
        )
        closing = chosen.then().ends

        max_exponent, max_k = max(MEL_EXPONENTS), len(MEL_EXPONENTS) - 1
        k = Signal(range(max_k + 1))
        run = Signal(max_exponent)
        completes = run == lookup(m, k, [(1 << exponent) - 1 for exponent in MEL_EXPONENTS])
        with m.If(closing):
            m.d.sync += [k.eq(0), run.eq(0)]
        with m.Elif(chosen.valid & chosen.symbol):
            m.d.sync += [k.eq(lookup(m, k, [0, *range(max_k)])), run.eq(0)]
        with m.Elif(chosen.valid & completes):
            m.d.sync += [k.eq(lookup(m, k, [*range(1, max_k + 1), max_k])), run.eq(0)]
        with m.Elif(chosen.valid):
            m.d.sync += run.eq(run + 1)
        counted = chosen.then(
            broken=Control(chosen.valid & chosen.symbol),
            completed=Control((chosen.valid & completes) | (closing & run.any())),
            closing=Control(closing),
            exponent=lookup(m, k, MEL_EXPONENTS),
            run=run,
        )

        m.d.sync += self.o.valid.eq(0)
        with m.If(counted.broken):  # a zero, then the run's length from its top bit
            with m.Switch(counted.exponent):
                for bits in range(max_exponent + 1):
                    with m.Case(bits):
                        send(m, self.o, Cat(Const(0), counted.run[:bits][::-1]), bits + 1)
        with m.Elif(counted.completed):
            send(m, self.o, 1, 1)
        with m.Elif(counted.then().closing):
            send(m, self.o, 0, 0, last=1)
        return m
