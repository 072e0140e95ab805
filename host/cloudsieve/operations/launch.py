"""The payload as a plan launches it: the mission's settings and model, for the golden engine."""

from ctypes import sizeof

from cloudsieve.mission import Mission
from cloudsieve.mission.flight import flight_settings
from cloudsieve.models import mission_model
from cloudsieve_firmware.compiler.blob import MAGIC, BlobHeader, build_blob, name_of
from cloudsieve_golden.capture import Capture
from cloudsieve_golden.coding.parameters import LANES
from cloudsieve_golden.operator.layout import Fate
from cloudsieve_golden.operator.onboard import Launch


def launch_of(mission: Mission, camera: Capture) -> Launch:
    """Its judge reads a blob's header. Only the firmware checks the layers, and the RAM."""
    first = build_blob(mission_model(mission))
    own, tags = BlobHeader.from_buffer_copy(first), {band.tag for band in camera.bands[:LANES]}

    def judge(blob: bytes) -> Fate:
        head = BlobHeader.from_buffer_copy(blob.ljust(sizeof(BlobHeader)))
        if (head.magic, head.bytes) != (MAGIC, len(blob)):
            return Fate.DAMAGED
        has_bands = tags.issuperset(head.tag[: head.bands])
        has_grid = (head.wavelet, head.levels) == (own.wavelet, own.levels)
        has_detector = head.rebuilt or not own.rebuilt
        return Fate.DONE if has_bands and has_grid and has_detector else Fate.WRONG_MISSION

    return Launch(flight_settings(mission), name_of(first), judge)
