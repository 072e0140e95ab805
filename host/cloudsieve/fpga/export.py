"""The payload and its core as files for another FPGA project."""

from importlib import metadata
from pathlib import Path

from cloudsieve.errors import BadInput
from cloudsieve.files import check_outputs, marked, writing
from cloudsieve.fpga import designs
from cloudsieve.fpga.designs import CORE_MODULE, PAYLOAD_MODULE
from cloudsieve.fpga.own_verilog import build_of
from cloudsieve.mission import Mission
from cloudsieve_golden import payload
from cloudsieve_golden.coding.lifting import Wavelet
from cloudsieve_golden.interfaces import registers
from cloudsieve_golden.interfaces.registers import Register
from cloudsieve_hdl.build import Build

_GENERATED = marked(b"cloudsieve", b"Generated; do not edit.")
_FILES = {
    f"{CORE_MODULE}.v": _GENERATED,
    "cloudsieve_registers.h": _GENERATED,
    "README.md": marked(start=b"# The cloudsieve core\n"),
    **dict.fromkeys((f"{PAYLOAD_MODULE}.v", f"{PAYLOAD_MODULE}.h"), _GENERATED),
    **dict.fromkeys(("cloudsieve.sdc", "cloudsieve.lpf", "cloudsieve.core"), _GENERATED),
}

_PREAMBLE = """\
// {title}. Generated; do not edit.
// Top module: {module}. Verilog-2005. See README.md for the ports and the registers.
// Generated logic leans on Verilog's own rules for operand widths, and gives each case
// statement's outputs their defaults before it.
/* verilator lint_off WIDTHEXPAND */
/* verilator lint_off WIDTHTRUNC */
/* verilator lint_off CASEINCOMPLETE */
"""
_CLOCK_NOTE = """\
# The cloudsieve payload's one clock, for building it alone. Generated; do not edit.
# It has no multicycle or false paths. Within your design, constrain the clock that drives `clk`.
"""
_FUSESOC = """\
CAPI=2:
# Generated; do not edit.
name: ::cloudsieve:{version}
description: {description}

filesets:
  rtl:
    files: [{core}.v, {payload}.v]
    file_type: verilogSource-2005
  clock:
    files:
      - "tool_vivado ? (cloudsieve.sdc)": {{file_type: xdc}}
      - "tool_quartus ? (cloudsieve.sdc)": {{file_type: SDC}}
      - "tool_trellis ? (cloudsieve.lpf)": {{file_type: LPF}}
      - "tool_diamond ? (cloudsieve.lpf)": {{file_type: LPF}}

targets:
  default:
    filesets: [rtl, "is_toplevel ? (clock)"]
    toplevel: {payload}
  lint:
    filesets: [rtl]
    toplevel: {payload}
    flow: lint
    flow_options: {{tool: verilator}}
"""


def register_table(entries: dict[str, Register] = registers.REGISTERS) -> str:
    rows = ["| Word | Register | Meaning |", "|---|---|---|"]
    for name, entry in entries.items():
        words = f"{entry.address}" + f"-{entry.address + entry.words - 1}" * (entry.words > 1)
        bits = f"[{entry.bits - 1}:0]" * (entry.bits > 1)
        access = "" if entry.writable else "Read-only. "
        rows.append(f"| {words} | `{name}{bits}` | {access}{entry.meaning} |")
    return "\n".join(rows) + "\n"


def export_rtl(
    out: Path,
    wavelet: Wavelet | None = None,
    *,
    mission: Mission | None = None,
    lanes: int | None = None,
    depth: int | None = None,
    force: bool = False,
) -> list[Path]:
    """Write the Verilog, its C headers, a page on its ports, a clock constraint and a core file.

    The wavelet, lanes and depth that are left out are the mission's.
    """
    flown = build_of(mission or Mission())
    wavelet, lanes, depth = wavelet or flown.wavelet, lanes or flown.lanes, depth or flown.depth
    try:
        build = Build(wavelet, lanes, depth)
    except ValueError as error:
        raise BadInput(str(error)) from None
    check_outputs(out, _FILES, force=force)
    built = f"the {wavelet} wavelet and {lanes} lane{'s' * (lanes > 1)} of {depth} bits"
    core_ports, payload_ports = (
        Path(__file__).with_name(name).read_text() for name in ("ports.md", "payload_ports.md")
    )
    period = 1000 / designs.TARGET_MHZ
    contents = {
        f"{CORE_MODULE}.v": _PREAMBLE.format(
            title=f"The cloudsieve core, built for {built}", module=CORE_MODULE
        )
        + designs.core_verilog(build),
        "cloudsieve_registers.h": registers.c_header(),
        "README.md": f"{core_ports}\n## The core's registers\n\n{register_table()}\n"
        f"{payload_ports}\n## The payload's registers\n\n{register_table(payload.REGISTERS)}",
        f"{PAYLOAD_MODULE}.v": _PREAMBLE.format(
            title=f"The cloudsieve payload, around {CORE_MODULE}.v", module=PAYLOAD_MODULE
        )
        + designs.payload_verilog(),
        f"{PAYLOAD_MODULE}.h": payload.c_header(),
        "cloudsieve.sdc": _CLOCK_NOTE + f"create_clock -period {period:.3f} [get_ports clk]\n",
        "cloudsieve.lpf": f'{_CLOCK_NOTE}FREQUENCY PORT "clk" {designs.TARGET_MHZ} MHz;\n',
        "cloudsieve.core": _FUSESOC.format(
            version=metadata.version("cloudsieve"),
            description=f"Cloud screening and HTJ2K coding, with {built}",
            core=CORE_MODULE,
            payload=PAYLOAD_MODULE,
        ),
    }
    with writing(out, _FILES, force=force) as drafts:
        for name, text in contents.items():
            (drafts / name).write_text(text)
    return [out / name for name in contents]
