"""Parity for every memory, and the alarms that it raises.

A check adds its alarm to whichever top level is `listening` while it is elaborated. No component
then needs a port for them, and no new memory can be left out.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from amaranth import Cat, Const, Module, Signal, Value
from amaranth.hdl import ValueLike

_PIECE_BITS = 16  # Their XOR takes two levels of LUTs.
_ALARMS_A_CLOCK = 6  # Few, since they come from all over the chip.


class Alarms(NamedTuple):
    """Each is high for a clock. A pass rewrites a RAM, but only configuration writes a table."""

    ram: list[Value]
    table: list[Value]


_listener = ContextVar[Alarms | None]("listener", default=None)


@contextmanager
def listening() -> Iterator[Alarms]:
    alarms = Alarms([], [])
    token = _listener.set(alarms)
    try:
        yield alarms
    finally:
        _listener.reset(token)


def pieces(word: ValueLike, most: int | None = None) -> Value:
    """The parities of up to ``most`` equal pieces of ``word``. More pieces take less time."""
    word = Value.cast(word)
    count = -(-len(word) // _PIECE_BITS)
    size = -(-len(word) // min(count, most or count))
    return Cat(word[at : at + size].xor() for at in range(0, len(word), size))


def sealed(word: ValueLike, most: int | None = None) -> Value:
    """``word``, and above it up to ``most`` bits that make the parity of the whole even."""
    return Cat(word, pieces(word, most))


def check(m: Module, stored: Value, used: ValueLike, *, is_table: bool = False) -> None:
    """Raise an alarm two clocks after a `sealed` word with odd parity is ``used``.

    A word that nothing uses may never be rewritten, so an upset there would fail every pass.
    """
    parities = pieces(stored)
    parity_pieces = Signal(len(parities), reset_less=True)
    parity_counts = Signal()
    parity_alarm = Signal()
    m.d.sync += [
        parity_pieces.eq(parities),
        parity_counts.eq(used),
        parity_alarm.eq(parity_counts & parity_pieces.xor()),
    ]
    if alarms := _listener.get():
        (alarms.table if is_table else alarms.ram).append(parity_alarm)


def any_of(m: Module, alarms: list[Value]) -> Value:
    """Their OR, through a tree of registers."""
    while len(alarms) > 1:
        starts = range(0, len(alarms), _ALARMS_A_CLOCK)
        gathered_alarms = Signal(len(starts))
        m.d.sync += gathered_alarms.eq(
            Cat(Cat(alarms[at:][:_ALARMS_A_CLOCK]).any() for at in starts)
        )
        alarms = list(gathered_alarms)
    return alarms[0] if alarms else Const(0)
