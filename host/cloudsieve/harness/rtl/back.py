"""Benches from the block buffer to the records."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cloudsieve.harness.rtl.catalogue import BUILD
from cloudsieve.harness.rtl.rig import Rig, bench, packed, raster
from cloudsieve_golden import codestream, encoder, ht, records, wavelet
from cloudsieve_golden.coding import MAX_PARTS, Coding
from cloudsieve_golden.records import Kind, Place
from cloudsieve_hdl import layouts
from cloudsieve_hdl.nodata import ANNOUNCEMENT

Block = NDArray[Any]
COEFFICIENTS, COLUMNS = layouts.coefficients(BUILD), layouts.columns(BUILD)


def _columns(blocks: Block) -> Iterator[tuple[list[Any], dict[str, bool]]]:
    """Each column of a (lanes, rows, columns) stack of blocks, in the coder's order."""
    whole = np.pad(blocks, ((0, 0), (0, blocks.shape[1] % 2), (0, blocks.shape[2] % 2)))
    _, height, width = whole.shape
    for y, x in np.ndindex(height // 2, width):
        lanes = [
            [{"magnitude": abs(value), "negative": value < 0} for value in pair]
            for pair in whole[:, 2 * y : 2 * y + 2, x].tolist()
        ]
        yield lanes, {"last_x": x == width - 1, "last": (2 * y + 2, x + 1) == (height, width)}


def _precinct(coding: Coding, place: Place, orientations: list[int]) -> int:
    fields = {
        "level": coding.level_of(place.resolution),
        "blocks": sum(1 << o for o in orientations),
    }
    return packed(layouts.PRECINCT, {"place": place._asdict(), **fields})


def _byte_pairs(segment: bytes) -> list[int]:
    pairs = [segment[at : at + 2] for at in range(0, len(segment), 2)]
    beats = [{"data": int.from_bytes(pair, "little"), "count": len(pair)} for pair in pairs]
    return [packed(layouts.BYTE_PAIR, beat) for beat in [*beats, {"last": 1}]]


def _messages(layout: Any, beats: list[int]) -> list[bytes]:
    """The bytes up to each `last` beat."""
    found = [b""]
    for beat in map(layout.from_bits, beats):
        found[-1] += beat.data.to_bytes(beat.count, "little")
        found += [b""] * beat.last
    assert found.pop() == b"", "bytes follow the last beat"
    return found


@bench
async def blocks(rig: Rig) -> None:
    for levels, widest, tallest in ((2, 24, 150), (3, 256, 12), (4, 40, 40)):
        coding, pixels = rig.scene(widest, tallest, levels=levels, cloud_floor=levels - 1)
        await rig.start(coding)
        pyramid = wavelet.forward(pixels, "53", levels)
        cloudy = rig.rng.random(pixels.shape[1:]) < 0.5
        inputs = {
            f"levels__{n}": raster(COEFFICIENTS, level, cloudy=cloudy[:: 1 << n, :: 1 << n])
            for n, level in enumerate(pyramid)
        }
        found = await rig.exchange(inputs, ["precincts", "o"])
        encoder.apply_cloud_floor(coding, pyramid, cloudy)

        # The sign of a coefficient that quantises to zero means nothing.
        def cleaned(beat: Any) -> list[int]:
            samples = [sample for lane in beat.lanes for sample in lane]
            return [beat.last_x, beat.last, *(s.magnitude * (1 - 2 * s.negative) for s in samples)]

        expected = {}
        for place in codestream.places(coding, 0):
            if place.band == 0:
                bands = [
                    encoder.blocks_at(coding, pyramid, place._replace(band=n)) for n in range(4)
                ]
                columns = []
                for orientation in bands[0]:
                    own = [band[orientation] for band in bands]
                    stack = np.stack([np.sign(b) * (np.abs(b) >> dropped) for b, dropped in own])
                    columns += [{"lanes": lanes, **ends} for lanes, ends in _columns(stack)]
                key = _precinct(coding, place, list(bands[0]))
                expected[key] = [packed(COLUMNS, column) for column in columns]
        assert sorted(found["precincts"]) == sorted(expected)
        in_order = [beat for precinct in found["precincts"] for beat in expected[precinct]]
        got, wanted = (map(COLUMNS.from_bits, beats) for beats in (found["o"], in_order))
        assert list(map(cleaned, got)) == list(map(cleaned, wanted))


@bench
async def coder(rig: Rig) -> None:
    largest = (1 << BUILD.word_bits - 1) - 1
    sizes = [(16, 128), (32, 32), *rig.rng.integers(1, 13, (24, 2)).tolist()]
    cases = [np.zeros((4, 4), int), np.full((6, 40), -largest), np.full((4, 30), -256)]
    for size in sizes:
        spread = np.round(2 ** rig.rng.uniform(0, rig.rng.uniform(1, 19), size)).astype(int)
        present = rig.rng.random(size) < rig.rng.choice([0.01, 0.2, 1])
        cases.append(spread.clip(0, largest) * rig.rng.choice([-1, 1], size) * present)
    await rig.start()
    columns = [
        packed(layouts.column(BUILD), {"samples": lanes[0], **ends})
        for block in cases
        for lanes, ends in _columns(block[None])
    ]
    found = await rig.exchange({"i": columns}, ["o"])
    assert _messages(layouts.BYTE_PAIR, found["o"]) == [ht.encode_block(block) for block in cases]


@bench
async def writer(rig: Rig) -> None:
    for group in (0, 1, 3):
        coding, pixels = rig.scene(part=int(rig.rng.integers(MAX_PARTS)))
        await rig.start(coding, group=group)
        pyramid = wavelet.forward(encoder.to_components(coding, pixels), "53", coding.levels)
        inputs: dict[str, list[int]] = {f"segments__{band}": [] for band in range(4)}
        inputs["precincts"] = []
        for place in codestream.places(coding, 0):
            own = encoder.blocks_at(coding, pyramid, place)
            inputs["precincts"] += [_precinct(coding, place, list(own))] * (place.band == 0)
            for block in own.values():
                inputs[f"segments__{place.band}"] += _byte_pairs(ht.encode_block(*block))
        entries = rig.rng.bytes(8 * int(rig.rng.integers(4)))
        inputs["no_data_entries"] = np.frombuffer(entries, "<u8").tolist()
        inputs["no_data_records"] = [packed(ANNOUNCEMENT, {"length": len(entries)})]

        beats = (await rig.exchange(inputs, ["o"]))["o"]
        found = sorted(
            _messages(layouts.RECORD_BEAT, beats), key=lambda r: records.file_order(r)[0]
        )
        packets = records.scan(b"".join(encoder.packet_records(coding, pyramid, 0)))
        expected = [(Kind.NO_DATA, 0, entries), *(packet[:3] for packet in packets)]
        assert found == [
            records.frame(kind, group << records.ADDRESS_BITS | address, payload, coding.part)
            for kind, address, payload in expected
        ]
