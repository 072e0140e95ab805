"""Firmware with one chosen fault, for the tests of how a fault is reported."""

from cloudsieve.arm.connect import built_image
from cloudsieve_firmware.build import KERNELS, image_commands, source_files

# The file, some text that occurs in it once, and the wrong text that replaces it.
FAULTS = {
    "max pool": ("core/kernels.c", "larger_bytes(found, ", "larger_bytes(found & 0xFFFFFF, "),
    "compare": (KERNELS["armv5te"], "movne   r0, #1", "movne   r0, #0"),
    "upsample": ("core/kernels.c", "out[2] = out[3] = right", "out[2] = left, out[3] = right"),
    "mask": ("core/mask.c", "logit >= cloud", "logit > cloud"),
}


def planted_image(fault):
    files, (name, right, wrong) = source_files(), FAULTS[fault]
    assert files[name].count(right.encode()) == 1, f"{name} has changed"
    files[name] = files[name].replace(right.encode(), wrong.encode())
    return built_image(files, image_commands(files))
