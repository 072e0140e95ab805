"""The flight program with no frames, on files that a test can fail, cut and spoil."""

import errno
from ctypes import sizeof
from functools import cache

from cloudsieve import Mission
from cloudsieve.flight.spacecraft import Spacecraft
from cloudsieve.ground.downlink import queue_settings
from cloudsieve.ground.housekeeping import Gatherer
from cloudsieve.models import mission_model
from cloudsieve.operations.checked import blob_without_frames
from cloudsieve.scenes import capture_of
from cloudsieve_firmware.compiler.blob import (
    MAX_LAG,
    BlobHeader,
    BlobNode,
    BlobPlane,
    build_blob,
    name_of,
    sealed,
)
from cloudsieve_golden.downlink.layout import Command
from cloudsieve_golden.model import load_model
from cloudsieve_golden.operator import commands
from cloudsieve_golden.operator.keys import KEYS
from cloudsieve_golden.operator.layout import MODEL_FILE, ModelName, pieces_of
from tests.firmware.queue.making import APID
from tests.host.making import cloudy, threshold_model

MISSION = Mission().override(apid=APID)
SECTOR_BYTES = 512


def camera():
    return capture_of(cloudy())


def settings():
    limited = queue_settings(MISSION.link)
    limited.max_scenes, limited.max_ranges = 8, 64
    return limited


@cache
def first_model():
    return build_blob(mission_model(MISSION))


def relabelled(blob, digest, **fields):
    """Another model, as far as its name goes."""
    head = BlobHeader.from_buffer_copy(blob)
    head.digest = (digest,)
    for name, value in fields.items():
        setattr(head, name, value)
    return sealed(bytes(head) + blob[sizeof(head) :])


@cache
def small_model(digest, **fields):
    """Padded to three pieces."""
    blob = build_blob(load_model(threshold_model())).ljust(500, b"\0")
    return relabelled(blob, digest, bytes=len(blob), **fields)


def hungry_model(digest):
    """It keeps so many rows of each layer that no RAM holds them."""
    blob = bytearray(first_model())
    head = BlobHeader.from_buffer(blob)
    at = sizeof(head) + head.planes * sizeof(BlobPlane)
    for node in (BlobNode * head.nodes).from_buffer(blob, at):
        node.depth, node.shared = 2 * MAX_LAG, 0
    return relabelled(bytes(blob), digest)


def digest_of(blob):
    return bytes(name_of(blob).digest).hex()


def set_keys(number, **values):
    return commands.set_keys(number, {k: KEYS[k].unit.store(x) for k, x in values.items()}, APID)


def upload(number, blob, name=None):
    name = name or name_of(blob)
    return commands.upload(number, name, blob, range(pieces_of(name)), APID)


def adopt(number, blob):
    return commands.choose(Command.ADOPT, number, name_of(blob), APID)


def revert(number, blob=None):
    return commands.choose(Command.REVERT, number, name_of(blob) if blob else ModelName(), APID)


class Card:
    """files.h at its worst. ``fails`` is asked about each call, and `cut` is a loss of power."""

    def __init__(self, rng):
        self.contents, self.fails = {}, lambda call, file: False
        self._rng, self._unsynced, self.capacity = rng, None, 1 << 30

    @property
    def used_bytes(self):
        return sum(map(len, self.contents.values()))

    def read(self, file, offset, size):
        self._attempt("read", file)
        return self.contents.get(file, b"")[offset : offset + size]

    def append(self, file, data):
        if self.used_bytes + len(data) > self.capacity:
            raise OSError(errno.ENOSPC, "full")
        self._unsynced = self._unsynced or (file, len(self.contents.get(file, b"")))
        self.contents[file] = self.contents.get(file, b"") + data
        self._attempt("append", file)

    def sync(self):
        if self._unsynced:
            self._attempt("sync", self._unsynced[0])
        self._unsynced = None

    def remove(self, file):
        self._attempt("remove", file)
        self.contents.pop(file, None)

    def cut(self):
        """Leaves any part of what was not synced, and may spoil the sector that it began in."""
        if self._unsynced:
            (file, start), self._unsynced = self._unsynced, None
            left = self.contents[file][: self._rng.integers(start, len(self.contents[file]) + 1)]
            if self._rng.random() < 0.5:
                sector = start - start % SECTOR_BYTES
                left = left[:sector] + self._rng.bytes(len(left) - sector)
            self.contents[file] = left

    def spoil(self, file, at=100):
        content = bytearray(self.contents[file])
        content[at] ^= 1
        self.contents[file] = bytes(content)

    def spoil_model(self, blob):
        [file] = [n for n, x in self.contents.items() if n > MODEL_FILE and blob[:40] in x]
        self.spoil(file)

    def _attempt(self, call, file):
        if self.fails(call, file):
            self.cut()
            raise OSError(errno.EIO, "the test's")


class Commanded(Spacecraft):
    def __init__(self, rng):
        self.card = Card(rng)
        super().__init__(blob_without_frames(MISSION, camera(), settings()), files=self.card)

    def send(self, *packets):
        """Returns the housekeeping that follows."""
        for packet in packets:
            self.command(packet)
        return housekeeping_in(self.send_pass(400))

    def running_model(self):
        """The blob that the network would run, from the ARM's own RAM."""
        arm = self.arm
        assert arm.engine.mem_read(arm.symbols["has_model"], 1)[0]
        pool = arm.read_word(arm.symbols["places"])
        return bytes(arm.engine.mem_read(pool, arm.read_word(pool + BlobHeader.bytes.offset)))


def housekeeping_in(packets):
    gatherer = Gatherer()
    for packet in packets:
        gatherer.add(packet)
    [found] = gatherer.found
    return found


def fate(housekeeping, number):
    return next(each.fate for each in housekeeping.commands if each.number == number)
