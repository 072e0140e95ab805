"""Both processors on the bench, simulated or real, with the golden models beside them."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray

import cloudsieve
from cloudsieve.arm import Arm
from cloudsieve.errors import Mismatch
from cloudsieve.files import RHB
from cloudsieve.fpga import Fpga
from cloudsieve.fpga.own_verilog import build_of
from cloudsieve.harness.arrays import scene_of_array
from cloudsieve.harness.evidence import Case
from cloudsieve.harness.judge import Judge
from cloudsieve.mission import Mission
from cloudsieve.scenes import Scene
from cloudsieve_golden.screening.decision import Screening

SceneLike = Scene | Case | NDArray[Any]


@dataclass(frozen=True)
class Flatsat:
    """Each check raises `Mismatch` at the first wrong value, and saves its evidence in ``folder``.

    ``arm`` and ``fpga`` are called only when needed, so a check of one never starts the other.
    A scene may be an array of (bands, rows, columns); see `scene_of_array`.
    """

    arm: Callable[[], Arm]
    fpga: Callable[[], Fpga]
    folder: Path | None = None
    urls: Mapping[str, str | None] = field(default_factory=dict)
    board: str | None = None

    def check(self, scene: SceneLike, mission: Mission | None = None) -> Screening:
        """Fly a scene: each processor works on what the other gave."""
        arm, fpga = self.arm(), self._fpga_for(mission)
        with self._judging(scene, mission) as judge:
            judge.load(arm)
            settings = judge.begin(arm)
            surveyed = None if judge.case.is_region else judge.survey(fpga, settings)
            screened = judge.screen(arm, surveyed, fpga).screening
            if screened.keep and not judge.case.capture.max_bytes:
                judge.encode(fpga, screened)
        return screened

    def check_arm(self, scene: SceneLike, mission: Mission | None = None) -> Screening:
        """The ARM alone, on the golden pass 1. The network's raw output is compared too."""
        arm = self.arm()
        with self._judging(scene, mission) as judge:
            judge.load(arm)
            judge.begin(arm)
            surveyed = None if judge.case.is_region else judge.golden_survey
            screened = judge.screen(arm, surveyed).screening
            if surveyed and screened.verdict.screened and not judge.fault:
                judge.probe(arm, surveyed)
        return screened

    def check_fpga(self, scene: SceneLike, mission: Mission | None = None) -> list[bytes]:
        """The FPGA alone, on the golden settings and mask. Gives the records of pass 2."""
        fpga = self._fpga_for(mission)
        with self._judging(scene, mission) as judge:
            if not judge.case.is_region:
                judge.survey(fpga, judge.survey_settings)
            screened = judge.golden_screening()
            if not screened.keep:
                return []
            return judge.encode(fpga, screened).records

    def check_flight(self, scene: Scene | NDArray[Any], mission: Mission | None = None) -> bytes:
        """The whole flight program, on ``board`` or else emulated. Gives the scene's file.

        The evidence is what `run` writes. On a board, the space packets are compared too.
        """
        mission = mission or Mission()
        if not isinstance(scene, Scene):
            scene = scene_of_array(np.asarray(scene), mission)
        own = () if self.board or self.urls.get("fpga") else self.fpga().build.own
        verilog = list(dict.fromkeys(option for each in own for option in each.options))
        with TemporaryDirectory() as scratch:
            out = self.folder or Path(scratch)
            options: dict[str, Any] = {"engine": "flight", "board": self.board, "verilog": verilog}
            cloudsieve.run(scene, out, mission=mission, **options)
            return (out / RHB).read_bytes()

    def _fpga_for(self, mission: Mission | None) -> Fpga:
        """A simulated core takes the size that the mission gives it."""
        fpga = self.fpga()
        if mission:
            fpga.build = replace(build_of(mission), own=fpga.build.own)
        return fpga

    @contextmanager
    def _judging(self, scene: SceneLike, mission: Mission | None) -> Iterator[Judge]:
        mission = mission or Mission()
        if not isinstance(scene, Scene | Case):
            scene = scene_of_array(np.asarray(scene), mission)
        judge = Judge(scene if isinstance(scene, Case) else Case.of(scene, mission))
        with judge.keeping_evidence(self.folder, self.urls):
            yield judge
        if judge.fault:
            raise Mismatch(judge.fault.message + judge.advice)
