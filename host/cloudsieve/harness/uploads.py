"""An upload that is cut short or damaged must leave the old model in place."""

from contextlib import suppress

from cloudsieve.arm import Arm
from cloudsieve.arm.client import UPLOAD_BYTES
from cloudsieve.errors import Mismatch
from cloudsieve.harness.every_layer import every_layer_model
from cloudsieve.link import Refused
from cloudsieve_firmware.compiler.blob import BlobHeader, build_blob
from cloudsieve_firmware.messages import ArmRequest


def check_spoiled_uploads(arm: Arm) -> None:
    old, new = every_layer_model("53"), build_blob(every_layer_model("haar"))
    arm.load(old)
    held = arm.status().model_crc
    for what, blob in (("cut short", new[:-8]), ("damaged", new[:-1] + bytes([new[-1] ^ 1]))):
        for offset in range(0, len(blob), UPLOAD_BYTES):
            part = blob[offset : offset + UPLOAD_BYTES]
            arm.link.request(ArmRequest.UPLOAD, offset.to_bytes(4, "little") + part)
        with suppress(Refused):
            arm.link.request(ArmRequest.COMMIT, new[: BlobHeader.crc.size])
        if arm.status().model_crc != held:
            raise Mismatch(f"mismatch in ARM, upload: one that was {what} ousted the old model")
