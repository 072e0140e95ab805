"""On-board cloud screening and HTJ2K coding, checked bit for bit.

The functions here are what the commands call. Each is imported on first use, so that
importing the package, and so ``cloudsieve --help``, stays instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cloudsieve.anomalies.evaluate import evaluate_detector as evaluate_detector
    from cloudsieve.anomalies.train import train_detector as train_detector
    from cloudsieve.arm.bench import bench_arm as bench_arm
    from cloudsieve.arm.compile import compile_model as compile_model
    from cloudsieve.arm.export import export_firmware as export_firmware
    from cloudsieve.autoencoding.scenes import autodecode as autodecode
    from cloudsieve.autoencoding.scenes import autoencode as autoencode
    from cloudsieve.benchmarks.suite import bench as bench
    from cloudsieve.fpga.export import export_rtl as export_rtl
    from cloudsieve.fpga.synthesis import build_ulx3s as build_ulx3s
    from cloudsieve.fpga.synthesis import synthesise_core as synthesise_core
    from cloudsieve.ground.decode import decode as decode
    from cloudsieve.ground.downlink import downlink as downlink
    from cloudsieve.ground.info import info as info
    from cloudsieve.ground.receive import receive as receive
    from cloudsieve.harness.check import check as check
    from cloudsieve.harness.doctor import doctor as doctor
    from cloudsieve.harness.faults import faults as faults
    from cloudsieve.harness.planted import planted_faults as planted_faults
    from cloudsieve.harness.replay import replay as replay
    from cloudsieve.learning.entries import Reading as Reading
    from cloudsieve.learning.evaluate import evaluate as evaluate
    from cloudsieve.learning.recipe import Recipe as Recipe
    from cloudsieve.learning.train import train as train
    from cloudsieve.mission import Mission as Mission
    from cloudsieve.mission import load_mission as load_mission
    from cloudsieve.mission import write_mission_template as write_mission_template
    from cloudsieve.missions.batch import batch as batch
    from cloudsieve.missions.plan import plan as plan
    from cloudsieve.pipeline.demo import demo as demo
    from cloudsieve.pipeline.run import run as run
    from cloudsieve.scenes import generate_scene as generate_scene
    from cloudsieve.scenes import read_scene as read_scene
    from cloudsieve.studies.autoencoder import study_autoencoder as study_autoencoder
    from cloudsieve.studies.backbones import study_backbones as study_backbones
    from cloudsieve.studies.bit_depth import study_bit_depth as study_bit_depth
    from cloudsieve.studies.wavelets import study_wavelets as study_wavelets
    from cloudsieve.vectors.files import write_vectors as write_vectors

_HOMES = {
    "Mission": "mission",
    "Reading": "learning.entries",
    "Recipe": "learning.recipe",
    "autodecode": "autoencoding.scenes",
    "autoencode": "autoencoding.scenes",
    "batch": "missions.batch",
    "bench": "benchmarks.suite",
    "bench_arm": "arm.bench",
    "build_ulx3s": "fpga.synthesis",
    "check": "harness.check",
    "compile_model": "arm.compile",
    "decode": "ground.decode",
    "demo": "pipeline.demo",
    "doctor": "harness.doctor",
    "downlink": "ground.downlink",
    "evaluate": "learning.evaluate",
    "evaluate_detector": "anomalies.evaluate",
    "export_firmware": "arm.export",
    "export_rtl": "fpga.export",
    "faults": "harness.faults",
    "generate_scene": "scenes",
    "info": "ground.info",
    "load_mission": "mission",
    "plan": "missions.plan",
    "planted_faults": "harness.planted",
    "read_scene": "scenes",
    "receive": "ground.receive",
    "replay": "harness.replay",
    "run": "pipeline.run",
    "study_autoencoder": "studies.autoencoder",
    "study_backbones": "studies.backbones",
    "study_bit_depth": "studies.bit_depth",
    "study_wavelets": "studies.wavelets",
    "synthesise_core": "fpga.synthesis",
    "train": "learning.train",
    "train_detector": "anomalies.train",
    "write_mission_template": "mission",
    "write_vectors": "vectors.files",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'cloudsieve' has no attribute '{name}'")
    return getattr(import_module(f"cloudsieve.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
