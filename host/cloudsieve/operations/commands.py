"""`command`: the telecommands that change the payload's settings, its model and what it keeps."""

import re
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import ValidationError

from cloudsieve.errors import BadInput
from cloudsieve.files import writing_file
from cloudsieve.ground.housekeeping import (
    HISTORY,
    Housekeeping,
    model_named,
    read_history,
    typed_value,
)
from cloudsieve.mission import Mission
from cloudsieve.mission.flight import HOMES, flight_settings
from cloudsieve.mission.tables import SECTIONS, complaint
from cloudsieve.operations.request import file_id_of, is_telecommands
from cloudsieve_firmware.missions import MissionHead
from cloudsieve_golden.capture import band_tag
from cloudsieve_golden.downlink.layout import ID_BYTES, Command
from cloudsieve_golden.operator import commands
from cloudsieve_golden.operator.keys import KEYS
from cloudsieve_golden.operator.layout import MAX_MODEL_BYTES, ModelName, pieces_of


@dataclass(frozen=True)
class Commanded:
    """``summary`` says what the ``packets`` do. ``warnings`` say what they may cost."""

    out: Path
    number: int
    packets: int
    bytes: int
    summary: str
    warnings: list[str]


@dataclass(frozen=True)
class Commander:
    """Each method writes one command to a file.

    A command's number is the time in microseconds, so that the later one wins, unless ``number``
    is given. ``ground`` is the folder of `receive`. With its housekeeping, the number is above any
    that the payload has seen, and an upload leaves out the pieces that have arrived.
    """

    mission: Mission = field(default_factory=Mission)
    ground: Path | str | None = None
    number: int | None = None
    force: bool = False

    def set(self, out: Path | str, **settings: object) -> Commanded:
        """Change some keys of the mission, and no other. None, or "none", unsets a key."""
        if unknown := [key for key in settings if key not in KEYS]:
            raise BadInput(f"'{unknown[0]}' cannot change in flight; these can: {', '.join(KEYS)}")
        if not settings:
            raise BadInput("name a key to set, such as --water-weight 0.5")
        latest, number = self._latest(), self._number()
        planned = map(typed_value, KEYS, flight_settings(self.mission).value)
        before = latest.settings if latest else dict(zip(KEYS, planned, strict=True))
        stored = _stored(before, settings)
        values = {key: typed_value(key, each) for key, each in stored.items()}
        summary = ", ".join(f"{key} to {str(value).lower()}" for key, value in values.items())
        packet = commands.set_keys(number, stored, self.mission.link.apid)
        return self._write(out, number, [packet], f"sets {summary}", _losses(before | values))

    def discard(self, scene: Path | str, out: Path | str) -> Commanded:
        """Remove a scene, named by a file that `receive` has begun, or by its id."""
        is_id = re.fullmatch(f"[0-9a-fA-F]{{{2 * ID_BYTES}}}", str(scene))
        file_id = bytes.fromhex(str(scene)) if is_id else file_id_of(Path(scene))
        packet = commands.discard(number := self._number(), file_id, self.mission.link.apid)
        warning = "What has not come down of it is then lost for good, even if it was requested."
        summary = f"removes the scene {file_id.hex()} from the spacecraft"
        return self._write(out, number, [packet], summary, [warning], scene)

    def upload(self, model: Path | str, out: Path | str) -> Commanded:
        """Send a model, with the mission's detector, if any. Nothing changes until `adopt`."""
        name, blob = self._compiled(model)
        self._require_bands(model)
        latest, digest = self._latest(), bytes(name.digest).hex()
        pieces = every = list(range(pieces_of(name)))
        if latest and model_named(name) == latest.upload:
            pieces = latest.missing_pieces
        elif latest and model_named(name) in (latest.model, latest.old_model):
            pieces = []
        if not pieces:
            raise BadInput(f"all of the model {digest} is on board; it needs only `command adopt`")
        packets = commands.upload(
            number := self._number(), name, blob, pieces, self.mission.link.apid
        )
        summary = f"carries {len(pieces)} of the {len(every)} pieces of the model {digest}"
        return self._write(out, number, packets, summary, [], model)

    def adopt(self, model: Path | str, out: Path | str) -> Commanded:
        """Put a model that is on board in force. The one that it replaces stays, for `revert`."""
        (name, _), number, latest = self._compiled(model), self._number(), self._latest()
        settings = latest.settings if latest else vars(self.mission.screening)
        warnings = [
            f"{key} is set, and takes the place of this model's own; `set` it to none."
            for key in ("cloud_threshold", "blank_threshold")
            if settings[key] is not None
        ]
        packet = commands.choose(Command.ADOPT, number, name, self.mission.link.apid)
        summary = f"puts the model {bytes(name.digest).hex()} in force, if all of it is on board"
        return self._write(out, number, [packet], summary, warnings, model)

    def revert(self, out: Path | str, model: Path | str | None = None) -> Commanded:
        """Go back to the model before the last adoption; with ``model``, only from that one."""
        name, number = self._compiled(model)[0] if model else ModelName(), self._number()
        packet = commands.choose(Command.REVERT, number, name, self.mission.link.apid)
        condition = f", if {bytes(name.digest).hex()} is in force" if model else ""
        return self._write(
            out, number, [packet], f"brings the old model back{condition}", [], model
        )

    def _history(self) -> list[Housekeeping]:
        if self.ground is None:
            return []
        if history := read_history(folder := Path(self.ground)):
            return history
        raise BadInput(f"--ground names the folder of `receive`, but {folder} has no {HISTORY}")

    def _latest(self) -> Housekeeping | None:
        return next(reversed(self._history()), None)

    def _number(self) -> int:
        now, history = time.time_ns() // 1000, self._history()
        if self.number is not None:
            if not 1 <= self.number <= now:
                raise BadInput(
                    f"--number is from 1 to the time in microseconds, {now}, or it would outrank "
                    f"later commands; not {self.number}"
                )
            return self.number
        if not history:
            return now
        # Behind a clock that ran ahead, count on from when that was first seen.
        first = max(history, key=lambda each: each.highest_number)
        since = now - round(first.received.timestamp() * 10**6) if first.received else 0
        return min(max(now, first.highest_number + 1 + max(since, 0)), (1 << 64) - 1)

    def _compiled(self, model: Path | str) -> tuple[ModelName, bytes]:
        from cloudsieve.models import mission_model  # onnx and numba load slowly
        from cloudsieve_firmware.compiler.blob import build_blob, name_of

        try:
            blob = build_blob(mission_model(self.mission.override(model=str(model))))
        except ValueError as error:
            raise BadInput(f"{model} cannot fly: {error}") from None
        if len(blob) > MAX_MODEL_BYTES:
            raise BadInput(
                f"{model} compiles to {len(blob):,} bytes, and an upload takes {MAX_MODEL_BYTES:,}"
            )
        return name_of(blob), blob

    def _require_bands(self, model: Path | str) -> None:
        """The payload would refuse it too, but only after the whole upload."""
        from cloudsieve.flight.mission_blob import camera_blob
        from cloudsieve.models import mission_model

        try:
            surveyed = MissionHead.from_buffer_copy(camera_blob(self.mission)).order.scene.tag
        except BadInput:
            return  # This mission file does not describe the camera.
        for band in mission_model(self.mission.override(model=str(model))).declaration.inputs.bands:
            if band_tag(band) not in surveyed:
                raise BadInput(f"{model} reads the {band} band, and this mission's pass 1 does not")

    def _write(
        self,
        out: Path | str,
        number: int,
        packets: list[bytes],
        summary: str,
        warnings: Iterable[str],
        source: Path | str | None = None,
    ) -> Commanded:
        data, inputs = b"".join(packets), [source] if source else []
        with writing_file(Path(out), is_telecommands, inputs=inputs, force=self.force) as draft:
            draft.write_bytes(data)
        return Commanded(Path(out), number, len(packets), len(data), summary, list(warnings))


def _stored(before: Mapping[str, object], settings: Mapping[str, object]) -> dict[str, int]:
    """The new values as the payload holds them, once the mission's own rules have passed them."""
    given = {key: None if str(x).strip().lower() == "none" else x for key, x in settings.items()}
    stored = {}
    for key in given:
        option, home = "--" + key.replace("_", "-"), HOMES[key]
        table = {each: x for each, x in {**before, **given}.items() if HOMES[each] == home}
        try:
            value = getattr(SECTIONS[home].model_validate(table), key)
        except ValidationError as error:
            fault = error.errors()[0]
            option = "".join(f"--{each} " for each in fault["loc"][:1]).replace("_", "-")
            raise BadInput(option + complaint(fault)) from None
        if isinstance(value, tuple) and len(value) > 1:
            raise BadInput(f"in flight, {option} takes one value for all bands")
        if isinstance(value, int) and value > KEYS[key].highest:
            raise BadInput(f"in flight, {option} is at most {KEYS[key].highest:,}, not {value:,}")
        stored[key] = KEYS[key].unit.store(value)
    return stored


def _losses(settings: Mapping[str, object]) -> Iterator[str]:
    if isinstance(limit := settings["max_cloud"], float) and limit < 1:
        yield (
            f"Each segment with over {100 * limit:g}% cloud is then destroyed on board, "
            "with its clear ground; --max-cloud 1 ends that."
        )
    if settings["blank"]:
        yield "What the model is sure is cloud is then zeroed on board; --no-blank ends that."
    if bound := settings["max_error"]:
        yield f"Samples may then be off by {bound}; --max-error none ends that."
    if budget := settings["max_bytes"]:
        yield f"Detail beyond {budget:,} bytes is then destroyed; --max-bytes none ends that."
