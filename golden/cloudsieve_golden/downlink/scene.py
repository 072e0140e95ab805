"""A scene on board: what is left of it, what the ground has of it, and so its rank."""

from collections.abc import Iterator
from dataclasses import dataclass

from cloudsieve_golden.downlink import ranking
from cloudsieve_golden.downlink.index import Index, Part, Tile, anomalies
from cloudsieve_golden.downlink.layout import (
    FULL_SHARE,
    KEY_REGION,
    MAX_REQUESTS,
    WORTH_ANOMALY,
    WORTH_LEADS,
    WORTH_REGION,
    Area,
    Grade,
    QueueSettings,
)
from cloudsieve_golden.downlink.packets import Stored
from cloudsieve_golden.downlink.ranges import Ranges, Span

_MAX_WORD = 0xFFFF_FFFF


@dataclass
class Wanted:
    """An operator's request. ``pending`` says that some of what it needs may be owed."""

    area: Area
    priority: int
    pending: bool = True


class Scene:
    """The ground has said that it has what is ``held``; what is not ``spent`` is owed to it.

    ``kept`` has the grades that are still stored, and ``told`` those whose loss the ground has
    been sent. Call `rank` after any change.
    """

    def __init__(self, file: Stored, index: Index, serial: int, settings: QueueSettings) -> None:
        self.file, self.index, self.serial, self.settings = file, index, serial, settings
        self.file_id = index.file_id
        self.held, self.spent = Ranges(settings.max_ranges), Ranges(settings.max_ranges)
        self.grades = {grade for grade in Grade if index.grade_bytes[grade]}
        self.kept, self.told = set(self.grades), set[Grade]()
        self.requests: list[Wanted] = []
        self.score, self.demoted = anomalies(index.verdicts)[0], False
        self.rank()

    @property
    def anomalous(self) -> bool:
        return self.score is not None and not self.demoted

    @property
    def has_news(self) -> bool:
        """A loss is not worth telling until the ground has heard of the scene."""
        return bool(self.spent.edges and self.grades - self.kept - self.told)

    @property
    def safe(self) -> Ranges:
        """What can be given up at no loss. With no uplink, having been sent must do."""
        return self.held if self.settings.uplink else self.spent

    def tiles(self) -> Iterator[tuple[Part, Tile]]:
        """Those that are still stored."""
        parts = self.index.parts
        return ((part, tile) for part in parts for tile in part.tiles if tile.grade in self.kept)

    def spans(self, grade: Grade) -> list[Span]:
        if grade is Grade.LEADS:
            return [span for part in self.index.parts for span in part.leads]
        return [span for _, tile in self.tiles() if tile.grade is grade for span in tile.spans]

    def gone_areas(self, grades: set[Grade]) -> list[Area]:
        """These grades' tiles that the ground may lack, each joined to those below it."""
        areas = list[Area]()
        for part in self.index.parts:
            for tile in part.tiles:
                if tile.grade not in grades or not self.safe.lacks(tile.spans):
                    continue
                left, top, width, height = tile.area
                if areas and areas[-1] == (left, top - areas[-1].height, width, areas[-1].height):
                    height, top = height + areas[-1].height, areas.pop().top
                areas.append(Area(left, top, width, height))
        return areas

    def request(self, area: Area, priority: int) -> None:
        """A request too many is joined to the last, so that none is lost."""
        self.told.clear()
        same = next((each for each in self.requests if each.area == area), None)
        if not priority:
            self.requests.clear()
        elif not same and len(self.requests) < MAX_REQUESTS:
            self.requests.append(Wanted(area, priority))
        else:
            last = same or self.requests[-1]
            left, top = min(area.left, last.area.left), min(area.top, last.area.top)
            width = max(each.left + each.width for each in (area, last.area)) - left
            height = max(each.top + each.height for each in (area, last.area)) - top
            last.area = Area(left, top, min(width, _MAX_WORD), min(height, _MAX_WORD))
            last.priority, last.pending = max(last.priority, priority), True

    def renew_requests(self) -> None:
        for wanted in self.requests:
            wanted.pending = True

    def rank(self) -> None:
        """Work out the best ``key`` and ``preview_key``, and the grades' ``worths``.

        A scene has ``begun`` once some of a tile has gone; its preview alone does not count.
        """
        settings, sizes = self.settings, self.index.grade_bytes
        keys = [KEY_REGION + each.priority for each in self.requests if each.pending]
        keys += [ranking.tile_key(*each, self.spent, settings) for each in self.tiles()]
        self.key = max(keys, default=0)
        self.preview_key = max(ranking.preview_key(part, self.spent) for part in self.index.parts)
        self.begun = any(self.spent.lacks(tile.spans) < tile.size for _, tile in self.tiles())
        # Two tiles share their coarsest spans, so this is a little more than the truth.
        owed = sum(self.spent.lacks(self.spans(grade)) for grade in self.kept)
        self.owed_bytes, self.clear_pixels = min(owed, _MAX_WORD), 0
        self.memory_bytes = sum(sizes[grade] for grade in self.kept)
        self.worths, values = dict.fromkeys(sorted(self.kept), 0), dict.fromkeys(self.kept, 0)

        def raise_worth(grade: Grade, *worths: int) -> None:
            self.worths[grade] = max(self.worths[grade], *worths)

        for part in self.index.parts:
            if self.safe.lacks(part.leads):
                asked = [x.priority for x in self.requests if ranking.meets(x.area, part.area)]
                raise_worth(Grade.LEADS, WORTH_LEADS, *(WORTH_REGION + each for each in asked))
        for part, tile in self.tiles():
            if unsafe := self.safe.lacks(tile.spans):
                clear = ranking.clear_pixels(tile) if part.levels else 0
                self.clear_pixels = min(self.clear_pixels + clear, _MAX_WORD)
                values[tile.grade] += ranking.tile_value(tile, settings) * unsafe
                mean = min(ranking.per_byte(values[tile.grade], sizes[tile.grade]), FULL_SHARE)
                floor = (
                    WORTH_REGION if tile.grade is Grade.REGION else WORTH_ANOMALY * self.anomalous
                )
                asked = [x.priority for x in self.requests if ranking.needs(x.area, part, tile)]
                raise_worth(tile.grade, 1 + mean, floor, *(WORTH_REGION + each for each in asked))
        tiles = [(worth, grade) for grade, worth in self.worths.items() if grade is not Grade.LEADS]
        self.worth, self.cheapest = min(tiles, default=(self.worths[Grade.LEADS], Grade.LEADS))
        self.top_worth = max(tiles, default=(0,))[0]
