"""The exported overlay, Vivado script and service file, as far as no board is needed."""

import re
import subprocess

import pytest

import cloudsieve
from cloudsieve.errors import BadInput
from cloudsieve.flight.mission_blob import memory_needs
from cloudsieve.fpga import designs
from cloudsieve.mission import CAMERAS, Camera, Mission, RegionEntry
from tests.firmware.test_ports import needs

# The nodes of the kernel's zynq-7000.dtsi that the overlay names.
ZYNQ = """/dts-v1/;
/ {
    fpga_full: fpga-region {};
    amba: axi {
        #address-cells = <1>;
        #size-cells = <1>;
        intc: interrupt-controller { interrupt-controller; #interrupt-cells = <3>; };
        clkc: clkc { #clock-cells = <1>; };
    };
};"""
LITE = "awaddr awvalid awready wdata wstrb wvalid wready bresp bvalid bready"
LITE += " araddr arvalid arready rdata rresp rvalid rready"
BUSES = {"s_axil": LITE, "m_axi": f"{LITE} awlen awsize awburst wlast arlen arsize arburst rlast"}
BAYER = Mission(camera=Camera(**CAMERAS["bayer"]))


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    cloudsieve.export_firmware(folder := tmp_path_factory.mktemp("export"), mission=BAYER)
    return folder


def text_of(export, name):
    return (export / "zynq" / name).read_text()


@needs("dtc")
def test_the_overlay_applies_and_has_room_for_the_cameras_frame(export, tmp_path):
    def run(*command):
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)

    (tmp_path / "zynq.dts").write_text(ZYNQ)
    run("dtc", "-@", "-o", "zynq.dtb", "zynq.dts")
    assert not run("dtc", "-@", "-o", "ours.dtbo", export / "zynq" / "cloudsieve.dts").stderr
    run("fdtoverlay", "-i", "zynq.dtb", "-o", "both.dtb", "ours.dtbo")
    nodes = "/cloudsieve-frames", "/cloudsieve-shared"
    sizes = [int(run("fdtget", "both.dtb", node, "size").stdout) for node in nodes]
    assert sizes == list(memory_needs((export / "mission.blob").read_bytes()))
    assert sizes[0] > 2592 * 1944 * 10 // 8
    window = run("fdtget", "-tx", "both.dtb", "/axi/cloudsieve@43c00000", "reg").stdout.split()
    assert "-offset 0x{} -range 0x{} ".format(*window) in text_of(export, "build.tcl")
    hertz = run("fdtget", "both.dtb", "/axi/cloudsieve@43c00000", "assigned-clock-rates").stdout
    assert f"FREQMHZ {int(hertz) // 10**6}\n" in text_of(export, "build.tcl")


def test_the_script_connects_every_port_of_the_payload(export):
    script, verilog = text_of(export, "build.tcl"), designs.payload_verilog()
    listed = re.search(rf"module {designs.PAYLOAD_MODULE}\(([^)]*)\)", verilog)[1]
    ports = set(re.findall(r"\w+", listed))
    connections = "".join(re.findall(r"(?m)^connect_bd.*\n(?: .*\n)*", script))
    connected = set(re.findall(r"payload/(\w+)", connections))
    plain = {port for port in ports if not port.startswith(tuple(BUSES))}
    assert connected == plain - {"busy"} | set(BUSES) >= set(re.findall(r"payload/(\w+)", script))
    assert {f"{bus}_{name}" for bus, names in BUSES.items() for name in names.split()} <= ports
    assert f"-reference {designs.PAYLOAD_MODULE} " in script
    assert re.findall(r"\$rtl/(\w+)\.v", script) == [designs.CORE_MODULE, designs.PAYLOAD_MODULE]


def test_the_service_uses_only_options_that_the_program_has(export):
    usage = (export / "ports" / "linux" / "main.c").read_text()
    service = text_of(export, "cloudsieve-payload.service")
    assert {f'"  {option} ' in usage for option in re.findall(r"--\w+", service)} == {True}
    bitstream = re.search(r"--bitstream (\S+)", service)[1]
    assert f'"{bitstream}"' in text_of(export, "cloudsieve.dts")


def test_an_export_says_what_its_blob_lacks(tmp_path, caplog):
    written = cloudsieve.export_firmware(tmp_path / "none")
    assert "mission.blob" not in [path.name for path in written] and "[camera]" in caplog.text
    mapped = BAYER.model_copy(update={"regions": (RegionEntry(bounds=(1, 2, 3, 4)),)})
    cloudsieve.export_firmware(tmp_path / "mapped", mission=mapped)
    assert "leaves out the [[regions]]" in caplog.text and "needs scale" in caplog.text
    with pytest.raises(BadInput, match="outside the camera's frame"):
        cloudsieve.export_firmware(tmp_path / "none", mission=BAYER.with_regions("0,1944,9,9"))
