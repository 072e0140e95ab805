"""All that one's own cocotb test of a component imports. `cloudsieve cocotb --tests` runs it."""

from cloudsieve.harness.rtl.beats import Beats, Messages
from cloudsieve.harness.rtl.rig import Rig, bench
from cloudsieve.harness.rtl.traffic import raster
from cloudsieve_golden.coding.parameters import Coding

__all__ = ["Beats", "Coding", "Messages", "Rig", "bench", "raster"]
