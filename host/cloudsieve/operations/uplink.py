"""An operator's telecommands in a plan: their files, and sending each until it is answered."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from cloudsieve.errors import BadInput
from cloudsieve.ground.downlink import packet_at
from cloudsieve.ground.housekeeping import Housekeeping, model_named
from cloudsieve_golden.downlink import commands as queue_commands
from cloudsieve_golden.downlink.layout import Command
from cloudsieve_golden.operator.commands import Fields, parse
from cloudsieve_golden.operator.layout import DiscardCommand, UploadCommand

_AWAITING_PIECES = ("incomplete", "not_on_board")


@dataclass
class Commands:
    """``requests`` go by the file that they name. ``numbered`` are those from `command`."""

    requests: dict[bytes, list[bytes]] = field(default_factory=lambda: defaultdict(list))
    numbered: list[bytes] = field(default_factory=list)


def read_commands(paths: Iterable[Path], apid: int, known: Container[bytes]) -> Commands:
    """``known`` has the ids of the scenes that they may name."""
    found = Commands()
    for path in paths:
        for count, packet in enumerate(_packets_in(path.read_bytes()), 1):
            try:
                if content := parse(packet, apid):
                    file_id, listed = _discarded_by(content[1]), found.numbered
                else:
                    file_id = _requested_by(packet, apid)
                    listed = found.requests[file_id]
                if file_id and file_id not in known:
                    raise ValueError("it names a file that is in no batch; was it run again?")
            except ValueError as error:
                raise BadInput(f"{path}, packet {count}: {error}") from None
            listed.append(packet)
    return found


def _packets_in(data: bytes) -> Iterator[bytes]:
    """Where there is no intact packet, it gives an empty one."""
    start = 0
    while not start or start < len(data):
        yield (packet := packet_at(data, start) or b"")
        start += len(packet) or len(data) + 1


def _requested_by(packet: bytes, apid: int) -> bytes:
    content = queue_commands.parse(packet, apid)
    # A report would tell the queue, but not the modelled ground, what has arrived.
    if not isinstance(content, queue_commands.AreaRequest):
        raise ValueError("it is a report; give the ground's missing.json to --requests")
    return content.file_id


def _discarded_by(fields: Fields) -> bytes | None:
    return bytes(fields.id) if isinstance(fields, DiscardCommand) else None


class Uplink:
    """One pass's sending of the ``packets``, in hex, over a link on which each may be lost."""

    def __init__(self, packets: Iterable[str], apid: int, is_lost: Iterator[bool]) -> None:
        self.sent = self.lost = 0
        self._is_lost = is_lost
        try:
            parsed = [(packet, parse(bytes.fromhex(packet), apid)) for packet in packets]
        except ValueError as error:
            raise BadInput(
                f"a command that the earlier plan left cannot be sent: {error}"
            ) from None
        self._commands = [(packet, *content) for packet, content in parsed if content]

    def send(self, *scenes: bytes | None) -> list[bytes]:
        """What arrives of the commands that name these scenes; None is for those that name none."""
        due = [packet for packet, _, fields in self._commands if _discarded_by(fields) in scenes]
        arrived = [bytes.fromhex(packet) for packet in due if not next(self._is_lost)]
        self.sent, self.lost = self.sent + len(due), self.lost + len(due) - len(arrived)
        return arrived

    def unanswered(self, heard: Housekeeping) -> list[str]:
        """What an operator would send again, having read this housekeeping."""
        fates = {(each.command, each.number): each.fate for each in heard.commands}
        uploads = {model_named(x.model) for *_, x in self._commands if isinstance(x, UploadCommand)}

        def is_answered(command: Command, fields: Fields) -> bool:
            fate = fates.get((command.name.lower(), fields.number))
            if isinstance(fields, UploadCommand):
                is_latest = model_named(fields.model) == heard.upload
                has_come = is_latest and fields.piece not in heard.missing_pieces
                return has_come or fate in ("done", "superseded")
            if command is Command.ADOPT and fate in _AWAITING_PIECES:
                return model_named(fields.model) not in {*uploads, heard.upload}
            return fate is not None

        return [packet for packet, kind, fields in self._commands if not is_answered(kind, fields)]
