"""The autoencoder study's units of work: training it, and scoring it beside its rivals."""

import base64
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cloudsieve.errors import BadInput
from cloudsieve.fpga.streams import packets_of
from cloudsieve.jobs import Result, Workplace
from cloudsieve.learning.anomaly.defects import REAL_DUST, stuck, with_dust
from cloudsieve.learning.metrics import roc
from cloudsieve.scenes import Scene
from cloudsieve.scenes.datasets.entries import Entry, Reading
from cloudsieve.studies.autoencoder.codec import LATENT_VALUES, PATCH, Codec, Floats, scaled
from cloudsieve.studies.common import Data
from cloudsieve.studies.patches import Patch, Tiling, cut_patches, random_view
from cloudsieve_golden.coding import encoder, gains
from cloudsieve_golden.coding.parameters import Coding
from cloudsieve_golden.formats import codestream

TILING = Tiling(PATCH, most_no_data=0)
_STARTING_CROPS, _RATE = 1024, 3e-4
_THUMBNAIL = 91, 90  # 8,190 values
_DEPTH = 12  # Of a scaled patch, for the wavelet coder.
_WAVELET_STEPS = 2 ** np.arange(3, 13.1, 0.5)
_EXAMPLES = 4


@dataclass(frozen=True)
class Plan:
    steps: int
    batch: int
    crop: int
    seed: int = 0


def train(data: Data, reading: Reading, plan: Plan, workplace: Workplace) -> Result:
    import torch

    from cloudsieve.learning.cloud.networks import seeded
    from cloudsieve.learning.loop import Batch, best_device, fit
    from cloudsieve.studies.autoencoder.network import Autoencoder, ssim_loss

    with cut_patches(data.train, reading, TILING) as patches:

        def crops(rng: np.random.Generator, count: int) -> torch.Tensor:
            drawn = (patches[index] for index in rng.integers(len(patches), size=count))
            views = [random_view(plan.crop, rng, _unit(patch.read()[0])) for patch in drawn]
            return torch.from_numpy(np.array(views))

        def batches(rng: np.random.Generator, count: int) -> Iterator[Batch]:
            return ((crops(rng, plan.batch),) * 2 for _ in range(count))

        network = seeded(Autoencoder, plan.seed)
        starting = min(_STARTING_CROPS, plan.steps * plan.batch)
        network.start_from(crops(np.random.default_rng(plan.seed), starting))
        losses = fit(
            network.to(best_device()),
            batches,
            ssim_loss,
            steps=plan.steps,
            rate=_RATE,
            seed=plan.seed,
            weight_decay=0,
            checkpoint=workplace.checkpoint,
            progress=workplace.progress,
        )
    model = base64.b64encode(network.to_onnx().SerializeToString()).decode()
    return {"model": model, "patches": len(patches), "losses": losses[:: -(-plan.steps // 100)]}


def score(data: Data, reading: Reading, model: bytes, dusty: Sequence[Entry], seed: int) -> Result:
    """Mean SSIM and bytes over the whole test patches, and the ROC of each defect."""
    codec, rng = Codec(model), np.random.default_rng(seed)
    coders: dict[str, list[tuple[float, int]]] = defaultdict(list)
    strange: dict[str, list[float]] = defaultdict(list)
    curves, examples = [], []

    def rebuilt(patch: Floats) -> Floats:
        return codec.picture(codec.latents(patch))

    with cut_patches(data.test, reading, TILING) as patches:
        scenes = list(_whole(patches, "the test split"))
        for index, patch in enumerate(scenes):
            scene = patch.read()[0]
            samples = _band(scene)
            unit, low, high = scaled(samples)
            packed = codec.pack(samples)
            pictures: dict[str, tuple[NDArray[Any], int]] = {
                "autoencoder": (rebuilt(unit), 4 * LATENT_VALUES),
                "packed": ((codec.unpack(packed) - low) / max(high - low, 1), len(packed)),
                "downsampled": (_downsampled(unit), 4 * _THUMBNAIL[0] * _THUMBNAIL[1]),
            }
            for name, (picture, size) in pictures.items():
                coders[name].append((_ssim(unit, picture), size))
            curves.append(_wavelet_curve(unit))
            spoiled = {"dead pixels": stuck(unit, 0, rng), "hot pixels": stuck(unit, 1, rng)}
            if scene.calibration:
                spoiled["simulated dust"] = _unit(with_dust(scene, rng))
            for name, each in spoiled.items():
                strange[name].append(-_ssim(each, rebuilt(each)))
            if index % -(-len(scenes) // _EXAMPLES) == 0:
                shown = unit, pictures["autoencoder"][0], pictures["downsampled"][0]
                examples.append(np.vstack(shown))
    if dusty:
        with cut_patches(dusty, reading, TILING) as patches:
            units = (_unit(patch.read()[0]) for patch in _whole(patches, "--dust"))
            strange[REAL_DUST] = [-_ssim(unit, rebuilt(unit)) for unit in units]
    ours = np.array(coders["autoencoder"])[:, 0]
    sheet = imagecodecs.png_encode(np.rint(255 * np.hstack(examples)).astype(np.uint8))
    return {
        "patches": len(scenes),
        "coders": {name: np.mean(each, axis=0).tolist() for name, each in coders.items()},
        "wavelet": np.mean(curves, axis=0).tolist(),
        "beats_downsampling": int(np.sum(ours > np.array(coders["downsampled"])[:, 0])),
        "rocs": {name: asdict(roc(-ours, each)) for name, each in strange.items()},
        "examples": base64.b64encode(sheet).decode(),
    }


def _whole(patches: Iterable[Patch], where: str) -> list[Patch]:
    whole = [x for x in patches if all(part.stop - part.start == PATCH for part in x.place)]
    if not whole:
        raise BadInput(f"{where} has no image of at least {PATCH} x {PATCH} pixels with data")
    return whole


def _band(scene: Scene) -> NDArray[Any]:
    """The red band, as in the paper, or else the first."""
    return scene.pixels[:, :, :][scene.roles.index("red") if "red" in scene.roles else 0]


def _unit(scene: Scene) -> Floats:
    return scaled(_band(scene))[0]


def _ssim(first: Floats, second: Floats) -> float:
    import torch

    from cloudsieve.studies.autoencoder.network import ssim

    return float(ssim(*(torch.tensor(x, dtype=torch.float32)[None, None] for x in (first, second))))


def _downsampled(patch: Floats) -> Floats:
    small = Image.fromarray(patch).resize(_THUMBNAIL, Image.Resampling.LANCZOS)
    return np.asarray(small.resize(patch.shape, Image.Resampling.LANCZOS)).clip(0, 1)


def _wavelet_curve(patch: Floats) -> list[tuple[float, int]]:
    """SSIM and bytes of `.rhb` records, from coarse to fine."""
    peak, curve = (1 << _DEPTH) - 1, []
    samples = np.rint(patch * peak).astype(np.uint16)[None]
    for step in _WAVELET_STEPS[::-1]:
        coding = gains.quantised(Coding(PATCH, PATCH, 1, _DEPTH), step)
        records = encoder.encode(coding, samples, None)
        stream = b"".join(codestream.codestream(coding, packets_of(coding, records)))
        curve.append(
            (_ssim(patch, imagecodecs.jpeg2k_decode(stream) / peak), sum(map(len, records)))
        )
    return curve
