import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cloudsieve_golden.coding.parameters import MAX_BANDS, MAX_PARTS, Coding
from cloudsieve_golden.formats import nodata, records
from cloudsieve_golden.formats.records import Kind, Place

payloads = st.lists(st.binary(max_size=40), min_size=1, max_size=6)


def test_the_bytes_of_a_record():
    framed = records.frame(
        Kind.PACKET, Place(resolution=2, strip=1, row=3, band=1).address, b"\x80"
    )
    assert framed[:-4].hex(" ") == "c5 1e 05 0d 10 20 01 00 80"


@given(payloads, st.data())
def test_a_flipped_byte_loses_only_its_own_record(bodies, data):
    framed = [records.frame(Kind.MASK, at, body + records.SYNC) for at, body in enumerate(bodies)]
    hit = data.draw(st.integers(0, len(framed) - 1))
    damaged = bytearray(framed[hit])
    damaged[data.draw(st.integers(0, len(damaged) - 1))] ^= data.draw(st.integers(1, 255))
    found = records.scan(b"".join([*framed[:hit], damaged, *framed[hit + 1 :]]))
    assert [record.address for record in found] == [at for at in range(len(framed)) if at != hit]


@given(st.integers(0, MAX_PARTS - 1), st.integers(0, MAX_BANDS - 1))
def test_a_record_keeps_its_part_and_its_band(part, band):
    place = Place(resolution=4, strip=255, row=511, band=band)
    [found] = records.scan(records.frame(Kind.PACKET, place.address, b"ab", part))
    assert (found.kind, Place.at(found.address), found.part) == (Kind.PACKET, place, part)


def test_no_damage_to_one_byte_of_a_crc_gives_another_parts_stamp():
    stamps = np.array([records.stamp(part) for part in range(MAX_PARTS)])
    damage = np.outer(np.arange(1, 256), 1 << np.arange(0, 32, 8)).ravel()
    assert not np.isin(stamps[:, None] ^ damage, stamps).any()


@given(
    st.tuples(st.integers(1, 4), st.integers(1, nodata.ROWS), st.integers(1, 256)),
    st.floats(0, 1),
    st.integers(0, 2**32),
)
def test_no_data_samples_come_back_exactly(shape, share, seed):
    missing = np.random.default_rng(seed).random(shape) < share
    assert (nodata.unpack(nodata.pack(missing), *shape) == missing).all()


def test_bands_that_lack_the_same_pixels_cost_no_more_than_one(rng):
    missing = rng.random((1, 32, 256)) < 0.1
    assert nodata.pack(missing.repeat(4, axis=0)) == nodata.pack(missing)


def test_a_no_data_entry_outside_its_strip_is_refused():
    with pytest.raises(ValueError, match="outside"):
        nodata.unpack(nodata.pack(np.ones((1, 2, 64), bool)), 1, 2, 32)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"width": 16385}, "width is 16385"),
        ({"bands": 17}, "bands is 17"),
        ({"max_error": (256,)}, "bound is 256"),
        ({"depth": 17}, "depth is 17"),
        ({"levels": 1}, "levels is 1"),
        ({"colour_transform": True}, "three bands"),
        ({"fill": 256}, "no-data value is 256"),
    ],
)
def test_a_bad_coding_names_the_value(change, message):
    with pytest.raises(ValueError, match=message):
        Coding(**{"width": 4, "height": 4, "bands": 1, "depth": 8} | change)


def test_a_sample_beyond_the_depth_is_refused():
    with pytest.raises(ValueError, match="10-bit sample is 1024"):
        Coding(1, 1, 1, 10).read(np.full((1, 1, 1), 1024), slice(0, 1))
