"""What a scene's summary says that the mask buys."""

from dataclasses import replace

import numpy as np
import pytest

from cloudsieve import Mission, run
from tests.host.making import PAPERS_RULE, cloudy, model_file


@pytest.fixture
def fly(tmp_path):
    def fly(scene, *regions, **options):
        mission = Mission().override(model=model_file(tmp_path), **options).with_regions(*regions)
        return run(scene, tmp_path / "out", mission=mission, engine="golden")

    return fly


def test_clear_tiles_go_first_wherever_they_lie(fly):
    overcast, clear = cloudy(512, 512, cloud=1), cloudy(256, 256, cloud=0)
    pixels = np.full_like(overcast.pixels, 6000) + overcast.pixels % 512
    pixels[:, 256:, 256:] = clear.pixels
    summary = fly(replace(overcast, pixels=pixels))
    sending = summary.sending
    assert sending.tiles == 4
    assert sending.bytes_until_90_percent < 0.35 * summary.rhb_bytes
    assert sending.bytes_until_90_percent_top_down > 0.95 * summary.rhb_bytes
    assert (
        summary.papers_rule.destroyed_fraction == summary.papers_rule.destroyed_clear_fraction == 1
    )


@pytest.mark.parametrize("seed", range(6))
def test_the_forecast_of_the_papers_rule_is_what_it_then_destroys(fly, seed):
    rng = np.random.default_rng(seed)
    scene = cloudy(160, 90, cloud=rng.uniform(0.4, 0.9), seed=seed)
    regions = ["10,20,30,25"] * (seed % 2)
    options = {"segment_rows": int(rng.choice([32, 64, 160])), "sure_share": rng.choice([0, 0.9])}
    forecast = fly(scene, *regions, **options).papers_rule
    flown = fly(scene, *regions, **options, **PAPERS_RULE)
    assert flown.papers_rule is None
    assert forecast.destroyed_fraction > 0
    assert forecast.destroyed_fraction == pytest.approx(
        flown.blanked_fraction + flown.unsent_fraction
    )


def test_a_mask_that_is_not_trusted_buys_nothing(fly):
    summary = fly(replace(cloudy(cloud=0.9), latitude=75))
    assert summary.sending is None and summary.papers_rule.destroyed_fraction == 0
    assert "polar ice" in summary.reason
