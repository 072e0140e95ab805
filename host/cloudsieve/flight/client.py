"""The host's end of cloudsieve-payload's socket."""

import socket
from collections.abc import Iterator
from urllib.parse import quote

import numpy as np

from cloudsieve.errors import BadInput, LinkError
from cloudsieve.flight.mission_blob import CameraFrame

DEFAULT_PORT = 7431
_CONNECT_SECONDS = 10
_REPLY_SECONDS = 600  # A simulated payload takes minutes over a large frame.
_MAX_LINE_BYTES = 1024


class Refused(LinkError):
    """The program gave "error" or "failed". After "error" the connection is over."""


def host_and_port(url: str) -> tuple[str, int]:
    host, _, port = url.strip().removeprefix("tcp://").rstrip("/").partition(":")
    if not host or "/" in host or not (port or "1").isdecimal() or int(port or 0) >= 1 << 16:
        raise BadInput(f"--board is HOST, HOST:PORT or qemu:, not '{url}'")
    return host, int(port or DEFAULT_PORT)


class PayloadClient:
    """One connection. Its requests act on the board's own mission and queue, until a `trial`."""

    def __init__(self, url: str) -> None:
        self.url = url
        try:
            self._socket = socket.create_connection(host_and_port(url), _CONNECT_SECONDS)
        except (OSError, UnicodeError) as error:
            raise LinkError(
                f"No cloudsieve-payload answers at {url}: {error}. It listens on its own loopback "
                "unless --listen says otherwise, so you may need a tunnel."
            ) from None
        self._socket.settimeout(_REPLY_SECONDS)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self._replies = self._socket.makefile("rb")

    def close(self) -> None:
        self._replies.close()
        self._socket.close()

    def trial(self, blob: bytes) -> None:
        """Fly this mission on an empty queue, for as long as the connection lasts."""
        self.ask(f"trial bytes={len(blob)}", blob)

    def capture(self, frame: CameraFrame) -> None:
        frame.load(content := np.zeros(frame.size, np.uint8))
        words = [f"capture bytes={frame.size} name={quote(frame.name)}"]
        for key in ("time", "sun_elevation", "latitude", "exposure_ms"):
            if (figure := getattr(frame, key)) is not None:
                words.append(f"{key}={float(figure)!r}")
        words += ["region=" + ",".join(map(str, region)) for region in frame.regions]
        if frame.corners:
            words.append("corners=" + ",".join(map(str, np.ravel(frame.corners).tolist())))
        self.ask(" ".join(words), content.data)

    def file(self) -> Iterator[bytes]:
        """The pieces of the last capture's file."""
        return self._exchange("file")

    def send_pass(self, size: int) -> list[bytes]:
        return self.ask(f"pass bytes={size}")

    def command(self, packet: bytes) -> None:
        self.ask(f"obey bytes={len(packet)}", packet)

    def ask(self, line: str, body: bytes | memoryview = b"") -> list[bytes]:
        """The data of the reply. Its last line is left in ``reply``."""
        return list(self._exchange(line, body))

    def _exchange(self, line: str, body: bytes | memoryview = b"") -> Iterator[bytes]:
        awaited = f"cloudsieve-payload at {self.url}, asked for '{line.partition(' ')[0]}',"
        try:
            self._socket.sendall(line.encode() + b"\n")
            self._socket.sendall(body)
        except ConnectionError:
            pass  # It has refused the request part of the way through, and its reply says why.
        try:
            while True:
                self.reply = self._replies.readline(_MAX_LINE_BYTES).decode(errors="replace")
                word, _, rest = self.reply.strip().partition(" ")
                if word != "data" or not rest.isdecimal():
                    break
                yield self._replies.read(int(rest))
        except OSError as error:
            raise LinkError(f"{awaited} did not answer: {error}.") from None
        if word in ("error", "failed"):
            raise Refused(f"{awaited} said: {rest}.")
        if word != "ok":
            found = f"gave {self.reply[:40]!r}" if self.reply else "closed the connection"
            raise LinkError(f"{awaited} {found}.")
