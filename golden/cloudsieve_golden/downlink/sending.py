"""One pass: the best that the queue owes, best first."""

from collections import Counter
from collections.abc import Callable, Iterable
from enum import StrEnum

from cloudsieve_golden.downlink import ranking
from cloudsieve_golden.downlink.index import Part, Tile
from cloudsieve_golden.downlink.layout import (
    FINEST_ROWS,
    HEADER_COPY_DELAY,
    KEY_CLOUD,
    KEY_GROUND,
    KEY_REGION,
    Loss,
    PassSettings,
)
from cloudsieve_golden.downlink.packets import Gone, Packer
from cloudsieve_golden.downlink.ranges import Span
from cloudsieve_golden.downlink.scene import Scene


class Use(StrEnum):
    """What a pass's bytes went on."""

    URGENT = "requests and regions"
    ANOMALIES = "anomalous scenes"
    LEADS = "headers and masks"
    PACKETS = "packets"
    PREVIEWS = "previews"
    NOTICES = "notices of what is gone"
    HOUSEKEEPING = "housekeeping"


class Sender:
    """Each method that sends says whether all of it fitted."""

    def __init__(self, scenes: list[Scene], packer: Packer) -> None:
        self.scenes, self.packer, self.uses = scenes, packer, Counter[Use]()
        self._use, self._spare = Use.URGENT, 0
        self._copy: tuple[Scene, Span] | None = None
        self._copy_due = 0

    def send_pass(self, settings: PassSettings) -> None:
        self._descend(Use.URGENT, KEY_REGION)
        for scene in self.scenes:
            self._tell_news(scene)
        self._use = Use.ANOMALIES
        for _ in range(settings.anomalies):
            waiting = [x for x in self.scenes if x.anomalous and (x.key or x.preview_key)]
            strangest = max(waiting, key=lambda scene: scene.score or 0, default=None)
            if not strangest or not self._visit(strangest, self._send_whole, KEY_CLOUD):
                break
        self._descend(Use.PACKETS, KEY_GROUND, settings.preview_bytes)
        self._copy_header()
        self._descend(Use.PREVIEWS, 1)
        self._descend(Use.PACKETS, KEY_CLOUD)
        self._copy_header()

    def tell(self, gone: Gone) -> bool:
        before = self.packer.data_bytes
        fitted = self.packer.tell(gone)
        self.uses[Use.NOTICES] += self.packer.data_bytes - before
        return fitted

    def _descend(self, use: Use, min_key: int, spare: int = 0) -> None:
        """By falling key, until only ``spare`` bytes of the pass are left.

        Among equals, a scene that has begun goes first, and then the newest.
        """
        self._use, self._spare, previews = use, spare, use is Use.PREVIEWS
        while self.scenes:
            keys = [scene.preview_key if previews else scene.key for scene in self.scenes]
            if (key := max(keys)) < min_key:
                return
            equals = (scene for scene, own in zip(self.scenes, keys, strict=True) if own == key)
            best = max(equals, key=lambda scene: (scene.begun, scene.serial))
            action = self._send_requests if key > KEY_REGION else self._send_tiles
            if not self._visit(best, self._send_previews if previews else action, key):
                return

    def _visit(self, scene: Scene, action: Callable[[Scene, int], bool], key: int) -> bool:
        fitted = action(scene, key)
        self._tell_news(scene)
        scene.rank()
        return fitted

    def _tell_news(self, scene: Scene) -> None:
        if scene.has_news:
            areas = scene.gone_areas(scene.grades - scene.kept - scene.told)
            if all(self.tell(Gone(scene.file_id, Loss.MEMORY_FULL, area)) for area in areas):
                scene.told = scene.grades - scene.kept

    def _send_tiles(self, scene: Scene, min_key: int) -> bool:
        """A scene that is in too many pieces goes in order, which joins them up."""
        for part, tile in scene.tiles():
            key = ranking.tile_key(part, tile, scene.spent, scene.settings)
            is_due = key >= (KEY_CLOUD if scene.spent.crowded else min_key)
            if is_due and not self._send_tile(scene, part, tile):
                return False
        return True

    def _send_tile(self, scene: Scene, part: Part, tile: Tile) -> bool:
        """One that may not fit, with its parity, goes from the top down, so that its first rows are
        exact. Any other goes from coarse to fine, in fewer pieces."""
        if not self._send_leads(scene, part, 2):
            return False
        if part.levels and 2 * scene.spent.lacks(tile.spans) > self.packer.left - self._spare:
            for height in range(1, tile.area.height, FINEST_ROWS):
                top_rows = tile.area._replace(height=height)
                if not self._send(
                    scene, ranking.requested_records(scene.file, top_rows, part, tile)
                ):
                    return False
        return self._send(scene, tile.spans)

    def _send_previews(self, scene: Scene, min_key: int) -> bool:
        return all(
            self._send_leads(scene, part, len(part.leads))
            for part in scene.index.parts
            if ranking.preview_key(part, scene.spent) >= min_key
        )

    def _send_whole(self, scene: Scene, min_key: int) -> bool:
        return self._send_tiles(scene, min_key) and self._send_previews(scene, min_key)

    def _send_requests(self, scene: Scene, key: int) -> bool:
        """Serves the first at this key. It lapses once the ground holds all that it needs."""
        wanted = next(x for x in scene.requests if x.pending and KEY_REGION + x.priority == key)
        lacking = 0
        for part in scene.index.parts:
            spans = ranking.requested_leads(wanted.area, part)
            if not self._send_leads(scene, part, len(spans)):
                return False
            lacking += scene.held.lacks(spans)
            for tile in (tile for tile in part.tiles if tile.grade in scene.kept):
                spans = list(ranking.requested_records(scene.file, wanted.area, part, tile))
                if not self._send(scene, spans):
                    return False
                lacking += scene.held.lacks(spans)
        wanted.pending = False
        if not lacking:
            scene.requests = [each for each in scene.requests if each is not wanted]
        return True

    def _send_leads(self, scene: Scene, part: Part, count: int) -> bool:
        """The first ``count`` of a part's leads. Nothing decodes without the header, so it is
        sent again a little later."""
        use = Use.LEADS if self._use is Use.PACKETS else self._use
        if count and scene.spent.lacks(part.leads[:1]):
            self._copy_header()
            if not self._send(scene, part.leads[:1], use):
                return False
            self._copy, self._copy_due = (
                (scene, part.leads[0]),
                self.packer.count + HEADER_COPY_DELAY,
            )
        return self._send(scene, part.leads[1:count], use)

    def _send(self, scene: Scene, spans: Iterable[Span], use: Use | None = None) -> bool:
        for start, end in spans:
            while owed := scene.spent.gaps(start, end):
                if self.packer.count >= self._copy_due:
                    self._copy_header()
                start, stop = owed[0]
                allowed = min(stop, start + max(self.packer.left - self._spare, 0))
                reached = self._put(scene, (start, allowed), use or self._use)
                scene.spent.mark(start, reached, True)
                if reached < stop:
                    return False
        return True

    def _copy_header(self) -> None:
        if self._copy:
            self._put(*self._copy, Use.LEADS)
            self._copy = None

    def _put(self, scene: Scene, span: Span, use: Use) -> int:
        before = self.packer.data_bytes
        reached = self.packer.put(scene.file_id, scene.file, *span)
        self.uses[use] += self.packer.data_bytes - before
        return reached
