"""OpenJPH's decoder, through imagecodecs."""

import sys
import threading
from typing import Any

import imagecodecs
from numpy.typing import NDArray

# imagecodecs reports OpenJPH's errors only to these two hooks, and returns a half-written image.
_other_unraisablehook, _other_excepthook = sys.unraisablehook, sys.excepthook


class _Decoding(threading.local):
    is_running = failed = False


_decoding = _Decoding()


def _keep_decoder_error(unraisable: Any) -> None:
    if "imagecodecs._htj2k" in f"{unraisable.object} {unraisable.err_msg}":
        _decoding.failed = True
    else:
        _other_unraisablehook(unraisable)


def _hide_decoder_error(*error: Any) -> None:
    if not _decoding.is_running:
        _other_excepthook(*error)


sys.unraisablehook, sys.excepthook = _keep_decoder_error, _hide_decoder_error


class Malformed(Exception):
    """OpenJPH refuses a packet."""


def stock_decode(stream: bytes) -> NDArray[Any]:
    """A codestream as (bands, height, width)."""
    _decoding.is_running, _decoding.failed = True, False
    try:
        image = imagecodecs.htj2k_decode(stream, planar=True)
    except RuntimeError:
        _decoding.failed = True
    finally:
        _decoding.is_running = False
    if _decoding.failed:
        raise Malformed
    return image.reshape(-1, *image.shape[-2:])
