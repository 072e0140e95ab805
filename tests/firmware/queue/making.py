"""Files with chosen masks, and a ground that checks all that it hears."""

from itertools import product

import numpy as np

from cloudsieve.ground.downlink import UNLIMITED
from cloudsieve.ground.requests import Holding, gaps, report
from cloudsieve_golden.capture import Band, Capture, Extent
from cloudsieve_golden.coding.parameters import Coding
from cloudsieve_golden.downlink import commands
from cloudsieve_golden.downlink.index import build_index, file_id
from cloudsieve_golden.downlink.layout import PacketKind, PassSettings, QueueSettings
from cloudsieve_golden.downlink.packets import Gone, contents, parse_packet, size_of
from cloudsieve_golden.formats import grids, records
from cloudsieve_golden.formats.fields import PartKind
from cloudsieve_golden.formats.header import Anomaly, Header, Reason, Verdict, header_record
from cloudsieve_golden.formats.records import Kind, Place
from cloudsieve_golden.screening import cells

APID = 0x123
EVERYWHERE = 0, 0, 1 << 20, 1 << 20


def settings(memory=UNLIMITED, uplink=True, **others):
    return QueueSettings(memory, APID, uplink, **{"max_scenes": 32, "max_ranges": 256} | others)


def part(coding, classes, rng, water=None, payload=100, verdict=(), **capture):
    """The queue never decodes, so the packets hold noise, of about ``payload`` bytes."""
    bands = tuple(Band(f"b{n}") for n in range(coding.bands))
    cloud = int(np.isin(classes, (1, 2)).sum())
    found = {"reason": Reason.SCREENED, "keep": True, "blanking": False, "preview_step": 0}
    found |= {"cloud_pixels": cloud << 8, "valid_pixels": classes.size << 8} | dict(verdict)
    framed = [header_record(Header(Capture(coding, bands, **capture), Verdict(**found)))]
    framed += grids.mask_records(classes.astype(np.uint8), coding.part, water)
    named = [(Kind.PREVIEW, 0)]
    for resolution in range(coding.levels + 1):
        counts = len(coding.strips), coding.packet_rows(resolution), coding.bands
        for place in product([resolution], *map(range, counts)):
            named.append((Kind.PACKET, Place(*place).address))
            if coding.fill and resolution == coding.levels and place[3] % 4 == 0:
                named.append((Kind.NO_DATA, Place(0, *place[1:]).address))
    for kind, address in sorted(named):
        noise = rng.bytes(int(rng.integers(payload // 2, 3 * payload // 2)))
        framed.append(records.frame(kind, address, noise, coding.part))
    return b"".join(framed)


def tiled(clear, seed=0, water=False, **others):
    """One band, with a tile for each of the rows and columns of ``clear``, its clear share."""
    clear = np.atleast_2d(clear)
    coding = Coding(256 * clear.shape[1], 256 * clear.shape[0], 1, 8)
    ramp = np.tile(np.arange(256).reshape(16, 16), clear.shape)
    classes = 2 * (ramp >= 256 * np.kron(clear, np.ones((16, 16))))
    patches = np.full((clear.shape[0], 2 * clear.shape[1]), water)
    return part(coding, classes, np.random.default_rng(seed), patches, **others)


def strip(runs, seed, limit=3):
    """A cloudy segment for each count of strange segments in a row; 0 is an ordinary one."""
    rng, parts = np.random.default_rng(seed), []
    for number, run in enumerate(runs):
        kind = Anomaly.SENSOR_FAULT if run > limit else Anomaly.ANOMALOUS
        verdict = {"anomaly": kind if run else Anomaly.ORDINARY, "anomaly_run": run}
        verdict["anomaly_score"] = 900 + seed
        extent = Extent(top=32 * number, parts=len(runs))
        coding, classes = Coding(32, 32, 1, 8, part=number), np.full((2, 2), 2)
        parts.append(part(coding, classes, rng, verdict=verdict, extent=extent))
    return b"".join(parts)


def random_file(rng):
    """Any geometry, mask and verdict that the index must understand, in one to three parts."""
    parts, count, top = [], int(rng.integers(1, 4)), 0
    for number in range(count):
        kind = PartKind(rng.choice(3, p=[0.9, 0.05, 0.05]))
        levels, bands = int(rng.integers(2, 5)), int(rng.choice([1, 1, 2, 6]))
        height = int(rng.choice([1, 70, 383, 384, 512, 530, 660] if bands < 6 else [40]))
        extent = Extent(top, int(rng.integers(3)), count - 1 - number, 0, count, kind)
        coding = Coding(
            *(int(rng.choice([9, 64, 150])), height, bands, 8),
            levels=levels,
            strip_width=int(rng.choice([64, 128, 256])),
            fill=7 if rng.random() < 0.3 else None,
            part=number,
            continued=extent.bottom > 0 and kind is not PartKind.REGION,
        )
        rows, columns = cells.mask_shape(coding)
        odds = rng.random((rows // 16 + 1, 1)).repeat(16, 0)[:rows] * 2 - 0.5
        classes = rng.integers(1, 4, (rows, columns)) * (rng.random((rows, columns)) > odds)
        water = rng.random((-(-rows // 16), -(-columns // 8))) < rng.choice([0, 0.9, 1])
        run = int(rng.integers(6)) * (rng.random() < 0.4)
        verdict = {
            "reason": Reason.SCREENED if rng.random() < 0.9 else Reason.LOW_SUN,
            "anomaly": Anomaly(rng.integers(2) if not run else 2 + (run > 3)),
            "anomaly_run": run,
            "anomaly_score": int(rng.integers(3)),
        }
        guessed = bool(rng.random() < 0.1)
        parts.append(
            part(coding, classes, rng, water, 16, verdict, extent=extent, bands_guessed=guessed)
        )
        top += height
    return b"".join(parts)


def request(file, priority, area=EVERYWHERE):
    return commands.request(commands.AreaRequest(file_id(file), priority, *area), APID)


def sent_by(queue, size, preview_bytes=0, packet_bytes=256, anomalies=0):
    packets = []
    queue.fill_pass(PassSettings(size, preview_bytes, packet_bytes, anomalies), packets.append)
    return packets


class Ground:
    """Keeps the ranges that it has heard of each file, in order, and what it has been told is gone.

    A piece that differs from its file is an error. A ground that ``forgives`` drops it instead, as
    its records' CRCs would make a real one do.
    """

    def __init__(self, files, forgives=False):
        self.files, self.forgives = {file_id(file): file for file in files}, forgives
        self.held, self.notices = {}, []

    def hear(self, *packets):
        for packet in filter(None, map(parse_packet, packets)):
            for each in () if packet.kind is PacketKind.PARITY else contents(packet.body):
                if isinstance(each, Gone):
                    self.notices.append(each)
                    continue
                stop = each.offset + len(each.data)
                if self.files.get(each.file_id, b"")[each.offset : stop] == each.data:
                    self.held.setdefault(each.file_id, []).append((each.offset, stop))
                else:
                    assert self.forgives, "a piece differs from its file"
        return self

    def lacks(self, file):
        return gaps(self.held.get(file_id(file), ()), len(file))

    def arrived(self, file):
        """The share of each tile's finest packets that has arrived, in the index's order."""
        lacks = np.zeros(len(file), bool)
        for start, stop in self.lacks(file):
            lacks[start:stop] = True
        tiles = (tile for each in build_index(file).parts for tile in each.tiles)
        return [1 - lacks[slice(*tile.spans[-1])].mean() for tile in tiles]

    def report(self):
        known = {
            key.hex(): Holding(file="", size=size_of(key), missing=gaps(held, size_of(key)))
            for key, held in self.held.items()
        }
        return report(known, len(known), APID)
