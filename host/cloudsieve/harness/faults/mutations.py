"""Faults planted in a copy of the firmware or the RTL, to prove that the checks can fail."""

# ruff: noqa: E501  (a table, one fault to a line)

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple, NoReturn

import numpy as np

from cloudsieve.arm import firmware_image
from cloudsieve.arm.connect import built_image
from cloudsieve.errors import BadInput, LinkError, Mismatch, ToolError
from cloudsieve.harness.cases import CASES
from cloudsieve.harness.faults.arm_upsets import arm_upsets
from cloudsieve.harness.faults.outcomes import Outcome
from cloudsieve.harness.flatsat import Flatsat
from cloudsieve.harness.rtl import mutations as rtl
from cloudsieve.harness.uploads import check_spoiled_uploads
from cloudsieve.harness.wire import WiredBoard
from cloudsieve.progress import Progress, silent
from cloudsieve_firmware.build import KERNELS, image_commands, source_files

_UPSETS = 12
_BUDGET_BYTES = 40_000  # About half of what the first case needs without loss.
_SMALL_POOL = 5000  # It holds a run of cells and the model's tables, but no strip.


class Edit(NamedTuple):
    """``right`` occurs once in ``file``, and becomes ``wrong``."""

    name: str
    file: str
    right: str
    wrong: str

    @property
    def kernels(self) -> str:
        return "portable" if self.file == KERNELS["portable"] else "armv5te"


_ASSEMBLY = KERNELS["armv5te"]
FIRMWARE_EDITS = (
    Edit("dense: ties round up", _ASSEMBLY, "    beq     .Lties\n", ""),
    Edit("dense: a triple reads the wrong word", _ASSEMBLY, "ldrb    value0, [word, #\\byte + 8]\n    dense", "ldrb    value0, [word, #\\byte + 4]\n    dense"),
    Edit("dense: stride 2 steps by 1", _ASSEMBLY, "dense_tap, dense_word, 8", "dense_tap, dense_word, 4"),
    Edit("pointwise: two channels are crossed", _ASSEMBLY, "value1, [word, #7]", "value1, [word, #6]"),
    Edit("one channel: a tie rounds up", _ASSEMBLY, "    break_tie r4, r8, 0\n", ""),
    Edit("depthwise: a weight's wrong half", _ASSEMBLY, "smlabt  r7, value1, mask", "smlabb  r7, value1, mask"),
    Edit("depthwise: a triple reads the wrong word", _ASSEMBLY, "#\\byte + 13]", "#\\byte + 9]"),
    Edit("store: no saturation", _ASSEMBLY, "    mvnhs   \\sum, \\sum, asr #31\n", ""),
    Edit("max pool: a channel takes the min", _ASSEMBLY, "movlo   r7, r9", "movhi   r7, r9"),
    Edit("copy: the odd word is lost", _ASSEMBLY, "    strmi   r3, [r0]\n", ""),
    Edit("compare: finds no difference", _ASSEMBLY, "movne   r0, #1", "movne   r0, #0"),
    Edit("sum: the last words are skipped", _ASSEMBLY, "    addne   r12, r12, r2\n", ""),
    Edit("portable: the maximum starts at 128", KERNELS["portable"], "maximum = 0", "maximum = 128"),
    Edit("plain: a borrow is not returned", "core/convolve_plain.c", "] -= sums.channel[even];", "] -= 0;"),
    Edit("add: a rounding constant", "core/kernels.c", "start = start_of(term);", "start = start_of(term) - 256;"),
    Edit("look-up: channels are crossed", "core/kernels.c", "d = table[in[3]]", "d = table[in[2]]"),
    Edit("upsample: a word is late", "core/kernels.c", "out[2] = out[3] = right", "out[2] = left, out[3] = right"),
    Edit("transposed: taps are mirrored", "core/layers.c", "word - x * BLOCK_CHANNELS", "word + x * BLOCK_CHANNELS"),
    Edit("network: the mirror repeats its edge", "core/tensors.c", "place < 0 ? -place :", "place < 0 ? -place - 1 :"),
    Edit("network: a window's last row is not made", "core/network.c", "- side.pad + side.window);", "- side.pad + side.window - 1);"),
    Edit("walk: a strip lacks its context", "core/walk.c", "fed_first = walk->network.tensors[0].low", "fed_first = first"),
    Edit("cells: the sign is lost", "core/cells.c", "(int8_t)in[1]", "in[1]"),
    Edit("inputs: the log's table is off by one", "core/inputs.c", ">> 23) - 256]", ">> 23 | 1) - 256]"),
    Edit("inputs: nothing is implausible", "core/calibration.c", "count * IMPLAUSIBLE_SHARE >", "count >"),
    Edit("mask: a threshold is exclusive", "core/mask.c", "logit >= cloud", "logit > cloud"),
    Edit("preview: the budget omits the CRCs", "core/preview.c", "records * (RECORD_HEAD_BYTES + RECORD_CRC_BYTES)", "records * RECORD_HEAD_BYTES"),
    Edit("grid: the first cell is too wide", "core/grid.c", "max((cell << axis->levels) - axis->lead, 0)", "(cell << axis->levels) - axis->lead"),
    Edit("capture: the sun's elevation is cut to a degree", "core/capture.c", "part = scene->sun_elevation &", "part = 0 &"),
    Edit("settings: a reciprocal rounds down", "core/settings.c", "RECIPROCAL_BITS) + width - 1", "RECIPROCAL_BITS)"),
    Edit("scene: context counts as the segment's", "core/scene.c", "in_range(run->row, setup.grid.own_rows)", "run->row >= 0"),
    Edit("footprint: the strips are forgotten", "core/footprint.c", "walk_always_fits(model, block_bytes, arena)", "block_bytes"),
    Edit("budget: a restored plane is free", "core/budget.c", "spare -= cost;", ""),
    Edit("forecast: one band stands for all", "core/budget_forecast.c", "return min(band, LANES - 1);", "return min(band, 0);"),
    Edit("verdict: a dropped scene is blanked", "core/verdict.c", "= verdict->keep && begin", "= begin"),
    Edit("verdict: an anomaly is blanked", "core/verdict.c", "ANOMALY_ANOMALOUS)\n        return;", "ANOMALY_ANOMALOUS)\n        verdict->keep = true;"),
    Edit("anomaly: no-data cells are scored", "core/anomaly.c", "!valid || valid[cell]", "!valid || valid"),
    Edit("anomaly: a run is cut short", "core/anomaly.c", "run > detector", "run >= detector"),
    Edit("support: the CRC skips an odd byte", "core/support.c", "    if (size)\n", "    if (0)\n"),
    Edit("blob: the CRC is not checked", "core/blob.c", "sizeof blob->crc) != blob->crc)", "sizeof blob->crc) == 1)"),
    Edit("store: a repair is not counted", "core/store.c", "repaired |= had_model || has_model", "(void)had_model"),
)  # fmt: skip


@dataclass(frozen=True)
class Planted:
    """``caught_by`` is what failed, or None if the fault went unseen."""

    name: str
    caught_by: str | None


def planted_faults(select: str = "", *, progress: Progress = silent) -> list[Planted]:
    """Plant, one at a time, each fault whose name holds ``select``."""
    trials: dict[str, Callable[[], str | None]] = {
        **{f"firmware {edit.name}": partial(catch, edit) for edit in FIRMWARE_EDITS},
        **{f"rtl {fault.name}": partial(_catch_in_rtl, fault) for fault in rtl.MUTATIONS},
    }
    if not (names := [name for name in trials if select.lower() in name.lower()]):
        raise BadInput(f"no planted fault has {select!r} in its name")
    found: list[Planted] = []
    for name in names:
        progress("Planted faults", len(found) / len(names))
        found.append(Planted(name, trials[name]()))
    progress("Planted faults", 1)
    return found


def _catch_in_rtl(fault: rtl.Mutation) -> str | None:
    return f"the {fault.bench} bench" if rtl.is_caught(fault) else None


def planted_image(edit: Edit) -> Path:
    files = source_files()
    if files[edit.file].count(edit.right.encode()) != 1:
        raise ToolError(f"{edit.file} has changed, so '{edit.name}' cannot be planted")
    files[edit.file] = files[edit.file].replace(edit.right.encode(), edit.wrong.encode())
    return built_image(files, image_commands(files, edit.kernels))


def catch(edit: Edit) -> str | None:
    if complaint := _complaint_of_sound_firmware(edit.kernels):
        raise Mismatch(f"the firmware fails with no fault planted: {complaint}")
    return _complaint(planted_image(edit))


@cache
def _complaint_of_sound_firmware(kernels: str) -> str | None:
    return _complaint(firmware_image(kernels=kernels))


def _no_fpga() -> NoReturn:
    raise ToolError("a fault in the firmware is checked without the FPGA")


def _complaint(image: Path) -> str | None:
    """What the ARM's share of `check`, a few upsets and the sums find wrong with an image."""
    try:
        board = WiredBoard(image)
        flatsat = Flatsat(arm=lambda: board.arm, fpga=_no_fpga)
        for make in CASES.values():
            board.limit_work()
            flatsat.check_arm(make("53"))
        case = CASES["every_layer"]("53")
        flatsat.check_arm(replace(case, capture=replace(case.capture, max_bytes=_BUDGET_BYTES)))
        check_spoiled_uploads(board.arm)
        upsets = arm_upsets(_UPSETS, target="thresholds", board=board)
        if any(upset.outcome is Outcome.SILENTLY_WRONG or not upset.recovered for upset in upsets):
            return "an upset of the thresholds went unnoticed"
    except (LinkError, Mismatch) as error:
        return str(error)
    model = board.symbols["pool_start"]
    if board.result_of(
        "model_always_fits", model, board.symbols["pool_end"] - _SMALL_POOL, _SMALL_POOL
    ):
        return "a model was accepted with no room for its strips"
    return _complaint_of_sums(board)


def _complaint_of_sums(board: WiredBoard) -> str | None:
    """A checksum that is wrong in the same way twice shows in no output, so it is called directly."""
    at, words = board.symbols, np.random.default_rng(0).integers(1 << 32, size=20, dtype=np.uint32)
    board.engine.mem_write(at["pool_start"], words.tobytes())
    for count in range(words.size):
        if board.result_of("sum_words", at["pool_start"], count) != words[:count].sum(
            dtype=np.uint32
        ):
            return f"sum_words is wrong at a count of {count}"
    return None
