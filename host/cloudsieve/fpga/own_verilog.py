# amaranth: UnusedElaboratable=no
"""A user's Verilog, as `--verilog [COMPONENT=]FILE` names it, and whether its ports are ours."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from cloudsieve.errors import BadInput, ToolError
from cloudsieve.files import cached
from cloudsieve.fpga.verilator import find_verilator
from cloudsieve.mission import Mission
from cloudsieve_golden.stages import STAGES
from cloudsieve_hdl.build import Build, Own

COMPONENTS, TOP_LEVELS = tuple(stage.name for stage in STAGES), ("core", "payload")
VerilogOptions = Iterable[str | Path] | str | Path
Ports = dict[str, tuple[str, int]]  # The direction and the bits of each.
_MODULE = re.compile(r"\bmodule\s+(?:automatic\s+)?(\\\S+|\w+)")
_PORT = re.compile(r"VL_(IN|OUT|INOUT)(?:\d*|W)\(&(\w+),(-?\d+),(-?\d+)")


def build_of(mission: Mission, verilog: VerilogOptions = ()) -> Build:
    """The core that a mission flies, with any Verilog of the user's in place of ours."""
    sizes = mission.payload.lanes, mission.payload.depth
    return Build(mission.coding.wavelet, *sizes, read_own(verilog))


def read_own(options: VerilogOptions) -> tuple[Own, ...]:
    """The files of one component are read together, and so are those that name none."""
    files: dict[str, list[Path]] = defaultdict(list)
    for option in map(str, [options] if isinstance(options, str | Path) else options):
        name, _, file = option.partition("=")
        if not file or Path(option).is_file():
            name, file = "", option
        if name not in ("", *COMPONENTS, *TOP_LEVELS):
            known = ", ".join(COMPONENTS + TOP_LEVELS)
            raise BadInput(f"--verilog {option}: {name} is no component; choose from {known}")
        files[name].append(Path(file).expanduser().absolute())
    found = {}
    for named, paths in files.items():
        text, typed = _with_memory_files(preprocessed(paths), paths), f"{named}=" * bool(named)
        for name in [named] if named else _offered(text):
            if name in found:
                raise BadInput(f"--verilog gives the {name} twice")
            source = _with_top_named(text, f"cloudsieve_{name}", paths[0])
            found[name] = Own(name, source, tuple(f"{typed}{path}" for path in paths))
    _refuse_namesakes(own.verilog for own in found.values())
    inner = [name for name in found if name != "payload"]
    if "core" in found and inner != ["core"]:
        raise BadInput("--verilog replaces the whole core, so it cannot replace a component too")
    if inner and "payload" in found and "cloudsieve_core" not in found["payload"].verilog:
        raise BadInput(f"your payload has no cloudsieve_core, so your {inner[0]} would not run")
    return tuple(found[name] for name in sorted(found))


def _refuse_namesakes(texts: Iterable[str]) -> None:
    """Verilator would use the first of two modules with one name for both."""
    bodies: dict[str, list[str]] = {}
    for text in texts:
        for module in re.sub(r"`line .*", "", text).split("endmodule"):
            if found := _MODULE.search(module):
                words = module[found.end() :].split()
                if bodies.setdefault(found[1], words) != words:
                    raise BadInput(f"your Verilog has two different modules called {found[1]}")


def preprocessed(files: Sequence[Path]) -> str:
    """The files with their includes in place, so that an edit to either is built anew."""
    for path in files:
        if not path.is_file():
            raise BadInput(f"there is no file {path}")
    includes = [f"-I{path.parent}" for path in files]
    return _verilate(["-E", "--relative-includes", *files, *includes], Path.cwd())


def _verilate(arguments: Sequence[str | Path], folder: Path) -> str:
    verilator = find_verilator()
    try:
        return verilator.run([*arguments, "-Wno-fatal", "-Wno-lint", "--no-timing"], folder)
    except ToolError as error:
        raise BadInput(f"the design did not build. {error}") from None


def _with_memory_files(text: str, files: Sequence[Path]) -> str:
    """The simulator runs in our process, and only warns of a file that it cannot find."""
    folders = dict.fromkeys([*(path.parent for path in files), Path.cwd()])

    def absolute(literal: re.Match[str]) -> str:
        if path := next((f / literal[2] for f in folders if (f / literal[2]).is_file()), None):
            return f'{literal[1] or ""}"{path}"'
        if literal[1]:
            places = " or ".join(map(str, folders))
            raise BadInput(f"the design's $readmem cannot find {literal[2]} from {places}")
        return literal[0]

    literal = r'(\$readmem[hb]\s*\(\s*)?"([^"\n]{1,200})"'
    return re.sub(literal, absolute, text) if "$readmem" in text else text


def _offered(text: str) -> list[str]:
    """What a text replaces, by its modules' names, or else by its ports."""
    modules = _MODULE.findall(text)
    for names in (TOP_LEVELS, COMPONENTS):
        if found := [name for name in names if f"cloudsieve_{name}" in modules]:
            return found
    return ["payload" if "s_axil_" in text else "core"]


def _with_top_named(text: str, name: str, file: Path) -> str:
    if name in (modules := _MODULE.findall(text)):
        return text
    uses = Counter(re.findall(r"\\\S+|\w+", re.sub(r"endmodule\s*:\s*\w+|`line .*", "", text)))
    tops = [module for module in modules if uses[module] == 1]
    if len(tops) != 1:
        held = f"the top modules {', '.join(tops)}" if tops else "no top module"
        raise BadInput(f"{file} has {held}; call yours {name}")
    return re.sub(rf"((?:\bmodule|\bendmodule\s*:)\s*){re.escape(tops[0])}\b", rf"\1{name}", text)


def require_ports(own: Own, build: Build, top: str = "") -> None:
    """Verilator would pad or cut a port of another width, and leave a spare input at 0."""
    ours, module = ports_of(own.name, build), top or f"cloudsieve_{own.name}"
    text = own.verilog
    if own.name == "payload" and "cloudsieve_core" not in _MODULE.findall(text):
        text += module_of("cloudsieve_core", ports_of("core", build))
    theirs = _ports_in(text, module)
    faults = [
        f"`{port}` should be an {way} of {bits} bit{'s' * (bits > 1)}, but is "
        + ("an {} of {}".format(*theirs[port]) if port in theirs else "missing")
        for port, (way, bits) in ours.items()
        if theirs.get(port) != (way, bits)
    ]
    spare = (port for port, (way, _) in theirs.items() if port not in ours and way != "output")
    faults += (f"nothing would drive `{port}`" for port in spare)
    if faults:
        more = f"; and {len(faults) - 3} more" * (len(faults) > 3)
        raise BadInput(
            f"--verilog {own.options[0]} does not fit as the {own.name}, with [payload] lanes = "
            f"{build.lanes} and depth = {build.depth}: {'; '.join(faults[:3])}{more}. "
            f"`cloudsieve export component {own.name}` writes ours, to show the ports."
        )


def ports_of(name: str, build: Build) -> Ports:
    """Those of our own component, core or payload."""
    from amaranth import Value  # It is slow to import.
    from amaranth.lib.wiring import Out

    from cloudsieve_hdl import core
    from cloudsieve_hdl.payload.top import Payload

    parts = {**core.COMPONENTS, "core": core.AxiCore, "payload": lambda _: Payload("")}
    part = parts[name](build)
    return {"clk": ("input", 1), "rst": ("input", 1)} | {
        "__".join(map(str, path)): (
            "output" if port.flow == Out else "input",
            len(Value.cast(pins)),
        )
        for path, port, pins in part.signature.flatten(part)
    }


def module_of(name: str, ports: Ports, body: str = "") -> str:
    declared = ", ".join(f"{way} [{bits - 1}:0] {port}" for port, (way, bits) in ports.items())
    return f"module {name}({declared});\n{body}\nendmodule\n"


def _ports_in(verilog: str, module: str) -> Ports:
    def make(folder: Path) -> None:
        with TemporaryDirectory() as scratch:
            Path(scratch, "design.v").write_text(verilog)
            _verilate(["--cc", "--prefix", "V", "--top", module, "design.v"], Path(scratch))
            declared = _PORT.findall(Path(scratch, "obj_dir", "V.h").read_text())
        ways = {"IN": "input", "OUT": "output", "INOUT": "inout"}
        ports = {
            port.replace("___05F", "__"): (ways[way], abs(int(high) - int(low)) + 1)
            for way, port, high, low in declared
        }
        (folder / "ports.json").write_text(json.dumps(ports))

    listed = json.loads((cached("ports", (verilog, module), make) / "ports.json").read_text())
    return {port: (way, bits) for port, (way, bits) in listed.items()}
