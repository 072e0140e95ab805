import re
from collections import defaultdict
from pathlib import Path

import pytest

from cloudsieve import Mission, load_mission, write_mission_template
from cloudsieve.errors import BadInput

SAMPLES = Path(__file__).with_name("samples")


def loaded(tmp_path, text, encoding="utf-8"):
    (tmp_path / "mission.toml").write_text(text, encoding=encoding)
    return load_mission(tmp_path / "mission.toml")


def test_the_template_holds_the_defaults_and_is_never_overwritten(tmp_path):
    write_mission_template(tmp_path / "mission.toml")
    assert load_mission(tmp_path / "mission.toml") == Mission()
    with pytest.raises(BadInput, match="already exists"):
        write_mission_template(tmp_path / "mission.toml")


def test_the_template_shows_every_key_with_a_valid_value(tmp_path):
    write_mission_template(tmp_path / "template.toml")
    text = (tmp_path / "template.toml").read_text()
    shown = defaultdict(set)
    for exclusive in ("bayer", "band_offsets"):
        keys = rf"(?m)^# (?!reflectance|{exclusive})(\w+ = |\[\[)"
        m = loaded(tmp_path, re.sub(keys, r"\1", text))
        tables = m, m.camera, m.coding, m.screening, m.payload, m.link
        for table in (*tables, *m.passes, *m.frames, *m.regions):
            shown[type(table)] |= table.model_fields_set
    assert shown == {table: set(table.model_fields) for table in shown}


def test_a_file_of_each_version_opens():
    assert "fallback" in (SAMPLES / "mission-1.toml").read_text()
    assert load_mission(SAMPLES / "mission-1.toml").coding == Mission().coding
    mission = load_mission(SAMPLES / "mission-2.toml")
    assert mission.camera.band_offsets == ((0, 0), (40, 0), (80, -1))
    assert mission.coding.max_error == (0, 2, 2)
    assert Path(mission.camera.column_tables) == SAMPLES / "columns.csv"
    assert Path(mission.regions[2].geojson) == SAMPLES / "harbours.geojson"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "[screening]\nmax_clouds = 0.5",
            "screening: unknown key 'max_clouds'; did you mean 'max_cloud'",
        ),
        ("[screning]", "unknown key 'screning'; did you mean 'screening'"),
        ("max_cloud = 0.5", r"it belongs under \[screening\]"),
        ("[[passes]]\n[[passes]]\nsecond = 3", r"passes\[2\]: unknown key 'second'"),
        ("[passes]\nseconds = 3", r"write \[\[passes\]\]"),
        ("[screening]\nmax_cloud = 70", "screening.max_cloud: .* 1, not 70"),
        ("[screening]\nmax_cloud = nan", "max_cloud"),
        ("[screening]\nmax_cloud = 0,5", "line 2"),
        ("[coding]\nwavelet = 'db4'", "'53', 'haar' or 'sym2'"),
        ("[camera]\nbands = ['a', 'b', 'c']\nscale = [1, 2]", "one for each"),
        ("[[frames]]\nsun_elevation = 3", r"frames\[1\].file: is missing"),
        ("[[frames]]\nfile = 'a'\ntime = 20260501", "date and time"),
        ("[[frames]]\nfile = 'a'\n[[frames]]\nfile = 'x/A'", "two .* name the file"),
        ("version = 4", "reads versions 1 to 3, not 4"),
        ("version = 2\n[screening]\nfallback = 'none'", "unknown key 'fallback'"),
        ("[coding]\nstep = 2\nmax_error = 1", "only one of the two"),
        ("[coding]\nmax_error = [1, 256]", r"max_error\[2\]: .* 255, not 256"),
        ("[screening]\nsegment_rows = 1000", "multiple of 32 such as 1024, not 1000"),
        ("[screening]\ncloud_threshold = 0.8\nblank_threshold = 0.6", "clear ground would be"),
        ("[camera]\nbands = ['a', 'b']\nband_offsets = [1]", "has 1 entries, but 'bands' has 2"),
        ("[camera]\nband_offsets = [[1, 2, 3]]", r"\[lines, columns\]"),
        ("[camera]\ndepth = 11\npacking = 'MIPI'", "'depth' is 11"),
        ("[camera]\ndepth = 14\npacking = 'GigE'", "'depth' is 14"),
        ("[[frames]]\nfile = 'a'\ncorners = [4, 51, 5, 52]", r"corners: .* four \[longitude"),
        ("[[frames]]\nfile = 'a'\ncorners = [[0, 0], [1, 0], [1, 91], [0, 1]]", "90, not 91"),
        ("[[regions]]\nx = 1\ny = 2\nwidth = 3", r"regions\[1\]: needs one of"),
        ("[[regions]]\nbounds = [4, 52, 5, 51]", "south is above north"),
        ("", "sets nothing"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    with pytest.raises(BadInput, match=message):
        loaded(tmp_path, text)


def test_files_as_people_type_and_save_them(tmp_path):
    for wavelet in ("53", "'5/3'"):
        text = f"[coding]\r\nwavelet = {wavelet}\r\nlevels = '3'\r\n"
        assert loaded(tmp_path, text, "utf-8-sig") == Mission().override(levels=3)
    with pytest.raises(BadInput, match="save it as UTF-8"):
        loaded(tmp_path, "version = 1", "utf-16")


def test_a_model_file_is_found_beside_the_mission(tmp_path):
    mission = loaded(tmp_path, "[screening]\nmodel = 'nets/own.onnx'")
    assert Path(mission.screening.model) == tmp_path / "nets" / "own.onnx"


def test_options_override_the_mission_and_are_checked():
    assert Mission().override(blank=False).override(blank=None, step=4).screening.blank is False
    with pytest.raises(BadInput, match=r"--max-cloud .* not 1\.5"):
        Mission().override(max_cloud=1.5)
    assert Mission().override(max_error="0, 2,3").coding.max_error == (0, 2, 3)
    with pytest.raises(BadInput, match=r"^--max-error .*'x'"):
        Mission().override(max_error="1,x")
    with pytest.raises(BadInput, match=r"^a step of 4"):
        Mission().override(max_error=2).override(step=4)


def test_regions_of_the_command_line_join_the_missions():
    mission = Mission().with_regions("1, 2,3,4").with_regions((0, 0, 5, 6)).override(step=2)
    assert [(r.x, r.y, r.width, r.height) for r in mission.regions] == [(1, 2, 3, 4), (0, 0, 5, 6)]
    for text in ("1,2,3", "1,2,0,4", "-1,2,3,4", "1.5,2,3,4"):
        with pytest.raises(BadInput, match="X,Y,WIDTH,HEIGHT"):
            Mission().with_regions(text)


def test_entries_are_matched_to_scenes_however_their_names_are_stored(tmp_path, monkeypatch):
    square = {"x": 0, "y": 0, "width": 1, "height": 1}
    names = ["day 1\\Z\u00fcrich.RAW", "S2A.SAFE/", "gone.raw"]
    mission = Mission(
        frames=[{"file": name, "latitude": at} for at, name in enumerate(names)],
        regions=[square | {"file": names[0]}, square, square | {"file": "zurich.raw"}],
    )
    (tmp_path / "S2A.SAFE").mkdir()
    monkeypatch.chdir(tmp_path / "S2A.SAFE")
    paths = [Path("frames/zu\u0308rich.raw"), Path(), Path("other.raw")]
    cut = mission.for_scenes(paths)
    assert [each.frames for each in cut] == [mission.frames[:1], mission.frames[1:2], ()]
    assert [each.regions for each in cut] == [mission.regions[:2], *[mission.regions[1:2]] * 2]
    assert [mission.exposure_of(path) for path in paths] == [*mission.frames[:2], None]
    assert mission.unmatched(paths) == [
        "[[regions]] file 'zurich.raw'",
        "[[frames]] file 'gone.raw'",
    ]


def test_a_template_for_each_kind_of_camera(tmp_path):
    for camera in ("pushbroom", "Bayer"):
        write_mission_template(tmp_path / camera, camera)
    assert len(load_mission(tmp_path / "pushbroom").camera.band_offsets) == 7
    assert load_mission(tmp_path / "Bayer").camera.packing == "mipi"
    with pytest.raises(BadInput, match="pushbroom or bayer, not whiskbroom"):
        write_mission_template(tmp_path / "other", "whiskbroom")
