"""Where a model's cycles and memory go, measured by running it in the emulator."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cloudsieve.arm.client import Arm
from cloudsieve.arm.connect import open_arm
from cloudsieve.errors import Mismatch
from cloudsieve_firmware.build import DEFAULT_RAM_KIB
from cloudsieve_firmware.compiler.blob import node_data
from cloudsieve_firmware.compiler.joining import joined
from cloudsieve_firmware.compiler.schedule import schedule
from cloudsieve_golden.capture import Band, Capture
from cloudsieve_golden.coding.parameters import Coding
from cloudsieve_golden.model import Model
from cloudsieve_golden.screening import cells
from cloudsieve_golden.screening.survey import Survey

USUAL_SIDE = 1000
USUAL_BANDS = ("blue", "green", "red", "nir")
REFLECTANCE_SCALE = 1e-4


@dataclass(frozen=True)
class LayerProfile:
    """``ram_bytes`` is the layer's weights and rows; its working set adds its sources' rows."""

    name: str
    kind: str
    channels: int
    multiply_adds: int
    cycles: int
    ram_bytes: int
    working_set_bytes: int


@dataclass(frozen=True)
class Profile:
    """Modelled ``cycles`` cover all of the ARM's work, and so are more than the layers' sum."""

    layers: tuple[LayerProfile, ...]
    multiply_adds: int
    cycles: int
    cycles_per_megapixel: int
    ram_bytes: int
    blob_bytes: int


def profile_model(
    model: Model,
    height: int = USUAL_SIDE,
    width: int = USUAL_SIDE,
    *,
    ram_kib: int = DEFAULT_RAM_KIB,
    kernels: str = "armv5te",
) -> Profile:
    """Screen a four-band, 16-bit scene of so many pixels. Its values hardly affect the time."""
    declared = model.declaration
    coding = Coding(width, height, 4, 16, wavelet=declared.wavelet, levels=declared.levels)
    names = tuple(dict.fromkeys((*declared.inputs.bands, *USUAL_BANDS)))[:4]
    rng, survey = np.random.default_rng(0), Survey.empty(coding)
    survey.mll[:] = rng.integers(500, 9000, survey.mll.shape)
    survey.texture[:] = rng.integers(60, 120, survey.texture.shape)
    survey.valid[:] = cells.areas(coding)
    with open_arm(ram_kib=ram_kib, kernels=kernels) as arm:
        arm.load(model)
        arm.begin(Capture(coding, tuple(Band(name, REFLECTANCE_SCALE) for name in names)))
        arm.screen(survey)
        return _last_run(arm, model, survey.valid.size, height * width)


def profile_tile(model: Model, planes: NDArray[np.int8], *, kernels: str = "armv5te") -> Profile:
    """The bare network on one tile of cells, from int8 planes to its output."""
    with open_arm(kernels=kernels) as arm:
        arm.load(model)
        if not np.array_equal(arm.probe(planes), model.network.run(planes)):
            raise Mismatch(f"The {kernels} kernels disagree with the integer network.")
        return _last_run(arm, model, planes[0].size, planes[0].size << 2 * model.declaration.levels)


def _last_run(arm: Arm, model: Model, grid_cells: int, pixels: int) -> Profile:
    network = joined(model).network
    ticks, status, nodes = arm.ticks(), arm.status(), schedule(network)
    rings = [node.depth * size for node, size in zip(nodes, ticks.row_bytes, strict=True)]
    per_cell = network.multiply_adds()
    layers = []
    for index, node in enumerate(nodes[1:], 1):
        layer = node.layer
        sources = [nodes[source].layer for source in layer.sources]
        weights = len(node_data(layer, sources))
        rows_read = sum(ticks.row_bytes[source] for source in layer.sources) * layer.window.size[0]
        layers.append(
            LayerProfile(
                name=layer.name,
                kind=layer.op.name.lower().replace("_", " "),
                channels=layer.channels,
                multiply_adds=round(per_cell[node.origin - 1] * grid_cells)
                * bool(layer.weights.size),
                cycles=ticks.nodes[index],
                ram_bytes=weights + rings[index],
                working_set_bytes=weights + rows_read + ticks.row_bytes[index],
            )
        )
    return Profile(
        layers=tuple(layers),
        multiply_adds=sum(layer.multiply_adds for layer in layers),
        cycles=ticks.total,
        cycles_per_megapixel=round(ticks.total * 1e6 / pixels),
        ram_bytes=status.fixed_bytes + status.model_bytes + status.arena_bytes,
        blob_bytes=status.model_bytes,
    )
