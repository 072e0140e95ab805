"""The reports, as a browser lays them out."""

import html
import json
import os
import re
import shutil
import subprocess
from dataclasses import replace

import pytest

from cloudsieve import Mission, batch, plan, publish, run
from cloudsieve.scenes import write_scene
from tests.host.ground.test_parts import many_bands
from tests.host.making import PAPERS_RULE, cloudy, model_file

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")

NAME = "<img src=x onerror=alert(1)> & co"
WIDTHS = (1280, 390)
PROBE = """<body onload="
  document.body.textContent = JSON.stringify([...document.querySelectorAll('iframe')].map(frame => {
    const page = frame.contentDocument;
    return {
      text: page.body.innerText,
      heading: page.querySelector('h1').innerText,
      images: [...page.images].map(image => image.naturalWidth),
      links: [...page.querySelectorAll('[src], [href]')].map(e => (e.src || e.href).slice(0, 5)),
      overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    };
  }))">"""


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    """What Chromium finds in each report, at a desk's width and at a phone's."""
    folder = tmp_path_factory.mktemp("reports")
    mission = Mission(passes=[{"seconds": 40}] * 3).override(
        model=model_file(folder), **PAPERS_RULE
    )
    scenes = {
        "kept": replace(cloudy(200, 300), name=NAME, time=None),
        "dropped": cloudy(cloud=0.95),
        "unscreened": replace(cloudy().crop(0, 0, 37, 1), calibration=None, declared=None),
    }
    for name, scene in scenes.items():
        run(scene, folder / name, mission=mission, engine="golden")
        write_scene(scene, folder / "in" / f"{name} <b>.tif")
    defaults = Mission().override(model=model_file(folder))
    run(cloudy(300, 520), folder / "defaults", mission=defaults, engine="golden")
    cut = mission.override(segment_rows=32, max_cloud=0.4, max_error=2).with_regions("5,5,40,20")
    run(many_bands(), folder / "strip", mission=cut, engine="golden")
    batch(folder / "in", folder / "screened", mission=mission, workers=1)
    plan(folder / "screened", folder / "mission", mission=mission)
    (folder / "ground").mkdir()
    shutil.copy(folder / "kept" / "scene.rhb", folder / "ground" / '"><b> #1?.rhb')
    (folder / "ground" / f"{NAME}.rhb").write_bytes(b"")
    publish(folder / "ground", folder / "catalogue")
    paths = {name: f"{name}/report.html" for name in (*scenes, "defaults", "strip", "mission")}
    paths["catalogue"] = "catalogue/index.html"
    shown = [(name, width) for name in paths for width in WIDTHS]
    frames = (f'<iframe src="{paths[name]}" width={width}></iframe>' for name, width in shown)
    (folder / "probe.html").write_text(PROBE + "".join(frames))
    switches = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    switches += " disable-component-update disable-sync allow-file-access-from-files dump-dom"
    switches += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    line = [CHROMIUM, *(f"--{switch}" for switch in switches.split())]
    line += [f"--user-data-dir={folder / 'profile'}", (folder / "probe.html").as_uri()]
    dumped = subprocess.run(line, capture_output=True, text=True, timeout=120, check=True).stdout
    found = json.loads(html.unescape(re.search(r"\[\{\"text.*\}\]", dumped, re.S)[0]))
    return dict(zip(shown, found, strict=True))


def test_every_page_is_whole_offline_and_fits_its_window(pages):
    for (name, _), page in pages.items():
        assert page["images"] and all(page["images"])
        assert set(page["links"]) == ({"data:", "file:"} if name == "catalogue" else {"data:"})
        assert page["overflow"] == 0


def test_a_scenes_report_answers_at_a_glance(pages):
    kept, dropped, unscreened = (pages[name, 1280] for name in ("kept", "dropped", "unscreened"))
    assert re.fullmatch(r"Kept\. [\d.]+% cloud is within the limit of 70%\.", kept["heading"])
    for words in (NAME, "Blanked", "Bytes saved", "All held", "Preview", "1/4 scale", "Full scale"):
        assert words in kept["text"]
    assert len(kept["images"]) == 4 + 1 + 6
    assert dropped["heading"].startswith("Dropped.") and "from the preview alone" in dropped["text"]
    assert "no calibration" in unscreened["heading"]


def test_the_default_report_shows_what_the_mask_buys(pages):
    page = pages["defaults", 1280]
    assert re.fullmatch(r"Kept\. It has [\d.]+% cloud\.", page["heading"])
    for words in ("Exact", "best of its 3 tiles", "from the top down", "would have destroyed"):
        assert words in page["text"]
    assert "Blanked" not in page["text"] and len(page["images"]) == 4 + 2 + 6


def test_a_strips_report_shows_each_band_segment_and_region(pages):
    text = pages["strip", 1280]["text"]
    assert re.findall(r"(\d+ to \d+)\s+(?:kept|dropped)", text) == [
        "0 to 31",
        "32 to 63",
        "64 to 95",
    ]
    for words in ("extra 6", "within 2", "errs by at most 2", "20 pixels at column 5, row 5"):
        assert words in text


def test_a_missions_report_shows_the_queue_and_each_pass(pages):
    text = pages["mission", 1280]["text"]
    for words in ("kept <b>", "dropped <b>", "not screened", "Pass 3", "Capture order"):
        assert words in text


def test_names_stay_text_in_the_catalogue(pages):
    page = pages["catalogue", 1280]
    assert page["text"].count(NAME) == 2 and page["images"] == [300]
    assert "no STAC item" in page["text"]
