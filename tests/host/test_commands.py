"""The scene and mission commands, as a user types them."""

import json
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

from cloudsieve.cli import main
from cloudsieve.scenes import write_scene
from tests.host.making import cloudy, model_file, read


@pytest.fixture
def cloudsieve(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_scene(cloudy(), tmp_path / "scenes" / "a.tif")

    def call(line, status=0):
        monkeypatch.setattr(sys, "argv", ["cloudsieve", *line.split()])
        with pytest.raises(SystemExit) as ended:
            main()
        printed = capsys.readouterr()
        assert ended.value.code == status, printed.err
        return (
            printed.err if status else json.loads(printed.out) if "--json" in line else printed.out
        )

    return call


def test_from_a_scene_to_the_ground_and_back(cloudsieve):
    cloudsieve("init")
    printed = cloudsieve(
        "run scenes/a.tif --out run --engine golden --mission mission.toml --no-blank"
    )
    assert "Calibration from the file's tags" in printed and "Kept." in printed
    packets = cloudsieve("downlink run/scene.rhb --out pass.bin --json")["packets"]
    Path("cut.bin").write_bytes(Path("pass.bin").read_bytes()[: 1024 * (packets - 3)])
    assert "--requests ground/missing.json" in cloudsieve("receive cut.bin --out ground")
    (received,) = Path("ground").glob("*.rhb")
    assert "not whole" in cloudsieve(f"info {received}")
    assert "not complete" in cloudsieve(f"decode {received} --out a.tif")
    again = cloudsieve("downlink run --requests ground/missing.json --out again.bin --json")
    assert again["packets"] <= 3  # No more than were cut.
    assert cloudsieve("receive again.bin --out ground --json")["files"][0]["missing"] == []
    assert "Nothing is left" in cloudsieve("downlink run --requests ground/missing.json --out b")
    assert cloudsieve(f"info {received} --json")["whole"]
    assert cloudsieve(f"decode {received} --out a.tif --json")["incomplete_pixels"] == 0
    np.testing.assert_array_equal(read("a.tif"), cloudy().pixels)


def test_options_reach_the_file_and_win_over_the_mission(cloudsieve, tmp_path):
    Path("m.toml").write_text("[coding]\nlevels = 2\nwavelet = 'sym2'\n[screening]\nmax_cloud = 0")
    model = model_file(tmp_path, "sym2", 3)
    options = f"--levels 3 --step 8 --no-colour-transform --max-cloud 1 --model {model}"
    summary = cloudsieve(
        f"run scenes/a.tif --out run --engine golden --mission m.toml {options} --json"
    )
    assert (
        summary == json.loads(Path("run/summary.json").read_text()) and 1 < summary["rms_error"] < 8
    )
    found = cloudsieve("info run/scene.rhb --json")
    keys = "wavelet", "levels", "lossless", "colour_transform", "decision"
    assert [found[key] for key in keys] == ["sym2", 3, False, False, "keep"]


def test_a_batch_with_a_bad_scene_fails_but_can_be_planned(cloudsieve):
    Path("scenes/b.tif").touch()
    assert "1 of 2 scenes failed" in cloudsieve("batch scenes --out screened --workers 1", status=2)
    assert "Capture order" in cloudsieve("plan screened --out plan")
    assert cloudsieve("plan screened --out plan --json") == json.loads(
        Path("plan/plan.json").read_text()
    )


def test_the_demo_says_that_its_scene_is_generated(cloudsieve):
    assert "This scene is generated" in cloudsieve("demo --out demo --engine golden")
    assert "This scene is generated" in Path("demo/report.html").read_text()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run gone.tif", "gone.tif does not exist"),
        ("run empty.tif", "empty.tif is empty"),
        ("run cut.tif", "truncated"),
        ("run text.tif", "not an image"),
        ("run scenes", "cloudsieve batch"),
        ("run scenes/a.tif --levels 5", "--levels"),
        ("run scenes/a.tif --wavelet db4", "'haar'"),
        ("run scenes/a.tif --max-cloud 70", "--max-cloud"),
        ("run scenes/a.tif --step -1", "--step"),
        ("run scenes/a.tif --sensor modis", "sentinel2"),
        ("run scenes/a.tif --sun-elevation nan", "--sun-elevation"),
        ("run scenes/a.tif --model nothing", "mobunet-slim"),
        ("run scenes/a.tif --model text.tif", "cannot be used as a model"),
        ("run scenes/a.tif --mission gone.toml", "gone.toml"),
        ("run scenes/a.tif --engine golden --arm loop://", "--engine hardware"),
        ("batch scenes --sensor modis", "sentinel2"),
        ("decode gone.rhb", "does not exist"),
        ("decode scenes/a.tif", "not a .rhb file"),
        ("receive empty.tif", "no intact space packet"),
    ],
)
def test_bad_input_exits_2_with_a_line_and_writes_nothing(cloudsieve, line, message):
    Path("empty.tif").touch()
    Path("text.tif").write_text("not an image\n")
    Path("cut.tif").write_bytes(Path("scenes/a.tif").read_bytes()[:30_000])
    complaint = cloudsieve(f"{line} --out out.tif", status=2).splitlines()[-1]
    assert complaint.startswith("cloudsieve: ") and message in complaint
    assert not Path("out.tif").exists()


def test_help_imports_nothing_heavy():
    script = "import sys, cloudsieve.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "rasterio", "pydantic", "numba"} & set(loaded)


def test_every_name_that_the_package_offers_exists():
    package = import_module("cloudsieve")
    assert [getattr(package, name).__name__ for name in package.__all__] == package.__all__


def test_help_lists_every_command_under_its_task_with_run_first():
    script = "from cloudsieve.cli import main; main()"
    page = subprocess.check_output([sys.executable, "-c", script, "--help"], text=True)
    places = [
        page.index(text) for text in ("Screen and code a scene", " demo ", "Verify", " doctor ")
    ]
    assert places == sorted(places)
    assert "Commands" not in page
