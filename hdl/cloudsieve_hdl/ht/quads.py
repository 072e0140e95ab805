"""Works out, for each 2x2 quad (7.2), everything that the three bit streams say about it."""

import itertools

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, memory, wiring
from amaranth.lib.wiring import In, Out

from cloudsieve_golden.coding.ht_tables import CXTVLC_CODES
from cloudsieve_golden.coding.parameters import MAX_DEPTH, MAX_STRIP_WIDTH
from cloudsieve_hdl import layouts, parity
from cloudsieve_hdl.build import Build
from cloudsieve_hdl.pipeline import Stage
from cloudsieve_hdl.plumbing import bit_length, fit, flow, lookup, maximum, ram, reg
from cloudsieve_hdl.raster import count_up

QUADS_ACROSS = MAX_STRIP_WIDTH // 4
EXPONENT = range(Build(depth=MAX_DEPTH).word_bits + 1)
_CXTVLC = data.StructLayout({"codeword": 7, "length": 3, "emb_k": 4})
QUAD = data.StructLayout(
    {
        "cxtvlc": _CXTVLC,
        "rho": 4,  # the significance pattern: which samples are not zero
        "exponent_bound": EXPONENT,  # U_q
        "residual": EXPONENT,  # u_q = U_q - kappa_q
        "azc": 1,  # In the all-zero context, MEL says whether the quad is significant.
        "first_row": 1,
        "second": 1,  # of a quad-pair
        "last_x": 1,
        "last": 1,
    }
)
_BOTTOM = data.ArrayLayout(EXPONENT, 2)  # a quad's lower left and lower right exponents
_PATTERN_BITS = 7  # for the 81 values of `_pattern`


def _cxtvlc_table() -> list[int]:
    """The CxtVLC codes by table, context and `_pattern`, each with a bit of parity above it."""
    table = [0] * (16 << _PATTERN_BITS)
    for pattern, digits in enumerate(itertools.product(range(3), repeat=4)):
        rho = sum((digit > 0) << n for n, digit in enumerate(reversed(digits)))
        emb = sum((digit > 1) << n for n, digit in enumerate(reversed(digits)))
        for index, entry in enumerate(CXTVLC_CODES[:, :, rho, emb].reshape(16, 3)):
            fields = zip(_CXTVLC.members, entry.tolist(), strict=True)
            code = _CXTVLC.const(dict(fields)).as_bits()
            table[index << _PATTERN_BITS | pattern] = code | code.bit_count() % 2 << _CXTVLC.size
    return table


def _pattern(m: Module, rho: Value, emb: Value) -> Value:
    """``rho`` and ``emb`` as four digits in base three, which halves the table.

    Only a significant sample can have its EMB bit set, so each sample has three states.
    """
    digits = [(i & 1) + 3 * (i >> 1 & 1) + (i >> 2 & 1) + 3 * (i >> 3) for i in range(16)]
    left = lookup(m, Cat(rho[:2], emb[:2]), digits)
    right = lookup(m, Cat(rho[2:], emb[2:]), [9 * digit for digit in digits])
    return (left + right)[:_PATTERN_BITS]


class QuadAnalyser(wiring.Component):
    """Columns in, at most one a cycle; a quad out at most every second cycle. It never stalls.

    ``values`` holds the MagSgn values (7.3.8) of the quad's left column while ``o`` is valid, and
    those of its right column in the next cycle.
    """

    latency = 12

    def __init__(self, build: Build) -> None:
        super().__init__(
            {
                "i": In(flow(layouts.column(build))),
                "o": Out(flow(QUAD)),
                "values": Out(data.ArrayLayout(build.word_bits, 2)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        bounded = _bound_exponents(m, _find_context(m, self._find_exponents(m)))

        # The CxtVLC codeword (7.3.5). The first row of quads has a table of its own.
        codes = _cxtvlc_table()
        table = memory.Memory(shape=_CXTVLC.size + 1, depth=len(codes), init=codes)
        m.submodules.cxtvlc = table
        read = table.read_port()
        addressed = bounded.then(pattern=_pattern(m, bounded.rho, bounded.emb))
        m.d.comb += read.addr.eq(Cat(addressed.pattern, addressed.context, ~addressed.first_row))
        coded = addressed.then().then(entry=read.data)
        coded.put(cxtvlc=_CXTVLC(coded.entry[:-1]))
        parity.check(m, coded.entry, coded.valid, is_table=True)

        assert coded.latency == self.latency
        m.d.comb += coded.drive(self.o)
        # The stages carry the right column's values, so the left column's are a stage ahead.
        m.d.comb += self.values.eq(Cat(coded.then().values))
        return m

    def _find_exponents(self, m: Module) -> Stage:
        """The stage with a quad's place, and its magnitude exponents E_n (7.3.2) in scan order."""
        # A left column waits for its right one, so that from here they are one cycle apart.
        waiting = Signal.like(self.i.payload, reset_less=True)
        right = Signal()
        with m.If(self.i.valid):
            m.d.sync += [waiting.eq(self.i.payload), right.eq(~right)]
        paired = Stage(m, valid=self.i.valid & right).then()
        column = paired.then(samples=waiting.samples, last_x=waiting.last_x, last=waiting.last)
        # v_n = 2 (magnitude - 1) + sign, and E_n is the bit length of v_n with its low bit set.
        valued = column.then(
            values=[Cat(s.negative, (s.magnitude - 1)[:-1]) for s in column.samples],
            nonzero=[sample.magnitude.any() for sample in column.samples],
        )
        measured = valued.then(
            right=[
                fit(m, Mux(nonzero, bit_length(Cat(1, value[1:])), 0), EXPONENT)
                for value, nonzero in zip(valued.values, valued.nonzero, strict=True)
            ]
        )

        x = count_up(m, (QUADS_ACROSS - 1).bit_length(), measured.valid, measured.last_x)
        first_row = Signal(init=1)
        with m.If(measured.valid & measured.last_x):
            m.d.sync += first_row.eq(measured.last)
        left = [reg(m, exponent) for exponent in measured.right]
        measured.put(exponents=left + measured.right, x=x, second=x[0], first_row=first_row)
        return measured


def _find_context(m: Module, measured: Stage) -> Stage:
    """The stage with the context c_q (7.3.5), and the maximum exponents of the quad and above."""
    exponents, bottom = measured.exponents, Cat(measured.exponents[1::2])
    write, read = ram(m, _BOTTOM, QUADS_ACROSS)
    m.d.comb += [write.en.eq(measured.valid), write.addr.eq(measured.x), write.data.eq(bottom)]
    # The row above is read one quad ahead, so its first quad has to be kept in a register.
    m.d.comb += read.addr.eq(measured.x + 1)
    row_start = Signal(_BOTTOM, reset_less=True)
    with m.If(measured.valid & (measured.x == 0)):
        m.d.sync += row_start.eq(bottom)
    fetched = measured.then(
        rho=Cat(exponent.any() for exponent in exponents),
        column_maxima=[maximum(*exponents[:2]), maximum(*exponents[2:])],
    )

    m.d.comb += read.used.eq(fetched.valid & ~fetched.first_row & ~fetched.last_x)

    above = Signal(_BOTTOM, reset_less=True)
    corner = Signal(EXPONENT)
    with m.If(fetched.valid):
        m.d.sync += above.eq(Mux(fetched.last_x, row_start.as_value(), read.data.as_value()))
        m.d.sync += corner.eq(Mux(fetched.last_x, 0, above[1]))
    compared = fetched.then(
        max_exponent=maximum(*fetched.column_maxima),
        north_west=maximum(corner, above[0]),
        north_east=Mux(fetched.last_x, above[1], maximum(above[1], read.data[0])),
    )

    west = Signal(4)  # the previous quad's rho
    with m.If(compared.valid):
        m.d.sync += west.eq(Mux(compared.last_x, 0, compared.rho))
    compared.put(
        context=Mux(
            compared.first_row,
            Cat(west[:2].any(), west[2:]),
            Cat(compared.north_west.any(), west[2:].any(), compared.north_east.any()),
        )
    )
    return compared


def _bound_exponents(m: Module, compared: Stage) -> Stage:
    """The stage with U_q and u_q (7.3.7), and the EMB pattern: the samples that reach U_q."""
    several = lookup(m, compared.rho, [rho.bit_count() > 1 for rho in range(16)])
    gathered = compared.then(
        gamma=several & ~compared.first_row,
        north=maximum(compared.north_west, compared.north_east),
        at_max=Cat(exponent == compared.max_exponent for exponent in compared.exponents),
    )
    kappa = Mux(gathered.gamma & (gathered.north > 2), gathered.north - 1, 1)
    predicted = gathered.then(kappa=fit(m, kappa, EXPONENT), azc=gathered.context == 0)
    u_off = predicted.max_exponent > predicted.kappa
    return predicted.then(
        exponent_bound=Mux(u_off, predicted.max_exponent, predicted.kappa),
        residual=fit(m, Mux(u_off, predicted.max_exponent - predicted.kappa, 0), EXPONENT),
        emb=Mux(u_off, predicted.at_max, 0),
    )
