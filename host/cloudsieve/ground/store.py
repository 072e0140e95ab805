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
    read_holdings,
    report,
    total_bytes,
    write_holdings,
)
from cloudsieve.ground.rhb import Undecodable, open_rhb, scan_file
from cloudsieve_golden.downlink.layout import ID_BYTES
from cloudsieve_golden.downlink.packets import Piece

REQUESTS, REPORT = "missing.json", "report.bin"
_ID_IN_NAME = re.compile(r"(?:.*-)?([0-9a-f]{10}|[0-9a-f]{16})\.rhb")
_CHUNK = 1 << 20


@dataclass(frozen=True)
class Rebuilt:
    """``decodable`` says that a header has arrived.

    ``damaged`` says that the stored file had changed since the last pass; what it lost is missing
    again. ``flawed_bytes`` arrived damaged twice, so they are damaged on board.
    """

    path: Path
    size: int
    missing_bytes: int
    missing: list[Range]
    decodable: bool
    damaged: bool
    flawed_bytes: int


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
        for identity, holding in self._listed.items():
            if identity not in self._stored:
                # A finished file may have been archived. Of any other, nothing is held any more.
                if 0 < total_bytes(holding.missing) < holding.size:
                    holding.missing, holding.flawed = [(0, holding.size)], []
                    holding.crc, holding.restarts = None, holding.restarts + 1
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

    def save(self, apid: int, *, inputs: Sequence[Path], force: bool) -> list[Rebuilt]:
        """Write the changed files, the list and the report, and describe the folder's files."""
        changed, old_names = dict[str, Holding](), list[str]()
        for identity, draft in self._drafts.items():
            holding, listed = draft.finish(), self._listed.pop(identity, None)
            archived = listed and not listed.missing and identity not in self._stored
            if listed and archived and holding.missing:
                # A stub of it would replace the whole copy, once it is moved to the same place.
                holding = listed
            else:
                changed[identity] = holding
                old_names.append(f"{identity}.rhb")
                if (
                    listed
                    and identity in self._stored
                    and self._stored[identity].name == listed.file
                ):
                    old_names.append(listed.file)
            self._listed[identity] = holding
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
        return Rebuilt(
            self._folder / holding.file,
            holding.size,
            total_bytes(holding.missing),
            holding.missing,
            decodable=holding.file != _name(None, identity, holding),
            damaged=identity in self._damaged,
            flawed_bytes=0 if holding.missing else total_bytes(holding.flawed),
        )


class _Draft:
    """A file being added to, named by its id: a copy of what earlier passes left, if anything."""

    def __init__(self, path: Path, size: int, stored: Path | None, listed: Holding | None) -> None:
        self.path = path
        self._before = listed or Holding(file="", size=size, missing=[(0, size)])
        self._held = gaps(self._before.missing, size) if stored else []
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

    def finish(self) -> Holding:
        identity, before = self.path.name, self._before
        with self.path.open("rb") as file:
            # Records vouch for themselves, so they count even if the list does not have them.
            intact = merged((each.offset, each.offset + each.size) for each in scan_file(file))
        missing, flawed = gaps([*self._held, *intact], before.size), before.flawed
        if not missing:
            flawed = gaps(intact, before.size)
            # Packets of version 1 had a shorter id, of another kind.
            if not flawed and len(identity) == 2 * ID_BYTES and id_of(self.path).hex() != identity:
                flawed = [(0, before.size)]
            # Mass memory may have been misread, so ask again; but only once, as it may be spoilt.
            missing = [] if before.flawed else flawed
        update = {"missing": missing, "flawed": flawed, "crc": _crc(self.path)}
        holding, scene = before.model_copy(update=update), None
        with suppress(Undecodable), open_rhb(self.path) as rhb:
            scene = rhb.capture.scene_id
        holding.file = _name(scene, identity, holding)
        return holding


def _name(scene: str | None, identity: str, holding: Holding) -> str:
    """A file begun anew is named apart from the copy that was taken away, until it is finished."""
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
