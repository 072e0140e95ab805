"""The promises of lossy coding, on scenes and options drawn together, checked by decoding."""

import io
from dataclasses import dataclass

import numpy as np
import pytest

import cloudsieve
from cloudsieve.errors import BadInput
from cloudsieve.ground.masks import Mask
from cloudsieve.ground.rhb import Rhb, has_pass_2
from cloudsieve.mission import Mission
from cloudsieve.pipeline.round_trip import window_of
from cloudsieve.scenes import Scene
from cloudsieve.scenes.scene import Calibration
from cloudsieve_golden.capture import PartKind
from cloudsieve_golden.formats import parts
from cloudsieve_golden.formats.grids import CellClass
from cloudsieve_golden.formats.records import Kind
from cloudsieve_golden.screening import cells
from tests.host.making import COLOURS, bare_scene, cloudy, decoded, model_file, rhb_of


@dataclass
class Draw:
    scene: Scene
    regions: list[tuple[int, int, int, int]]
    options: dict

    @property
    def region_options(self):
        return [",".join(map(str, region)) for region in self.regions]

    def payer(self, part):
        """Parts with one payer have one budget."""
        rows = self.options["segment_rows"]
        return (
            part.header.capture.extent.top
            // parts.segment_height(self.scene.height, rows)
            * bool(rows)
        )

    def totals(self, parts, kinds=Kind):
        """Bytes by payer."""
        found = np.zeros(8, int)
        for part in parts:
            found[self.payer(part)] += sum(map(part.bytes_of, kinds))
        return found


def one_of(rng, *choices):
    return choices[rng.integers(len(choices))]


def drawn_scene(rng):
    height, width = one_of(rng, 1, 33, 97, 129, *rng.integers(1, 150, 4)), rng.integers(1, 70)
    if not rng.integers(12):
        height, width = height // 4 + 1, 270  # two strips
    depth, bands, signed = (
        one_of(rng, 8, 10, 12, 14, 16),
        one_of(rng, 1, 3, 4, 4, 5),
        rng.random() < 0.1,
    )
    lowest, highest = -(signed << depth - 1), (1 << depth - signed) - 1
    source = cloudy(150, 300)
    left = rng.integers(301 - width)
    ground = source.pixels[np.arange(bands) % 4, :height, left : left + width] / source.pixels.max()
    # The scale follows the brightness, so that cloud is found however much of the range it fills.
    gain = highest * one_of(rng, 0.1, 0.6, 1, 2)
    noise = rng.normal(0, one_of(rng, 0, 0, 2, highest / 8), ground.shape)
    pixels = np.clip(ground * gain + noise, lowest, highest).astype(
        f"{'ui'[signed]}{-(-depth // 8)}"
    )
    if (fill := one_of(rng, None, None, lowest, highest, highest // 3)) is not None:
        pixels[:, rng.integers(height + 1) :, : rng.integers(width + 1)] = fill
        pixels[rng.random(pixels.shape) < one_of(rng, 0, 0, 0.02)] = fill
    return bare_scene(
        pixels,
        (*COLOURS, "swir")[:bands],
        depth=depth,
        fill=fill,
        calibration=Calibration((0.9 / gain,) * bands, (0.0,) * bands, "the test"),
        **one_of(rng, {}, {}, {}, {}, {"latitude": 75.0}, {"guess": "a guess"}),
    )


def drawn(seed):
    rng = np.random.default_rng(seed)
    scene, regions = drawn_scene(rng), []
    size = np.array([scene.width, scene.height])
    for _ in range(one_of(rng, 0, 0, 1, 2, 4)):
        corner = rng.integers(size // 2 + 1)
        regions.append((*corner, *rng.integers(1, size // one_of(rng, 1, 3) + 2)))
    bounds = tuple(rng.integers(0, 5, len(scene.bands)).tolist())
    loss = one_of(rng, {}, {}, {}, {}, {"step": 8}, *({"max_error": n} for n in (0, 3, bounds)))
    options = {
        "blank": rng.random() < 0.5,
        "max_cloud": one_of(rng, 1, 1, 1, 0.5),
        "segment_rows": one_of(rng, None, None, 32, 64),
        "wavelet": one_of(rng, "53", "53", "53", "haar"),
    }
    return Draw(scene, regions, options | loss), rng


def parts_of(data):
    return list(Rhb(io.BytesIO(data), "drawn.rhb").parts())


def size_of(part):
    return sum(map(part.bytes_of, Kind))


def is_segment(part):
    return part.header.capture.extent.kind is PartKind.SEGMENT


def check_pixels(draw, data, summary):
    scene, options, found = draw.scene, draw.options, parts_of(data)
    pixels, mask, missing = decoded(data)
    sent, exact, blanked = np.zeros((3, *mask.shape), bool)
    for part in found:
        window = window_of(part.header.capture)
        if part.header.verdict.blanking:  # The mask shows no-data in its place.
            blanked[window] = cells.expand(part.coding, part.classes == CellClass.SURE_CLOUD)
        sent[window] |= has_pass_2(part.header)
        exact[window] |= has_pass_2(part.header) and part.coding.lossless
    in_region = np.zeros_like(sent)
    for left, top, width, height in draw.regions:
        in_region[top : top + height, left : left + width] = True
    blanked, has_data = blanked & ~in_region, scene.pixels != scene.fill
    assert exact[in_region].all()
    assert np.isin(mask[blanked], (Mask.BLANKED, Mask.NO_DATA)).all()
    assert Mask.BLANKED not in mask[~blanked]
    assert options["blank"] or not blanked.any()
    assert not missing[sent].any() and not (pixels * has_data)[:, blanked & sent].any()
    assert np.array_equal((pixels != scene.fill)[:, sent & ~blanked], has_data[:, sent & ~blanked])

    errors = np.abs(pixels.astype(int) - scene.pixels) * (sent & ~blanked)
    assert not errors[:, exact].any()
    is_starved = any(part.header.verdict.keep and not has_pass_2(part.header) for part in found)
    if "max_error" in options:
        assert not is_starved and (errors.max(axis=(1, 2)) <= options["max_error"]).all()
    assert summary.max_error == (errors.max() if sent.any() and not is_starved else None)
    assert ("is exact" in summary.fidelity) == (summary.max_error == 0)
    assert is_starved == any("no room" in note for note in summary.notes)
    assert (summary.unsent_fraction > 0) == has_data[:4].all(axis=0)[~sent].any()


def check_spending(draw, budget, found, finest, summary):
    """``finest`` are the parts with no budget, bound or preview."""
    excess = np.maximum(draw.totals(found) - budget, 0)
    assert summary.over_budget_bytes == excess.sum()
    assert draw.totals(found, [Kind.PREVIEW]).max() <= budget / 64
    segments = [part for part in found if part.header.capture.extent.kind is not PartKind.REGION]
    assert found[-len(segments) :] == segments
    is_shared = len(segments) > 1 and not draw.options["segment_rows"]
    if "max_error" not in draw.options:
        assert draw.regions or not excess.any()
        # Only a protected segment further down can overturn what a segment spent on pixels.
        for at, part in enumerate(segments):
            if excess[draw.payer(part)] and all(map(is_segment, segments[at:])):
                assert not has_pass_2(part.header)
    if is_shared:
        left = budget - sum(map(size_of, found[:-1]))
        assert segments[-1].header.capture.max_bytes == max(left, 1)
    regions = draw.totals(found[: -len(segments)])
    for part, best in zip(segments, finest[-len(segments) :], strict=True):
        capture = part.header.capture
        room = capture.max_bytes if is_shared else budget - regions[draw.payer(part)]
        if best.header.verdict.keep and size_of(best) <= room:
            assert part.coding == best.coding
        if "step" in draw.options and best.coding.dropped_planes:
            assert (np.array(part.coding.dropped_planes) >= best.coding.dropped_planes).all()
        if draw.scene.guess or draw.scene.latitude:
            assert not part.coding.cloud_floor


def check_promises(seed, folder, monkeypatch):
    # So that tiny scenes are cut unasked, and share their budget.
    monkeypatch.setattr(parts, "MAX_SIDE", 96)
    monkeypatch.setattr(parts, "DEFAULT_SEGMENT_ROWS", 64)
    draw, rng = drawn(seed)
    unbounded = draw.options | {"max_error": None, "preview_bytes": 0}
    finest = parts_of(rhb_of(draw.scene, draw.region_options, **unbounded))
    whole = draw.totals(finest).max()
    least = draw.totals(filter(is_segment, finest), [Kind.HEADER, Kind.MASK]).max()
    between = (least + rng.random(5) ** 2 * (whole - least)).astype(int)
    budget = int(max(one_of(rng, least - 1, least, *between, whole - 1, whole, 3 * whole), 1))

    model = model_file(folder, draw.options["wavelet"])
    mission = Mission().override(model=model, max_bytes=budget, **draw.options)
    mission = mission.with_regions(*draw.region_options)
    if budget < least and "max_error" not in draw.options:
        with pytest.raises(BadInput, match=f"--max-bytes {least}$"):
            cloudsieve.run(draw.scene, folder / "out", mission=mission, engine="golden")
        return
    summary = cloudsieve.run(draw.scene, folder / "out", mission=mission, engine="golden")
    data = (folder / "out" / "scene.rhb").read_bytes()
    check_pixels(draw, data, summary)
    check_spending(draw, budget, parts_of(data), finest, summary)


@pytest.mark.parametrize("seed", range(40))
def test_a_draw_keeps_every_promise(seed, tmp_path, monkeypatch):
    check_promises(seed, tmp_path, monkeypatch)


@pytest.mark.campaign
@pytest.mark.parametrize("first", range(40, 2040, 100))
def test_two_thousand_more_draws_keep_them(first, tmp_path, monkeypatch):
    for seed in range(first, first + 100):
        print("seed", seed)
        check_promises(seed, tmp_path, monkeypatch)
