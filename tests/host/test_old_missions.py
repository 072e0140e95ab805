"""No stored mission destroys more than it did."""

from pathlib import Path

import pytest

from cloudsieve import load_mission

OLD_MODEL = Path(__file__).parents[1] / "golden" / "samples" / "model-v1.onnx"


@pytest.mark.parametrize(
    ("version", "keys", "rule", "says_so"),
    [
        (1, "max_cloud = 0.7\nblank = true", (1, False, 0), True),
        (2, "max_cloud = 0.7\nblank = true\nblank_threshold = 0.99", (1, False, 0), True),
        (2, "anomaly = true", (1, False, 0), True),
        (2, "max_cloud = 0.7\nblank = false", (0.7, False, 9 / 16), False),
        (2, "max_cloud = 0.7", (0.7, True, 9 / 16), False),
        (1, "blank = false\nmodel = ' MobUNet'", (0.7, False, 12 / 16), False),
        (2, "max_cloud = 0.5\n[coding]\nlevels = 3", (0.5, True, 10 / 16), False),
        (2, f"max_cloud = 0.9\nmodel = '{OLD_MODEL}'", (0.9, True, 0.5), False),
        (2, "max_cloud = 0.9\nmodel = 'absent.onnx'", (0.9, True, 1), False),
        (3, "max_cloud = 0.7\nblank = true", (0.7, True, 0), False),
        (None, "max_cloud = 0.7", (0.7, False, 0), False),
    ],
)
def test_the_rule_that_a_file_of_each_version_gets(tmp_path, caplog, version, keys, rule, says_so):
    path = tmp_path / "mission.toml"
    path.write_text(f"version = {version}\n" * bool(version) + f"[screening]\n{keys}\n")
    screening = load_mission(path).override(step=2).screening
    assert (screening.max_cloud, screening.blank, screening.sure_share) == rule
    assert ("nothing is dropped or blanked" in caplog.text) == says_so


@pytest.mark.parametrize("version", ["", "version = 1", "version = 2"])
@pytest.mark.parametrize(("keys", "repeats"), [("repeat_passes = true", True), ("", False)])
def test_an_old_file_keeps_its_repeats_and_may_name_compare_bytes(tmp_path, version, keys, repeats):
    path = tmp_path / "mission.toml"
    path.write_text(f"{version}\n[payload]\ncompare_bytes = true\n{keys}\n")
    assert load_mission(path).payload.repeat_passes == repeats
