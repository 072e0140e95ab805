"""One lifting step, down columns or along rows, for any `Step`. Neither ever stalls."""

from typing import NamedTuple

from amaranth import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from cloudsieve_golden.coding.lifting import Step
from cloudsieve_hdl import layouts
from cloudsieve_hdl.build import Build
from cloudsieve_hdl.pipeline import Control, Stage
from cloudsieve_hdl.plumbing import fit, flow, ram
from cloudsieve_hdl.raster import count_up, slide_along_rows


class _Term(NamedTuple):
    """``sign * (value << shift)``, with a value for each lane."""

    sign: int
    shift: int
    values: list[Value]


def _signed_digits(weight: int) -> list[tuple[int, int]]:
    """``weight`` in canonical signed digits: (sign, shift) terms, largest first."""
    digits = []
    for shift in range(weight.bit_length() + 1):
        if weight >> shift & 1:
            sign = 2 - (weight >> shift & 3)
            digits.append((sign, shift))
            weight -= sign << shift
    return digits[::-1]


def _multiply_latency(step: Step) -> int:
    return ceil_log2(len(_signed_digits(step.weight)))


def _add(high: _Term, low: _Term | None = None) -> _Term:
    if low is None:
        return high
    aligned = [value.shift_left(high.shift - low.shift) for value in high.values]
    pairs = zip(aligned, low.values, strict=True)
    return _Term(
        high.sign, low.shift, [a + b if low.sign == high.sign else a - b for a, b in pairs]
    )


def _multiply(stage: Stage, step: Step) -> Stage:
    """The stage whose ``products`` are ``stage.operands`` times the weight, by a tree of adders."""
    terms = [_Term(*digit, stage.operands) for digit in _signed_digits(step.weight)]
    while len(terms) > 1:
        terms = [_add(*terms[at : at + 2]) for at in range(0, len(terms), 2)]
        stage = stage.then(sums=[term.values for term in terms])
        terms = [term._replace(values=stage.sums[at]) for at, term in enumerate(terms)]
    stage.put(products=[value.shift_left(terms[0].shift) for value in terms[0].values])
    return stage


def _sign(step: Step) -> int:
    """The sign that is factored out of the taps, so that most steps need no negation."""
    return step.left or step.right


def _lifted(step: Step, base: Value, product: Value) -> Value:
    return base + product if _sign(step) > 0 else base - product


def _biased(step: Step, value: Value) -> Value:
    return Cat(Const(step.bias, step.shift), value).as_signed()


class RowStep(wiring.Component):
    """``latency`` counts from a sample if it ends a row or its right neighbour follows at once."""

    def __init__(self, build: Build, step: Step) -> None:
        self.step, self.latency = step, 3 + _multiply_latency(step)
        beats = flow(layouts.coefficients(build))
        super().__init__({"i": In(beats), "o": Out(beats)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        step, window = self.step, slide_along_rows(m, self.i)
        changes = (window.odd == step.parity) & ~(window.first & window.last)
        operands = []
        for before, after in zip(window.left.values, window.right.values, strict=True):
            left = Mux(window.first, after if step.mirror else 0, before)
            right = Mux(window.last, before if step.mirror else 0, after)
            if step.left and step.right:
                taps = left + right if step.left == step.right else left - right
            else:
                taps = left if step.left else right
            operands.append(Mux(changes, taps, 0))

        centre = Stage.of(m, window.valid, window.centre)
        weighted = _multiply(centre.then(operands=operands), step)
        lifted = weighted.then(
            values=[
                _lifted(step, _biased(step, value), product) >> step.shift
                for value, product in zip(weighted.values, weighted.products, strict=True)
            ]
        )
        assert 1 + lifted.latency == self.latency  # The window adds a cycle.
        m.d.comb += lifted.drive(self.o)
        return m


class ColumnStep(wiring.Component):
    """Each row pushes out the one above it, from a single line of memory.

    The line holds either a row that the step leaves alone, or a row that it changes, with the
    upper neighbour's term already added. After the last row the line is flushed, in the cycles in
    which ``enable`` is high. Samples of one column must arrive at least ``latency`` cycles apart.
    """

    def __init__(self, build: Build, step: Step, *, max_width: int, in_luts: bool) -> None:
        self.build, self.step, self.max_width, self.in_luts = build, step, max_width, in_luts
        self.latency = 5 + _multiply_latency(step)
        beats = flow(layouts.coefficients(build))
        super().__init__({"enable": In(1), "i": In(beats), "o": Out(beats)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        step, lanes, word = self.step, self.build.lanes, signed(self.build.word_bits)
        # With two taps the sum is rounded once, so its fraction is kept in the line too.
        fraction = step.shift if step.left and step.right else 0
        kept = signed(word.width + fraction)
        line_word = data.StructLayout({"values": data.ArrayLayout(kept, lanes), "cloudy": 1})
        write, read = ram(m, line_word, self.max_width, distributed=self.in_luts)

        last_row_stored = Signal()
        addressed = self._follow_rows(m, last_row_stored)
        reading = addressed.then()
        m.d.comb += [read.addr.eq(addressed.x), read.used.eq(reading.valid)]
        fetched = reading.then(line=list(read.data.values), cloudy_above=read.data.cloudy)

        # Of the arriving row and the stored one, the step changes exactly one.
        unchanged, bases = [], []
        for line, new in zip(fetched.line, fetched.values, strict=True):
            unchanged.append(fit(m, Mux(fetched.changes, line, new), word))
            bases.append(Mux(fetched.changes, _biased(step, new) if fraction else new, line))
        operands = [self._times_tap(m, value, fetched.tap) for value in unchanged]
        weighted = _multiply(
            fetched.then(operands=operands, unchanged=unchanged, bases=bases), step
        )
        totals = [
            _lifted(step, base, product)
            if fraction
            else _lifted(step, _biased(step, base), product) >> step.shift
            for base, product in zip(weighted.bases, weighted.products, strict=True)
        ]
        lifted = weighted.then(totals=[fit(m, total, kept) for total in totals])

        pairs = list(zip(lifted.totals, lifted.unchanged, strict=True))
        m.d.comb += [write.addr.eq(lifted.x), write.en.eq(lifted.stores)]
        m.d.comb += write.data.cloudy.eq(lifted.cloudy)
        for stored, (total, same) in zip(write.data.values, pairs, strict=True):
            m.d.comb += stored.eq(Mux(lifted.changes, total, same))
        leaving = lifted.then(
            values=[Mux(lifted.changes, same, total >> fraction) for total, same in pairs],
            cloudy=lifted.cloudy_above,
        )
        assert leaving.latency == self.latency
        m.d.comb += [*leaving.drive(self.o), last_row_stored.eq(leaving.ends_strip)]
        return m

    def _follow_rows(self, m: Module, last_row_stored: Signal) -> Stage:
        """The first stage, for each arriving sample and for each sample of the flush."""
        step, arriving = self.step, self.i.payload
        flushing = Signal()
        flush_ends = Signal()
        flushes = flushing & self.enable
        valid = self.i.valid | flushes
        last_x = Mux(flushing, flush_ends, arriving.last_x)
        x = count_up(m, ceil_log2(self.max_width), valid, last_x)
        remaining = Signal.like(x)
        with m.If(self.i.valid):
            m.d.sync += [remaining.eq(x), flush_ends.eq(x == 0)]
        with m.If(flushes):
            m.d.sync += [remaining.eq(remaining - 1), flush_ends.eq(remaining == 1)]
            m.d.sync += flushing.eq(~flush_ends)
        with m.If(last_row_stored):
            m.d.sync += flushing.eq(1)

        first = Signal(init=1)
        second = Signal()
        odd = Signal()
        with m.If(valid & last_x):
            m.d.sync += [first.eq(flushing), second.eq(first), odd.eq(~odd & ~flushing)]

        # The unchanged row's weight in the changed row, which lies below it or above it.
        # At a mirrored border it stands for the missing neighbour too.
        left, right = self._taps
        changes = odd == step.parity
        tap = Signal(range(-1, 3))
        with m.If(flushing | first):
            m.d.comb += tap.eq(0)
        with m.Elif(changes):
            m.d.comb += tap.eq(Mux(arriving.last_y, left + right * step.mirror, left))
        with m.Else():
            m.d.comb += tap.eq(Mux(second, right + left * step.mirror, right))
        return Stage(
            m,
            valid=valid & ~first,
            stores=Control(self.i.valid),
            ends_strip=Control(self.i.valid & arriving.last_x & arriving.last_y),
            values=list(arriving.values),
            cloudy=arriving.cloudy,
            x=x,
            changes=changes,
            tap=tap,
            last_x=last_x,
            last_y=flushing,
        )

    @property
    def _taps(self) -> tuple[int, int]:
        return self.step.left * _sign(self.step), self.step.right * _sign(self.step)

    def _times_tap(self, m: Module, value: Value, tap: Value) -> Value:
        product = Signal(signed(len(value) + 1))
        for factor in {*self._taps, sum(self._taps) * self.step.mirror} - {0}:
            with m.If(tap == factor):
                m.d.comb += product.eq({1: value, 2: value << 1, -1: -value}[factor])
        return product
