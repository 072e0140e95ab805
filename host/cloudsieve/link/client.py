"""Requests and replies over a line that may lose, repeat or corrupt bytes."""

import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import serial

from cloudsieve.errors import BadInput, LinkError
from cloudsieve_golden.interfaces import protocol
from cloudsieve_golden.interfaces.protocol import Deframer, Device, Frame, Reply

DEFAULT_BAUD = 115_200
BITS_PER_BYTE = 10
LONGEST_FRAME = protocol.HEAD_BYTES + protocol.MAX_PAYLOAD + protocol.CRC_BYTES
LONGEST_READ = 0.05  # seconds; so that a deadline is noticed without reconfiguring the port
TRANSCRIPT_ENTRIES = 4096


class Refused(LinkError):
    """The device understood a request and declined it; ``code`` is its own reason."""

    def __init__(self, port: str, code: int) -> None:
        super().__init__(f"The device on {port} refused a request, with code {code}.")
        self.code = code


@dataclass
class Counters:
    """``bad_frames`` counts those that failed a check at either end."""

    requests: int = 0
    retries: int = 0
    bad_frames: int = 0
    bytes_sent: int = 0
    bytes_received: int = 0


class Link:
    """Each request is sent again until it is answered or ``patience`` seconds have passed.

    ``reply_time`` is how long the device usually needs at most. Neither counts the bytes' own time.
    ``in_flight`` holds the requests whose replies have not been received, oldest first.
    ``transcript`` holds the latest traffic as (">" for sent or "<" for received, bytes).
    """

    def __init__(self, port: serial.SerialBase, *, reply_time: float, patience: float) -> None:
        self.port, self.name = port, str(port.port)
        self.reply_time, self.patience = reply_time, patience
        self.counters = Counters()
        self.transcript: deque[tuple[str, bytes]] = deque(maxlen=TRANSCRIPT_ENTRIES)
        self.in_flight: deque[Frame] = deque()
        self._replies: dict[int, Frame] = {}  # by sequence number
        self._due = 0  # answers, good or bad, that are still to come
        self._last_sent = 0
        self._deframer = Deframer()
        self._heard = b""

    def greet(self, device: Device) -> None:
        """Wait for the device to boot, and check what it is."""
        greeting = self.request(protocol.HELLO)
        if greeting[:1] != bytes([protocol.VERSION]):
            raise LinkError(
                f"The device on {self.name} speaks link protocol {int.from_bytes(greeting[:1])}, "
                f"and this release speaks {protocol.VERSION}. Load it with this release's build."
            )
        if greeting[1:2] != bytes([device]):
            raise LinkError(f"The device on {self.name} is not the {device.name}. Check the port.")

    def request(self, kind: int, payload: bytes = b"") -> bytes:
        """The reply's payload. The device acts on the request once, however often it is sent."""
        self.send(kind, payload)
        return self.receive()

    def send(self, kind: int, payload: bytes = b"") -> None:
        """Start a request. The caller keeps within what the device can hold in flight."""
        self.counters.requests += 1
        request = Frame(kind, self.counters.requests % 256, payload)
        with self._abandoning_on_error():
            self.in_flight.append(request)
            self._transmit([request])

    def receive(self) -> bytes:
        """The payload of the reply to the oldest request in flight."""
        with self._abandoning_on_error():
            self._await(self.in_flight[0])
            reply = self._replies.pop(self.in_flight.popleft().sequence)
            if reply.kind == Reply.REFUSED:
                raise Refused(self.name, int.from_bytes(reply.payload[:1]))
        return reply.payload

    @contextmanager
    def _abandoning_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self.in_flight.clear()
            self._replies, self._due = {}, 0
            if isinstance(error, OSError):
                raise LinkError(f"Lost the port {self.name}: {error}") from error
            raise

    def _transmit(self, requests: Sequence[Frame], padding: int = 0) -> None:
        data = bytes(padding) + b"".join(request.encode() for request in requests)
        self.port.write(data)
        self.counters.bytes_sent += len(data)
        self.transcript.append((">", data))
        self._due += len(requests)
        self._last_sent = requests[-1].sequence

    def _await(self, request: Frame) -> None:
        """Once every answer is in and this request has no reply, send all that have none again."""
        silences, self._heard = 0, b""
        longest = sum(len(each.payload) + LONGEST_FRAME for each in self.in_flight)
        on_the_wire = longest * BITS_PER_BYTE / self.port.baudrate
        deadline = time.monotonic() + on_the_wire + self.patience
        while True:
            until = time.monotonic() + on_the_wire + self.reply_time * min(1 + silences, 4)
            while request.sequence not in self._replies and self._due:
                if time.monotonic() >= min(until, deadline):
                    silences, self._due, self._deframer = silences + 1, 0, Deframer()
                else:
                    self._listen()
            if request.sequence in self._replies:
                return
            if time.monotonic() >= deadline:
                raise LinkError(self._timeout_message(request))
            self.counters.retries += 1
            unanswered = [each for each in self.in_flight if each.sequence not in self._replies]
            # Two silences suggest that a false start has the device waiting for a long payload.
            self._transmit(unanswered, padding=LONGEST_FRAME if silences > 1 else 0)

    def _listen(self) -> None:
        data = self.port.read(self._deframer.awaited)
        if not data:
            return
        self.counters.bytes_received += len(data)
        self.transcript.append(("<", data))
        self._heard = (self._heard + data)[-24:]
        sequences = {request.sequence for request in self.in_flight}
        for frame in self._deframer.feed(data):
            self.counters.bad_frames += frame is None or frame.kind == Reply.GARBLED
            if frame is None:
                self._due = max(self._due - 1, 0)
            elif frame.kind >= Reply.DONE and frame.sequence in sequences:  # not an echo, or stale
                # Answers keep their order, so any that are missing before the last one are lost.
                self._due = 0 if frame.sequence == self._last_sent else max(self._due - 1, 0)
                if frame.kind != Reply.GARBLED:
                    self._replies.setdefault(frame.sequence, frame)

    def _timeout_message(self, request: Frame) -> str:
        what = getattr(request.kind, "name", "HELLO" if request.kind == protocol.HELLO else "")
        advice = "Nothing arrived. Check the board's power, its cable and the port's name."
        if self._heard.removeprefix(protocol.IDLE):
            advice = (
                f"Bytes arrived but made no reply; the last were {self._heard.hex(' ')}. "
                "Check the baud rate, the cable, and what the board is running."
            )
        return (
            f"Timed out after {self.patience:g} s waiting for the reply to "
            f"{what or f'request {request.kind}'} on {self.name} "
            f"({self.port.baudrate} baud).\n{advice}"
        )


@contextmanager
def open_link(
    url: str,
    device: Device,
    *,
    baud: int = DEFAULT_BAUD,
    reply_time: float = 0.25,
    patience: float = 10.0,
) -> Iterator[Link]:
    """Open a serial port or any pyserial URL; ``PORT@921600`` sets the baud rate."""
    name, _, rate = url.rpartition("@")
    if name and rate.isdecimal():
        url, baud = name, int(rate)
    if not baud:
        raise BadInput(f"The baud rate of {url} cannot be 0.")
    try:
        port = serial.serial_for_url(
            url, baud, timeout=min(LONGEST_READ, reply_time), write_timeout=patience, exclusive=True
        )
    except (ValueError, OverflowError) as error:
        raise BadInput(f"{url} is not a usable serial port or URL: {error}") from error
    except OSError as error:
        raise LinkError(f"Cannot open the {device.name}'s port {url}: {error}") from error
    with port:
        link = Link(port, reply_time=reply_time, patience=patience)
        link.greet(device)
        yield link
