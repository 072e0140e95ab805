import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cloudsieve.scenes.sensor.geometry import Geometry, Planes

OFFSETS = st.tuples(st.integers(-9, 9), st.integers(-13, 13))


def put_back(geometry, planes, top, left):
    """The file, rebuilt from the four blocks that meet at a pixel."""
    file = np.full(geometry.file_shape(planes.shape), -1)
    for rows in (slice(0, top), slice(top, None)):
        for columns in (slice(0, left), slice(left, None)):
            block = planes[:, rows, columns]
            for band, y, x, piece in geometry.placements(
                rows.start, columns.start, block, planes.shape
            ):
                file[band, y : y + piece.shape[0], x : x + piece.shape[1]] = piece
    return file


@given(st.permutations(range(3)), st.tuples(*[OFFSETS] * 3), st.integers(0, 10), st.integers(0, 14))
def test_band_offsets_wrap_around_and_are_undone(positions, offsets, top, left):
    file = np.arange(3 * 10 * 14).reshape(3, 10, 14)
    geometry = Geometry(tuple(positions), band_offsets=offsets)
    planes = Planes(file, geometry)
    expected = [
        np.roll(file[at], (-dy, -dx), (0, 1))
        for at, (dy, dx) in zip(positions, offsets, strict=True)
    ]
    np.testing.assert_array_equal(planes[1:, top:, left:], np.array(expected)[1:, top:, left:])
    np.testing.assert_array_equal(put_back(geometry, planes, top, left), file)


@given(st.permutations(range(4)), st.integers(0, 5), st.integers(0, 7))
def test_a_mosaic_is_split_and_joined(positions, top, left):
    mosaic = np.arange(10 * 14).reshape(1, 10, 14)
    geometry = Geometry(tuple(positions), "rggb")
    planes = Planes(mosaic, geometry)
    assert planes[:, :1, :1].ravel().tolist() == [(0, 1, 14, 15)[at] for at in positions]
    np.testing.assert_array_equal(put_back(geometry, planes, top, left), mosaic)


def test_the_margins_hold_every_sample_that_wrapped():
    assert Geometry((0, 1, 2), band_offsets=((3, 0), (-2, 1), (7, -4))).margins == (2, 4, 7, 1)
    assert Geometry((0,)).margins == (0, 0, 0, 0)
