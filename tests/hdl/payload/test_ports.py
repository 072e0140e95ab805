from pathlib import Path

import pytest

from cloudsieve.errors import BadInput, Mismatch
from cloudsieve.fpga.export import export_rtl
from cloudsieve.fpga.own_verilog import module_of, ports_of
from cloudsieve.harness.rtl.runner import run_bench
from cloudsieve_hdl.build import Build


@pytest.mark.campaign
def test_the_axi_ports_under_stalls_and_error_replies():
    assert run_bench("payload") == 7
    assert run_bench("payload", tests=Path(__file__).with_name("packings_bench.py")) == 2


def test_a_top_level_with_no_core_to_stand_in_for_is_refused(tmp_path):
    (tmp_path / "top.v").write_text(module_of("top", ports_of("payload", Build())))
    with pytest.raises(BadInput, match="must instantiate cloudsieve_core"):
        run_bench("payload", verilog=[tmp_path / "top.v"], top="top")


@pytest.mark.campaign
def test_a_users_top_level_that_ignores_wready_fails_with_a_waveform(tmp_path):
    files = [path for path in export_rtl(tmp_path) if path.suffix == ".v"]
    ports = ports_of("payload", Build())
    pins = ", ".join(f".{port}({1 if port == 'm_axi_wready' else port})" for port in ports)
    (tmp_path / "top.v").write_text(module_of("top", ports, f"cloudsieve_payload ours({pins});"))
    with pytest.raises(Mismatch, match="m_axi_w changed while it waited"):
        run_bench("payload", verilog=[*files, tmp_path / "top.v"], top="top", out=tmp_path / "out")
    assert (tmp_path / "out" / "waveform.vcd").exists()
