"""Mission files of versions 1 and 2, restated so that none destroys more than it did."""

import logging
from pathlib import Path
from typing import Any

from cloudsieve_golden.model import ModelError, load_model

_OLD_DEFAULTS = {"max_cloud": 0.7, "blank": True}
# The sixteenths of its cloud that had to be sure for each shipped model to drop a scene.
_USUAL_SIXTEENTHS = 12
_SLIM_SIXTEENTHS = {("53", 3): 10, ("53", 4): 9, ("haar", 4): 11, ("sym2", 3): 10, ("sym2", 4): 11}


def old_screening(path: Path, written: dict[str, Any], wavelet: str, levels: int) -> dict[str, Any]:
    """``written`` is the keys that the file sets under ``[screening]``; this gives today's."""
    rule = {key: written[key] for key in _OLD_DEFAULTS if key in written}
    if rule and rule != _OLD_DEFAULTS:
        share = _sure_share(written.get("model", "mobunet-slim"), wavelet, levels)
        return _OLD_DEFAULTS | {"sure_share": share} | written
    logging.getLogger("cloudsieve").warning(
        "%s has the defaults of an earlier release, so it is read with today's: nothing is dropped "
        "or blanked. For the paper's rule, set version = 3, max_cloud = 0.7 and blank = true.",
        path,
    )
    return {key: value for key, value in written.items() if key not in rule}


def _sure_share(model: str, wavelet: str, levels: int) -> float:
    name = model.strip().lower()
    if name == "mobunet-slim":
        return _SLIM_SIXTEENTHS.get((wavelet, levels), _USUAL_SIXTEENTHS) / 16
    if name == "mobunet":
        return _USUAL_SIXTEENTHS / 16
    try:
        return load_model(Path(model)).declaration.sure_share
    except (OSError, ModelError):
        return 1  # A ground station has no need of the model, and screening will name the fault.
