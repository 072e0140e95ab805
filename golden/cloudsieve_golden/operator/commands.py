"""An operator's telecommands, to and from their packets."""

from collections.abc import Iterable, Mapping
from ctypes import sizeof

from cloudsieve_golden.downlink.commands import telecommand, unwrap
from cloudsieve_golden.downlink.layout import VERSION, Command
from cloudsieve_golden.operator.keys import KEYS, SETTINGS
from cloudsieve_golden.operator.layout import (
    MAX_MODEL_BYTES,
    UPLOAD_PIECE_BYTES,
    ChoiceCommand,
    DiscardCommand,
    ModelName,
    SetCommand,
    UploadCommand,
    pieces_of,
)

Fields = SetCommand | DiscardCommand | UploadCommand | ChoiceCommand
FIELDS: dict[int, type[Fields]] = {
    Command.SET: SetCommand,
    Command.DISCARD: DiscardCommand,
    Command.UPLOAD: UploadCommand,
    Command.ADOPT: ChoiceCommand,
    Command.REVERT: ChoiceCommand,
}


def set_keys(number: int, stored: Mapping[str, int], apid: int) -> bytes:
    fields = SetCommand(number, sum(1 << at for at, key in enumerate(KEYS) if key in stored))
    fields.settings.value = tuple(stored.get(key, 0) for key in KEYS)
    return telecommand(apid, 0, Command.SET, bytes(fields))


def discard(number: int, file_id: bytes, apid: int) -> bytes:
    return telecommand(apid, 0, Command.DISCARD, bytes(DiscardCommand(number, tuple(file_id))))


def upload(
    number: int, model: ModelName, blob: bytes, pieces: Iterable[int], apid: int
) -> list[bytes]:
    def packet(piece: int) -> bytes:
        data = blob[piece * UPLOAD_PIECE_BYTES :][:UPLOAD_PIECE_BYTES]
        fields = UploadCommand(number, model, piece, tuple(data))
        return telecommand(apid, piece, Command.UPLOAD, bytes(fields))

    return list(map(packet, pieces))


def choose(command: Command, number: int, model: ModelName, apid: int) -> bytes:
    return telecommand(apid, 0, command, bytes(ChoiceCommand(number, model)))


def keys_in(fields: SetCommand) -> list[int]:
    return [at for at in range(SETTINGS) if fields.keys >> at & 1]


def parse(packet: bytes, apid: int) -> tuple[Command, Fields] | None:
    """None if it is for the queue to judge. Raises ValueError if it is bad."""
    version, command, payload = unwrap(packet, apid)
    if command not in FIELDS:
        return None
    if version == VERSION and len(payload) == sizeof(FIELDS[command]):
        fields = FIELDS[command].from_buffer_copy(payload)
        if fields.number and _is_in_range(fields):
            return Command(command), fields
    raise ValueError(f"it is a malformed `{Command(command).name.lower()}`")


def _is_in_range(fields: Fields) -> bool:
    if isinstance(fields, SetCommand):
        keys, values = list(KEYS.values()), fields.settings.value
        in_range = (keys[at].lowest <= values[at] <= keys[at].highest for at in keys_in(fields))
        return 0 < fields.keys < 1 << SETTINGS and all(in_range)
    if isinstance(fields, UploadCommand):
        return bool(
            fields.model.bytes <= MAX_MODEL_BYTES and fields.piece < pieces_of(fields.model)
        )
    return True
