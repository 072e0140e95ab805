"""Column tables: making them, reading them, and what they do to stripes."""

import numpy as np
import pytest

from cloudsieve import Mission, read_scene
from cloudsieve.errors import BadInput
from cloudsieve.scenes.sensor.calibrate import calibrate
from cloudsieve.scenes.sensor.column_tables import read_responses
from cloudsieve.scenes.synthetic.cameras import flawed_response, through_columns
from tests.host.making import COLOURS, cloudy, write

WIDTH, PEDESTAL = 200, 100
RESPONSES = [flawed_response(WIDTH, 12, np.random.default_rng(band)) for band in range(3)]
GROUND = cloudy(400, WIDTH).pixels[:3] / 4 + PEDESTAL
TABLE = "band,column,dark,gain\npan,0,10,1\npan,1,30,0.5\npan,2,99,0\n"


def recorded(path, signal):
    noise = np.random.default_rng(0).normal(0, 2, signal.shape)
    return write(path, through_columns(signal + noise, RESPONSES, 12), COLOURS[:3])


def even(path, level, lines=64):
    return recorded(path, np.full((3, lines, WIDTH), level))


def stripes_left(path, tables):
    """The RMS of the columns' mean errors after correction, as a share of what it was before."""
    scene = read_scene(path, mission=Mission(camera={"column_tables": str(tables)}))
    gain, offset = scene.column_tables.gain / 2**14, scene.column_tables.offset
    assert (gain > 0).tolist() == [response.live.tolist() for response in RESPONSES]
    corrected = scene.pixels * gain[:, None] + offset[:, None]
    after, before = ((x - GROUND).mean(axis=1)[gain > 0] for x in (corrected, scene.pixels))
    return np.sqrt((after**2).mean() / (before**2).mean())


def test_dark_and_flat_frames_remove_the_stripes(tmp_path):
    dark, flats = even(tmp_path / "dark.tif", PEDESTAL), tmp_path / "flats"
    even(flats / "1.tif", 2000), even(flats / "2.tif", 2500, lines=30)
    made = calibrate(tmp_path / "columns.csv", dark=[dark], flat=[flats])
    assert made.frames == 3 and made.plot.read_bytes().startswith(b"\x89PNG")
    assert [band.gain_spread for band in made.bands] == pytest.approx([0.03] * 3, rel=0.15)
    assert stripes_left(recorded(tmp_path / "scene.tif", GROUND), made.tables) < 0.1


def frames(folder, levels, stray=0, noise=2):
    """Noisy frames at these levels. The last has ``stray`` more light in a third of its columns."""
    rng = np.random.default_rng(len(levels))
    signals = rng.normal(np.reshape(levels, (-1, 1, 1, 1)), noise, (len(levels), 3, 32, WIDTH))
    signals[-1, :, :, : WIDTH // 3] += stray
    return [
        write(folder / f"{at}.tif", through_columns(signal, RESPONSES, 12), COLOURS[:3])
        for at, signal in enumerate(signals)
    ]


@pytest.mark.parametrize(
    ("darks", "dark_stray", "flats", "flat_stray", "noise"),
    [
        ([100, 101, 99, 102, 100, 100], 30, [2000], 0, 2),
        ([100, 100], 1200, [1500, 2000, 3000], -400, 2),
        ([100, 100], 0, [600, 3000], 0, 25),
        ([90, 100, 110, 120], 0, [2000, 2000, 2000], 0, 2),
    ],
)
def test_only_a_spoilt_frame_is_left_out(tmp_path, darks, dark_stray, flats, flat_stray, noise):
    dark = frames(tmp_path / "dark", darks, dark_stray, noise)
    flat = frames(tmp_path / "flat", flats, flat_stray, noise)
    mission = Mission(camera={"depth": 12})
    made = calibrate(tmp_path / "columns.csv", dark=dark, flat=flat, mission=mission)
    assert made.left_out == dark[-1:] * bool(dark_stray) + flat[-1:] * bool(flat_stray)
    for ours, true in zip(read_responses(made.tables).values(), RESPONSES, strict=True):
        level = np.mean(darks[:-1] if dark_stray else darks) / true.gain[true.live]
        assert ours.dark[true.live] == pytest.approx(level + true.dark[true.live], abs=noise)
        assert (ours.gain[true.live] / true.gain[true.live]).std() < 0.005


def test_an_ordinary_scene_removes_most_of_them(tmp_path):
    scene = recorded(tmp_path / "scene.tif", GROUND)
    assert stripes_left(scene, calibrate(tmp_path / "columns.csv", scenes=[scene]).tables) < 0.5


def test_frames_that_cannot_calibrate_are_refused(tmp_path):
    dark, flat = even(tmp_path / "dark.tif", PEDESTAL), even(tmp_path / "flat.tif", 2000)
    narrow = write(tmp_path / "narrow.tif", np.ones((3, 9, 50), np.uint16), COLOURS[:3])
    bright, twelve_bits = even(tmp_path / "bright.tif", 4100), Mission(camera={"depth": 12})
    for options, message in [
        ({}, "give --dark"),
        ({"dark": [flat], "flat": [dark]}, "right way round"),
        ({"flat": frames(tmp_path, [2000, 2000], -400)}, "not lit alike"),
        ({"dark": [dark], "flat": [narrow]}, "has 50 columns .* has 200"),
        ({"flat": [bright], "mission": twelve_bits}, "saturated"),
        ({"scenes": [flat]}, "64 lines in all"),
    ]:
        with pytest.raises(BadInput, match=message):
            calibrate(tmp_path / "columns.csv", **options)
    assert not list(tmp_path.glob("columns*"))
    (tmp_path / "laboratory.csv").write_text(TABLE)
    with pytest.raises(BadInput, match="did not write it"):
        calibrate(tmp_path / "laboratory.csv", dark=[dark])


def tables_of(tmp_path, text, width=3, **keys):
    (tmp_path / "t.csv").write_text(text)
    path = write(tmp_path / "a.tif", np.ones((1, 2, width), np.uint16), ["Pan"])
    mission = Mission(camera={"column_tables": str(tmp_path / "t.csv"), **keys})
    return read_scene(path, mission=mission).column_tables


def test_the_tables_keep_the_mean_dark_level_and_move_with_their_band(tmp_path):
    tables = tables_of(tmp_path, TABLE, band_offsets=[(0, 1)])
    assert tables.gain.tolist() == [[1 << 13, 0, 1 << 14]]
    assert tables.offset.tolist() == [[5, 0, 10]]


def test_a_table_as_a_spreadsheet_saves_it(tmp_path):
    text = "\ufeffLab 2\r\nGain;Band;Column;Dark\r\n0,5;PAN;1;30,5\r\n1;pan;0;-1E1\r\n;;;\r\n"
    (tmp_path / "t.csv").write_text(text, encoding="utf-8")
    response = read_responses(tmp_path / "t.csv")["pan"]
    assert (response.dark.tolist(), response.gain.tolist()) == ([-10, 30.5], [1, 0.5])


@pytest.mark.parametrize(
    ("text", "width", "message"),
    [
        (TABLE, 4, "has 3 columns for Pan, but that band of the scene has 4"),
        (TABLE.replace("pan", "red"), 3, r"1 bands \(red\), but the scene has 1 \(Pan\)"),
        (TABLE.replace("pan,0", "pan,3"), 3, "lacks column 0"),
        (TABLE.replace("pan,2", "pan,1"), 3, "line 4: column 1 of pan is listed twice"),
        (TABLE.replace("0.5", "50"), 3, "line 3: the gain is 50"),
        (TABLE.replace("30", "nan"), 3, "line 3: the dark is 'nan'"),
        ("1,2,3", 3, "needs a header row"),
    ],
)
def test_a_wrong_table_is_refused(tmp_path, text, width, message):
    with pytest.raises(BadInput, match=message):
        tables_of(tmp_path, text, width)
