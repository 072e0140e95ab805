"""OpenJPH's decoder, through imagecodecs."""

import sys
import threading
from typing import Any

import imagecodecs
from numpy.typing import NDArray

_outcome = threading.local()
_other_hook = sys.unraisablehook


def _keep_decoder_error(unraisable: Any) -> None:
    """imagecodecs only reports OpenJPH's errors here, and then returns a half-written image."""
    if "imagecodecs._htj2k" in f"{unraisable.object} {unraisable.err_msg}":
        _outcome.failed = True
    else:
        _other_hook(unraisable)


sys.unraisablehook = _keep_decoder_error


class Malformed(Exception):
    """OpenJPH refuses a packet."""


def stock_decode(stream: bytes) -> NDArray[Any]:
    """A codestream as (bands, height, width)."""
    _outcome.failed = False
    try:
        image = imagecodecs.htj2k_decode(stream, planar=True)
    except RuntimeError:
        _outcome.failed = True
    if _outcome.failed:
        raise Malformed
    return image.reshape(-1, *image.shape[-2:])
