"""Packed frames under the payload bench's stalls. It runs inside cocotb."""

from dataclasses import replace

import cocotb

from cloudsieve.harness.rtl import payload as bench
from tests.hdl.payload.frames import stored_frame


@bench.test
@cocotb.parametrize(layout=[("band", "mipi"), ("pixel", "bits")])
async def packed_frames(dut, layout):
    rig = await bench.PayloadRig(dut, 0, 0.4).start()
    rig.stored = lambda coding, pixels: stored_frame(rig.rng, pixels, coding.depth, *layout, True)
    await rig.assert_passes(replace(bench.SMALL, width=77, depth=10, bands=4))
