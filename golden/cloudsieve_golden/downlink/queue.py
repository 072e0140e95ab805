"""The files that wait on board, and the order in which passes send them."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterator
from enum import StrEnum

import numpy as np

from cloudsieve_golden.downlink import commands
from cloudsieve_golden.downlink.index import build_index
from cloudsieve_golden.downlink.layout import (
    BLOCK_BYTES,
    ENTRY_BYTES,
    GRANULE_BITS,
    HEADER_COPY_DELAY,
    KEY_ANOMALY,
    KEY_GROUND,
    KEY_PREVIEW,
    KEY_REGION,
    KEY_REST,
    Granule,
    Lead,
    PassSettings,
    QueueSettings,
)
from cloudsieve_golden.downlink.packets import Packer, Stored
from cloudsieve_golden.downlink.ranking import mark_request, rank, worth_key
from cloudsieve_golden.formats.header import Anomaly

# A ladder is a range of keys that a pass sends from the top down. Previews have their own ladder,
# since they have their own share of the pass.
MAIN, PREVIEWS = range(2)
_GRANULES_A_BYTE = 4


class Use(StrEnum):
    """What a pass's bytes went on."""

    URGENT = "requests and regions"
    ANOMALIES = "anomalous scenes"
    LEADS = "headers and masks"
    PACKETS = "packets"
    PREVIEWS = "previews"


class Entry:
    """A file in the queue. ``best`` has the highest key that is still due on each ladder."""

    def __init__(self, file: Stored, serial: int) -> None:
        self.file, self.serial, self.index = file, serial, build_index(file)
        self.states = np.zeros(commands.granules(len(file)), np.uint8)
        self.keys = np.zeros(len(self.index.spans), np.int64)
        self.best, self.worth = [0, 0], 0
        self.stale, self.unconfirmed = True, False
        verdicts = [part.header.verdict for part in self.index.parts]
        spared = [each for each in verdicts if each.anomaly is Anomaly.ANOMALOUS]
        self.anomalous = bool(spared)
        self.anomaly_score = max((each.anomaly_score for each in spared), default=0)
        self.anomaly_run = max((each.anomaly_run for each in verdicts), default=0)
        self.sensor_fault = any(each.anomaly is Anomaly.SENSOR_FAULT for each in verdicts)
        self.leads = {part.first + lead: lead for part in self.index.parts for lead in Lead}

    @property
    def memory_bytes(self) -> int:
        index = len(self.keys) * BLOCK_BYTES + -(-len(self.states) // _GRANULES_A_BYTE)
        return len(self.file) + index + ENTRY_BYTES

    def best_below(self, limit: int, ladder: int) -> int:
        is_preview = (self.keys >= KEY_PREVIEW) & (self.keys < KEY_GROUND)
        return int(self.keys[(is_preview == ladder) & (self.keys < limit)].max(initial=0))


class Queue:
    """A file keeps its slot until the ground holds all of it, or until it is given up."""

    def __init__(self, settings: QueueSettings) -> None:
        self.settings = settings
        self.slots: list[Entry | None] = []
        self.given_up: list[bytes] = []
        self._free: list[int] = []
        self._used = self._serial = self._packet_count = 0

    def __iter__(self) -> Iterator[Entry]:
        return (entry for entry in self.slots if entry)

    def add(self, file: Stored) -> None:
        """Take a finished file, then give up the least valuable ones until the rest fit."""
        new = Entry(file, self._serial)
        self._serial += 1
        # A run of anomalies that ends as a sensor fault keeps the priority of only its first scene.
        for entry in self if new.sensor_fault else ():
            if entry.anomalous and entry.anomaly_run > 1:
                entry.anomalous = new.serial - entry.serial >= new.anomaly_run
                entry.stale = True
        if self._free:
            self.slots[heapq.heappop(self._free)] = new
        else:
            self.slots.append(new)
        self._used += new.memory_bytes
        self._rank(new)
        while self._used > self.settings.memory_bytes:
            self.refresh()
            victim = min(self, key=lambda entry: (entry.worth, entry.serial))
            self.given_up.append(victim.index.file_id)
            self._remove(victim)

    def command(self, packet: bytes) -> None:
        """Obey a telecommand. Raises ValueError, having changed nothing, if it is bad."""
        content = commands.parse(packet, self.settings.apid)
        if content is None:
            self._owe_unconfirmed()
        elif isinstance(content, commands.AreaRequest):
            for entry in self._named(content.file_id):
                mark_request(entry.index, content)
                entry.stale = True
        else:
            for holding in content:
                self._take_holding(holding)

    def fill_pass(
        self, settings: PassSettings, transmit: Callable[[bytes], object]
    ) -> Counter[Use]:
        """Give ``transmit`` the packets of a pass, in order; say what its data packets went on."""
        self.refresh()
        if not any(entry.best[MAIN] for entry in self):
            self._owe_unconfirmed()  # An idle link may as well repeat what could have been lost.
            self.refresh()
        packer = Packer(settings, self.settings.apid, self._packet_count, transmit)
        sender = _Sender(self, packer)
        sender.descend(MAIN, KEY_REGION)
        for _ in range(settings.anomalies):
            waiting = [entry for entry in self if entry.anomalous and entry.best[MAIN]]
            strangest = max(waiting, key=lambda entry: entry.anomaly_score, default=None)
            if not strangest or not sender.send(strangest, 0, Use.ANOMALIES):
                break
            strangest.best[MAIN] = 0
        sender.descend(MAIN, KEY_GROUND, spare=settings.preview_bytes)
        sender.copy_header()
        self.refresh()
        sender.descend(PREVIEWS, KEY_PREVIEW)
        sender.descend(MAIN, KEY_REST)
        sender.copy_header()
        packer.finish()
        self._packet_count = packer.count
        return sender.spent

    def refresh(self) -> None:
        for entry in self:
            if entry.stale:
                self._rank(entry)

    def _rank(self, entry: Entry) -> None:
        entry.keys, value_left = rank(entry.index, entry.states)
        entry.best = [entry.best_below(1 << 16, ladder) for ladder in (MAIN, PREVIEWS)]
        entry.stale, best = False, entry.best[MAIN]
        if entry.unconfirmed and self.settings.uplink:
            return  # Until the report comes, what was sent is worth keeping as much as before.
        if best >= KEY_REGION or not best:
            entry.worth = best
        elif entry.anomalous:
            entry.worth = KEY_ANOMALY
        else:
            entry.worth = max(worth_key(value_left, len(entry.file)), KEY_REST)

    def _named(self, file_id: bytes) -> list[Entry]:
        return [entry for entry in self if entry.index.file_id == file_id]

    def _take_holding(self, holding: commands.Holding) -> None:
        states = np.resize(np.uint8([Granule.HELD, Granule.OWED]), len(holding.runs))  # type: ignore[arg-type]
        states = np.repeat(states, np.array(holding.runs, np.int64))
        for entry in self._named(holding.file_id):
            entry.states[holding.first : holding.first + len(states)] = states
            entry.stale = True
            if (entry.states == Granule.HELD).all():
                self._remove(entry)

    def _owe_unconfirmed(self) -> None:
        for entry in self:
            if entry.unconfirmed:
                entry.states[entry.states == Granule.SENT] = Granule.OWED
                entry.stale, entry.unconfirmed = True, False

    def _remove(self, entry: Entry) -> None:
        slot = self.slots.index(entry)
        self.slots[slot] = None
        heapq.heappush(self._free, slot)
        self._used -= entry.memory_bytes


class _Sender:
    """One pass."""

    def __init__(self, queue: Queue, packer: Packer) -> None:
        self.queue, self.packer, self.spent = queue, packer, Counter[Use]()
        self._copy: tuple[Entry, int, int] | None = None
        self._copy_due = 0

    def descend(self, ladder: int, min_key: int, spare: int = 0) -> None:
        """Send blocks by falling key, down to ``min_key``, until only ``spare`` bytes are left."""
        while (key := max((entry.best[ladder] for entry in self.queue), default=0)) >= min_key:
            for entry in [entry for entry in self.queue if entry.best[ladder] == key]:
                for block in np.flatnonzero(entry.keys == key).tolist():
                    use = Use.LEADS if block in entry.leads else Use.PACKETS
                    use = Use.PREVIEWS if ladder else Use.URGENT if key >= KEY_REGION else use
                    if not self.send(entry, block, use, spare):
                        return
                entry.best[ladder] = entry.best_below(key, ladder)

    def send(self, entry: Entry, block: int, use: Use, spare: int = 0) -> bool:
        """Send what is owed of a block. Says whether all of that fitted."""
        start, stop = entry.index.spans[block].tolist()
        first = start >> GRANULE_BITS
        owed = entry.states[first : commands.granules(stop)] == Granule.OWED
        edges = first + np.flatnonzero(np.diff(owed, prepend=False, append=False))
        is_header = entry.leads.get(block) is Lead.HEADER
        if edges.size and (is_header or self.packer.count >= self._copy_due):
            self.copy_header()
        for run, end in edges.reshape(-1, 2).tolist():
            if self.packer.left <= spare:
                return False
            allowed = min(end, run + commands.granules(self.packer.left - spare))
            wanted = min(allowed << GRANULE_BITS, len(entry.file))
            entry.stale = entry.unconfirmed = True
            reached = self._put(entry, run << GRANULE_BITS, wanted, use)
            sent = allowed if reached == wanted else reached >> GRANULE_BITS
            entry.states[run:sent] = Granule.SENT
            if sent < end:
                return False
        if edges.size and is_header:
            self._copy, self._copy_due = (entry, start, stop), self.packer.count + HEADER_COPY_DELAY
        return True

    def copy_header(self) -> None:
        """Nothing decodes without its header, so each is sent twice."""
        if self._copy:
            self._put(*self._copy, Use.LEADS)
            self._copy = None

    def _put(self, entry: Entry, start: int, stop: int, use: Use) -> int:
        before = self.packer.data_bytes
        reached = self.packer.put(entry.index.file_id, entry.file, start, stop)
        self.spent[use] += self.packer.data_bytes - before
        return reached
