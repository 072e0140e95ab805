"""A mismatch says where it is, keeps its evidence, and can be replayed."""

import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from cloudsieve.arm import firmware_image, open_arm
from cloudsieve.arm.emulator.board import Board
from cloudsieve.cli import app
from cloudsieve.errors import BadInput, LinkError, Mismatch
from cloudsieve.fpga import Fpga, open_fpga
from cloudsieve.harness import evidence, locate
from cloudsieve.harness.cases import CASES
from cloudsieve.harness.flatsat import Flatsat
from cloudsieve.harness.replay import replay
from cloudsieve.harness.wire import WiredBoard
from cloudsieve.link import serve
from cloudsieve_golden.coding import encoder, wavelet
from cloudsieve_golden.coding.packets import coded_packets
from cloudsieve_golden.coding.parameters import Coding, Orientation
from cloudsieve_golden.formats import checksums, records
from cloudsieve_golden.formats.records import Kind, Place
from tests.host.harness.planting import planted_image


def coded(coding, pyramids):
    found = (coded_packets(coding, each, strip).items() for strip, each in enumerate(pyramids))
    framed = (
        records.frame(Kind.PACKET, at.address, each + bytes(2 * checksums.is_carried(coding, at)))
        for strip in found
        for at, each in strip
    )
    return sorted(framed, key=records.file_order)


@pytest.mark.parametrize("name", ["53", "haar", "sym2"])
@pytest.mark.parametrize(
    ("band", "level", "orientation", "row", "column"),
    [(2, 1, "HH", 37, 40), (0, 2, "HL", 17, 3), (1, 3, "LL", 9, 11), (1, 3, "LH", 0, 8)],
)
def test_one_wrong_coefficient_is_found(rng, name, band, level, orientation, row, column):
    coding = Coding(100, 80, 3, 12, wavelet=name, levels=3, strip_width=64)
    samples = rng.integers(-2048, 2048, (3, 80, 100))
    pyramids = [wavelet.forward(samples[..., columns], name, 3) for columns in coding.strips]
    right = coded(coding, pyramids)
    strip, within = divmod(column, 64 >> level)
    block = wavelet.subband(pyramids[strip][level - 1][band], Orientation[orientation])
    value = block[row, within]
    block[row, within] += 1
    assert locate.in_packets(coding, right, coded(coding, pyramids)).text == (
        f"band {band}, level {level}, sub-band {orientation}, first at row {row}, "
        f"column {column}: expected {value}, got {value + 1}"
    )


def test_a_packet_that_is_missing_or_does_not_decode_is_still_placed(rng):
    coding = Coding(40, 40, 1, 8, levels=2)
    right = encoder.encode(coding, rng.integers(0, 256, (1, 40, 40)), None)
    where = "band 0, level 1, sub-band HL/LH/HH, from row 16, column 0: its packet"
    assert locate.in_packets(coding, right, right[:-1]).text == f"{where} is missing"
    junk = records.frame(*records.file_order(right[-1]), b"\xff" * 3)
    assert locate.in_packets(coding, right, [*right[:-1], junk]).text.startswith("band 0, level 1")
    assert not locate.in_packets(coding, right, right[::-1]).text


@pytest.mark.parametrize(
    ("edit", "blamed"),
    [
        ("max pool", r"network: layer 14 \(max pool, max_pool\), first at channel 3, row 0"),
        # The halved layers before it are read through this very kernel.
        ("upsample", r"network: layer 8 \(upsample 2, upsample\), first at channel 0, row 0"),
        ("mask", "cloud mask: every layer is right.*first at cell row"),
    ],
)
def test_a_fault_in_the_firmware_is_traced_to_its_layer(edit, blamed):
    board = WiredBoard(planted_image(edit))
    with pytest.raises(Mismatch, match=blamed):
        Flatsat(lambda: board.arm, None).check_arm(CASES["every_layer"]("53"))


def test_a_fault_far_into_a_large_grid_keeps_its_position(rng):
    model = CASES["one_pixel"]("53").model
    planes = rng.integers(-99, 99, (5, 120, 170), np.int8)
    planes[0, 101, 141] = 127

    class ArmThatMisreads127:
        def load(self, model):
            self.network = model.network

        def probe(self, planes, widest_strip):
            return self.network.run(np.where(planes == 127, 0, planes))

    found = locate.in_network(ArmThatMisreads127(), model, planes, 512)
    assert found.text.startswith("layer 1 (logit, conv), first at channel 0, row 101, column 141:")
    assert found.expected.shape == (56, 64)


def test_the_printed_command_replays_a_boards_fault(tmp_path):
    folder = tmp_path / "it's $(here)"
    with serve(Board(planted_image("max pool")).exchange) as port:
        with open_arm(port) as arm, pytest.raises(Mismatch) as raised:
            Flatsat(lambda: arm, None, folder, {"arm": port}).check_arm(CASES["every_layer"]("53"))
        message, *_, command = str(raised.value).splitlines()
        done = CliRunner().invoke(app, shlex.split(command)[1:])
    assert done.exit_code == 1 and f"Now: {message}" in done.stdout
    assert (folder / "difference.png").read_bytes().startswith(b"\x89PNG")
    assert (folder / "arm-traffic.txt").read_text().splitlines()[1].startswith("> a5 5a 01 01")
    assert replay(folder).now is None


def test_a_link_that_fails_keeps_its_traffic(tmp_path):
    board, alive = Board(firmware_image()), [True]
    with serve(lambda data: board.exchange(data) if alive else b"") as port, open_arm(port) as arm:
        alive.clear()
        arm.link.patience = 0.1
        with pytest.raises(LinkError, match=r"(?s)Timed out.*cloudsieve replay"):
            Flatsat(lambda: arm, None, tmp_path).check_arm(CASES["one_pixel"]("53"))
    assert "> a5 5a 01 02" in (tmp_path / "arm-traffic.txt").read_text()  # the unanswered request


def fpga_fault(folder, monkeypatch, method):
    """A core that flips a bit of one pixel, in one pass."""
    case, real = CASES["checkerboard_of_extremes"]("53"), getattr(Fpga, method)
    wrong = case.pixels.copy()
    wrong[3, 33, 21] ^= 0x4000

    def faulty(own, settings, _, *rest, **named):
        return real(own, settings, wrong, *rest, **named)

    with monkeypatch.context() as patch, open_fpga() as fpga, pytest.raises(Mismatch):
        patch.setattr(Fpga, method, faulty)
        Flatsat(None, lambda: fpga, folder).check_fpga(case)
    return evidence.load(folder)[1]


def test_an_fpgas_fault_records_where_it_leaves_the_core(tmp_path, monkeypatch):
    assert fpga_fault(tmp_path, monkeypatch, "survey").cell[:2] == (0, 3)
    fault = fpga_fault(tmp_path, monkeypatch, "encode")
    assert (fault.cell, fault.packet) == (None, Place(4, 0, 1, 3))
    assert "band 3, level 1, sub-band HL, first at row 16, column 10" in fault.message
    assert replay(tmp_path, waveform=False).now is None


def test_a_packet_that_the_stock_decoder_refuses_is_named(rng):
    coding = Coding(32, 32, 1, 8, levels=2)
    right = encoder.encode(coding, rng.integers(0, 256, (1, 32, 32)), None)
    kind, address, payload, *_ = next(records.scan(right[-1]))
    wrong = records.frame(kind, address, payload[:12] + b"\xff" * (len(payload) - 12))
    assert locate.in_packets(coding, right, [*right[:-1], wrong]).text.endswith("does not decode")


def test_a_saved_case_comes_back_whole(tmp_path):
    case = CASES["signed_lossy_with_no_data"]("haar")
    case = replace(case, capture=replace(case.capture, metadata=bytes(range(256))))
    evidence.save(tmp_path, case, evidence.Fault("arm", "a fault"), None, {})
    loaded, *_ = evidence.load(tmp_path)
    assert loaded.capture == case.capture and np.array_equal(loaded.pixels, case.pixels)
    for name in ("pixels.npy", "fault.json"):
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:200])
        with pytest.raises(BadInput, match="not the whole folder"):
            replay(tmp_path)


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_stored_folder_replays(version):
    again = replay(Path(__file__).with_name(f"fault-version-{version}"))
    assert (again.then, again.now) == ("a sample", None)
