"""Benches from the block buffer to the records."""

import numpy as np

from cloudsieve.harness.rtl import traffic
from cloudsieve.harness.rtl.beats import Beats, Fields, Messages
from cloudsieve.harness.rtl.catalogue import BUILD
from cloudsieve.harness.rtl.rig import Outputs, Rig, bench
from cloudsieve_golden.coding import encoder, ht, wavelet
from cloudsieve_golden.coding.parameters import LANES, MAX_PARTS
from cloudsieve_golden.formats import records
from cloudsieve_golden.formats.records import Kind


@bench
async def blocks(rig: Rig) -> None:
    for levels, widest, tallest in ((2, 24, 150), (3, 256, 12), (4, 40, 40)):
        await _buffer_a_strip(rig, levels, widest, tallest)


async def _buffer_a_strip(rig: Rig, levels: int, widest: int, tallest: int) -> None:
    coding, pixels = rig.scene(widest, tallest, levels=levels, cloud_floor=levels - 1)
    await rig.start(coding)
    pyramid = wavelet.forward(pixels, "53", levels)
    cloudy = rig.rng.random(pixels.shape[1:]) < 0.5
    inputs = {
        f"levels__{n}": traffic.level(n + 1, level.copy(), cloudy)
        for n, level in enumerate(pyramid)
    }
    encoder.apply_cloud_floor(coding, pyramid, cloudy)
    precincts = traffic.precincts_of(coding, pyramid)

    def expected(came: dict[str, Fields]) -> Outputs:
        return {
            "precincts": traffic.announcements(coding, precincts),
            "o": traffic.columns(traffic.announced_blocks(precincts, came["precincts"])),
        }

    await rig.exchange(inputs, expected)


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
    segments = [
        (f"block {n}, of {len(block)} rows and {block.shape[1]} columns", ht.encode_block(block))
        for n, block in enumerate(cases)
    ]
    columns = traffic.columns([traffic.Block(block[None]) for block in cases], lane=0)
    await rig.exchange({"i": columns}, {"o": Messages(segments)})


@bench
async def writer(rig: Rig) -> None:
    for group in (0, 1, 3):
        coding, pixels = rig.scene(part=int(rig.rng.integers(MAX_PARTS)))
        await rig.start(coding, group=group)
        pyramid = wavelet.forward(encoder.to_components(coding, pixels), "53", coding.levels)
        precincts = traffic.precincts_of(coding, pyramid)
        coded = [block for each in precincts.values() for block in each]
        entries = rig.rng.bytes(8 * int(rig.rng.integers(4)))
        inputs: dict[str, Beats | Messages] = {
            **{f"segments__{lane}": traffic.segments(coded, lane) for lane in range(LANES)},
            "precincts": Beats.joined(
                [traffic.announcement(coding, *each) for each in precincts.items()]
            ),
            "no_data_entries": Beats.of({"value": np.frombuffer(entries, "<u8")}),
            "no_data_records": Beats.of({"length": [len(entries)]}),
        }
        packets = records.scan(b"".join(encoder.packet_records(coding, pyramid, 0)))
        framed = [
            records.frame(kind, group << records.ADDRESS_BITS | address, payload, coding.part)
            for kind, address, payload in [(Kind.NO_DATA, 0, entries), *(p[:3] for p in packets)]
        ]
        await rig.exchange(inputs, {"o": traffic.queued_records(coding, framed)})
