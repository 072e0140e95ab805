"""Surveys and a small cloud model, made without pixels or training."""

import functools
from dataclasses import replace

import numpy as np

from cloudsieve.mission import Mission
from cloudsieve.models import mission_detector
from cloudsieve_firmware.compiler import quantise
from cloudsieve_golden.capture import Band, Capture
from cloudsieve_golden.coding.parameters import Coding
from cloudsieve_golden.features import Inputs, Plane, features
from cloudsieve_golden.model import Declaration, load_model
from cloudsieve_golden.screening import cells, decision
from cloudsieve_golden.screening.survey import Survey
from tests.firmware.graphs import Graph

NAMES = ("red", "green", "blue", "nir", *(f"band {number}" for number in range(5, 17)))
PLANES = (
    Plane("log", "blue", floor=1 / 64, centre=-2),
    Plane("ratio", "blue", other="red", scale=4),
    Plane("reflectance", "green", centre=0.3, scale=5),
    Plane("texture", "blue", level=1, floor=0.002, centre=-6, scale=0.5),
    Plane("texture", "red", level=2, centre=-6, scale=0.5),
)

PAPERS_RULE = {"max_cloud": 0.7, "blank": True}


def capture_for(width, height, *, bands=3, depth=16, scale=None, offset=0.0, **options):
    layout = {key: options.pop(key) for key in list(options) if key in Coding.__annotations__}
    coding = Coding(width, height, bands, depth, **layout)
    scale = scale or 1.2 / coding.sample_range[1]
    return Capture(
        coding, tuple(Band(name, scale, offset) for name in NAMES[:bands]), **PAPERS_RULE | options
    )


def survey_for(capture, rng):
    """Bright patches on dark ground, with a little overshoot and, given a fill, empty cells."""
    coding, survey = capture.survey_coding, Survey.empty(capture.survey_coding)
    rows, columns = survey.valid.shape
    patches = np.kron(rng.random((rows // 6 + 1, columns // 6 + 1)) ** 2, np.ones((6, 6)))
    shares = patches[:rows, :columns] * rng.uniform(0.9, 1.1, survey.mll.shape) - 0.01
    survey.mll[:] = shares * coding.sample_range[1]
    survey.texture[:] = rng.integers(0, 8 * (coding.depth + 4), survey.texture.shape)
    survey.speckle[:] = rng.integers(0, 8 * coding.depth, survey.speckle.shape)
    survey.valid[:] = cells.areas(coding)
    if coding.fill is not None:
        survey.valid[:] = survey.valid * rng.choice([0, 0.4, 1, 1], (rows, columns))
    return survey


@functools.cache
def small_model_file(wavelet="53", levels=4):
    """A small U-Net with random weights, added to brightness so that it finds the patches."""
    rng = np.random.default_rng(5)
    graph = Graph(rng, len(PLANES))
    graph.pads = lambda size, stride: [(side - 1) // 2 for side in size] * 2
    full = graph.node("Relu", graph.conv(graph.input, 8, (1, 1)))
    half = graph.node("MaxPool", full, halve=1, kernel_shape=[2, 2], strides=[2, 2])
    half = graph.node("Relu", graph.conv(half, 8))
    raised = graph.node("Resize", half, "", graph.constant([1, 1, 2, 2]), halve=-1)
    merged = graph.node("Concat", raised, full[0], channels=16, axis=1)
    brightness = graph.constant(np.reshape([0, 0, 3, 0, 0], (1, 5, 1, 1)))
    bright = graph.node("Conv", graph.input, brightness, channels=1)
    file = graph.file(graph.node("Add", graph.conv(merged, 1, (1, 1)), bright[0]))
    capture = capture_for(512, 512, wavelet=wavelet, levels=levels)
    declaration = Declaration(Inputs(PLANES), wavelet, levels, name="small")
    calibration = features(capture, survey_for(capture, rng), declaration.inputs)
    return quantise(file, declaration, [calibration]).SerializeToString()


@functools.cache
def small_model(wavelet="53", levels=4):
    return load_model(small_model_file(wavelet, levels))


def with_detector(model, **changes):
    declared = model.declaration
    mission = Mission().override(wavelet=declared.wavelet, levels=declared.levels)
    detector = replace(mission_detector(mission), **changes)
    theirs = detector.declaration
    inputs = replace(declared.inputs, mll_bias=theirs.inputs.mll_bias)
    declared = replace(declared, inputs=inputs, despeckle=theirs.despeckle)
    return replace(model, declaration=declared, detector=detector)


def same_screening(got, expected):
    assert got.verdict == expected.verdict
    np.testing.assert_array_equal(got.classes, expected.classes)
    assert got.settings == expected.settings
    assert got.records == expected.records


def screened(arm, capture, survey, model, **options):
    """The firmware's run, once it has matched the golden model in everything."""
    if model:
        arm.load(model)
    assert arm.begin(capture, **options) == decision.survey_settings(capture, model)
    run = arm.screen(survey)
    same_screening(run.screening, decision.screen(capture, survey, model))
    return run
