"""The folder that `receive` keeps: each file as far as it has arrived, and a list of its holes."""

import os
import re
import shutil
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from cloudsieve.files import Recogniser, json_with, writing
from cloudsieve.ground.downlink import id_of, is_packets
from cloudsieve.ground.requests import (
    Holding,
    Range,
    gaps,
    merged,
    note_gone,
    read_holdings,
    report,
    total_bytes,
    write_holdings,
)
from cloudsieve.ground.rhb import Undecodable, open_rhb, scan_file
from cloudsieve_golden.downlink.layout import ID_BYTES, Area
from cloudsieve_golden.downlink.packets import Gone, Piece

REQUESTS, REPORT = "missing.json", "report.bin"
_ID_IN_NAME = re.compile(r"(?:.*-)?([0-9a-f]{10}|[0-9a-f]{16})\.rhb")
_CHUNK = 1 << 20


@dataclass(frozen=True)
class Rebuilt:
    """``decodable`` says that a header has arrived.

    ``damaged`` says that the stored file had changed since the last pass; what it lost is missing
    again. ``flawed_bytes`` arrived damaged twice, so they are damaged on board.

    ``missing`` is what the report asks for. It is empty once the file has left the spacecraft, and
    ``gone_bytes`` then counts what never came. ``given_up`` has areas of the coded planes of which
    no more will come. ``why_gone`` gives the reason for both.
    """

    path: Path
    size: int
    missing_bytes: int
    missing: list[Range]
    decodable: bool
    damaged: bool
    flawed_bytes: int
    gone_bytes: int
    given_up: list[Area]
    why_gone: str | None


def id_in_name(path: Path) -> str | None:
    """The id of a file that `receive` named."""
    return found[1] if (found := _ID_IN_NAME.fullmatch(path.name)) else None


def safe_name(scene: str) -> str:
    """A scene's name as part of a file's name, or of a URL."""
    return re.sub(r"[^\w.+-]+", "_", scene, flags=re.ASCII).lstrip(".-")[:100] or "scene"


class Store:
    """Changes are made to copies in ``scratch``, until `save` puts them all in place."""

    def __init__(self, folder: Path, scratch: Path) -> None:
        self._folder, self._scratch = folder, scratch
        self._listed = read_holdings(folder / REQUESTS) if (folder / REQUESTS).exists() else {}
        names = {holding.file for holding in self._listed.values()}
        # Of several files with one id, ours is the listed one, or else one that has a scene's name.
        paths = sorted(folder.glob("*.rhb"), key=lambda path: (path.name in names, len(path.name)))
        self._stored = {identity: path for path in paths if (identity := id_in_name(path))}
        self._drafts: dict[str, _Draft] = {}
        self._damaged = set[str]()
        self.lost: dict[str, str] = {}
        for identity, holding in self._listed.items():
            if identity not in self._stored:
                # A finished file may have been archived. Of any other, nothing is held any more.
                if not holding.finished:
                    _begin_anew(holding)
            elif holding.crc != _crc(self._stored[identity]):
                if holding.crc is not None:
                    self._damaged.add(identity)
                holding.missing, holding.flawed = [(0, holding.size)], []
                self.add(identity, holding.size, ())

    def add(self, identity: str, size: int, pieces: Iterable[Piece]) -> None:
        if identity not in self._drafts:
            stored, listed = self._stored.get(identity), self._listed.get(identity)
            self._drafts[identity] = _Draft(self._scratch / identity, size, stored, listed)
        self._drafts[identity].add(pieces)

    def save(
        self, gone: Sequence[Gone], apid: int, *, inputs: Sequence[Path], force: bool
    ) -> list[Rebuilt]:
        """Write the changed files, the list and the report, and describe the folder's files."""
        changed, old_names = dict[str, Holding](), list[str]()
        for identity, draft in self._drafts.items():
            # The report gives first what was heard last.
            holding = self._listed[identity] = self._listed.pop(identity, draft.holding)
            stored = self._stored.get(identity)
            if not stored and holding.finished:
                if draft.adds_nothing():
                    continue  # Moved to the same archive, a stub would replace the better copy.
                _begin_anew(holding)
            old_names.append(
                stored.name if stored and stored.name == holding.file else f"{identity}.rhb"
            )
            draft.finish()
            changed[identity] = holding
        note_gone(self._listed, gone)
        for identity in (notice.file_id.hex() for notice in gone):
            holding = self._listed[identity]
            if holding.closed and total_bytes(holding.missing) == holding.size:
                self.lost[identity] = holding.why_lacking or ""
        # A file's name holds its id, so it is ours.
        names = [*old_names, *(holding.file for holding in changed.values())]
        members: dict[str, Recogniser] = dict.fromkeys(names, lambda _: True)
        members |= {REPORT: is_packets, REQUESTS: json_with("files")}
        with writing(self._folder, members, inputs=inputs, force=force) as final:
            for identity, holding in changed.items():
                self._drafts[identity].path.replace(final / holding.file)
            (final / REPORT).write_bytes(b"".join(report(self._listed, len(self._drafts), apid)))
            write_holdings(final / REQUESTS, self._listed)
        present = [key for key in self._listed if key in self._stored or key in changed]
        return sorted(map(self._describe, present), key=lambda file: file.path)

    def _describe(self, identity: str) -> Rebuilt:
        holding = self._listed[identity]
        asked = [] if holding.closed else holding.missing
        return Rebuilt(
            self._folder / holding.file,
            holding.size,
            total_bytes(asked),
            asked,
            decodable=holding.file != _name(None, identity, holding),
            damaged=identity in self._damaged,
            flawed_bytes=0 if holding.missing else total_bytes(holding.flawed),
            gone_bytes=total_bytes(holding.missing) - total_bytes(asked),
            given_up=holding.given_up if holding.missing else [],
            why_gone=holding.why_lacking,
        )


class _Draft:
    """A file being added to, named by its id: a copy of what earlier passes left, if anything."""

    def __init__(self, path: Path, size: int, stored: Path | None, listed: Holding | None) -> None:
        self.path = path
        self.holding = listed or Holding(file="", size=size, missing=[(0, size)])
        self._held = gaps(self.holding.missing, size) if stored else []
        path.touch()
        if stored:
            shutil.copyfile(stored, path)
            os.truncate(path, min(path.stat().st_size, size))

    def add(self, pieces: Iterable[Piece]) -> None:
        with self.path.open("r+b") as file:
            for piece in pieces:
                file.seek(piece.offset)
                file.write(piece.data)
                self._held.append((piece.offset, file.tell()))

    def adds_nothing(self) -> bool:
        """Whether it is only a part of what the list says was held."""
        size, lacking = self.holding.size, gaps(self._held, self.holding.size)
        return bool(lacking) and gaps([*lacking, *self.holding.missing], size) == merged(self._held)

    def finish(self) -> None:
        """Bring ``holding`` up to date."""
        identity, holding, scene = self.path.name, self.holding, None
        with self.path.open("rb") as file:
            # Records vouch for themselves, so they count even if the list does not have them.
            intact = merged((each.offset, each.offset + each.size) for each in scan_file(file))
        missing = gaps([*self._held, *intact], holding.size)
        # New bytes show that it is on board again. After damage, it costs little to ask.
        holding.closed &= missing == holding.missing
        if not missing:
            flawed = gaps(intact, holding.size)
            # Packets of version 1 had a shorter id, of another kind.
            if not flawed and len(identity) == 2 * ID_BYTES and id_of(self.path).hex() != identity:
                flawed = [(0, holding.size)]
            # Mass memory may have been misread, so ask again; but only once, as it may be spoilt.
            missing, holding.flawed = [] if holding.flawed else flawed, flawed
        holding.missing, holding.crc = missing, _crc(self.path)
        with suppress(Undecodable), open_rhb(self.path) as rhb:
            scene = rhb.capture.scene_id
        holding.file = _name(scene, identity, holding)


def _begin_anew(holding: Holding) -> None:
    holding.restarts += total_bytes(holding.missing) < holding.size
    holding.missing, holding.flawed, holding.crc = [(0, holding.size)], [], None


def _name(scene: str | None, identity: str, holding: Holding) -> str:
    """A file begun anew is named apart from the copy that was taken away, until it is whole."""
    words = [] if scene is None else [safe_name(scene)]
    if holding.restarts and holding.missing:
        words.append(f"try{holding.restarts + 1}")
    return "-".join([*words, f"{identity}.rhb"])


def _crc(path: Path) -> int:
    crc = 0
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK):
            crc = zlib.crc32(chunk, crc)
    return crc
