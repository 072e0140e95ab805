"""Each timed command beside the Python call that it makes, and the process that times one.

Paths are those of `write_inputs`, and every output goes under ``out``.
"""

# ruff: noqa: E501  (a table, one task to a line)

import atexit
import re
import shutil
import sys
import time
from collections.abc import Callable
from contextlib import chdir
from importlib.metadata import entry_points
from pathlib import Path
from typing import NamedTuple

import cloudsieve as cs

OUT = "out"
_STEPS = 20
_ONCE = ("small",)  # For a command that reads no input.


class Task(NamedTuple):
    """``needs`` is a module from an extra."""

    command: str
    call: Callable[[], object] | None
    sizes: tuple[str, ...] = ("small", "usual", "large")
    needs: str = "cloudsieve"


TASKS = {
    "run, golden": Task("run scene.tif --out out --engine golden", lambda: cs.run("scene.tif", OUT, engine="golden")),
    "run, hardware": Task("run scene.tif --out out", lambda: cs.run("scene.tif", OUT)),
    "run, flight": Task("run scene.tif --out out --engine flight", lambda: cs.run("scene.tif", OUT, engine="flight"), sizes=("small", "usual")),
    "decode to .tif": Task("decode scene.rhb --out out/a.tif", lambda: cs.decode("scene.rhb", "out/a.tif")),
    "decode to .j2c": Task("decode scene.rhb --out out/a.j2c", lambda: cs.decode("scene.rhb", "out/a.j2c")),
    "info": Task("info scene.rhb", lambda: cs.info("scene.rhb")),
    "downlink": Task("downlink scene.rhb --out out/a.bin", lambda: cs.downlink(["scene.rhb"], "out/a.bin")),
    "receive": Task("receive pass.bin --out out", lambda: cs.receive(["pass.bin"], OUT)),
    "request": Task("request scene.rhb --out out/a.bin", lambda: cs.request("scene.rhb", "out/a.bin")),
    "publish": Task("publish scene.rhb --out out", lambda: cs.publish("scene.rhb", OUT)),
    "command set": Task("command set --water-weight 1 --out out/a.bin", lambda: cs.Commander().set("out/a.bin", water_weight=1), sizes=_ONCE),
    "command discard": Task("command discard scene.rhb --out out/a.bin", lambda: cs.Commander().discard("scene.rhb", "out/a.bin")),
    "command upload": Task("command upload net.onnx --out out/a.bin", lambda: cs.Commander().upload("net.onnx", "out/a.bin"), sizes=_ONCE),
    "command adopt": Task("command adopt net.onnx --out out/a.bin", lambda: cs.Commander().adopt("net.onnx", "out/a.bin"), sizes=_ONCE),
    "command revert": Task("command revert --out out/a.bin", lambda: cs.Commander().revert("out/a.bin"), sizes=_ONCE),
    "batch": Task("batch frames --out out --workers 1", lambda: cs.batch("frames", OUT, workers=1)),
    "plan": Task("plan screened --out out", lambda: cs.plan("screened", OUT)),
    "plan, hardware": Task("plan screened --out out --engine hardware --loss 0.1", lambda: cs.plan("screened", OUT, engine="hardware", mission=cs.Mission().override(loss=0.1))),
    "eval": Task("eval frames --split all", lambda: cs.evaluate("frames", split="all")),
    "train": Task(f"train frames --out out/a.onnx --steps {_STEPS}", lambda: cs.train("frames", "out/a.onnx", cs.Recipe(steps=_STEPS)), needs="torch"),
    "model compile": Task("model compile net.onnx frames --out out", lambda: cs.compile_model(Path("net.onnx"), [Path("frames")], Path(OUT))),
    "anomaly eval": Task("anomaly eval frames --split all", lambda: cs.evaluate_detector("frames", split="all")),
    "anomaly train": Task(f"anomaly train frames --out out/a.onnx --steps {_STEPS}", lambda: cs.train_detector("frames", "out/a.onnx", steps=_STEPS), needs="torch"),
    "autoencoder encode": Task("autoencoder encode scene.tif --model cae.onnx --out out/a.cae", lambda: cs.autoencode("scene.tif", "out/a.cae", model="cae.onnx"), needs="pytorch_msssim"),
    "autoencoder decode": Task("autoencoder decode scene.cae --model cae.onnx --out out/a.tif", lambda: cs.autodecode("scene.cae", "out/a.tif", model="cae.onnx"), needs="pytorch_msssim"),
    "vectors": Task("vectors --scene scene.tif --out out", lambda: cs.write_vectors(Path(OUT), scene=Path("scene.tif")), sizes=("small", "usual")),
    "export firmware": Task("export firmware --scene scene.tif --out out", lambda: cs.export_firmware(OUT, scene="scene.tif")),
    "export rtl": Task("export rtl --out out", lambda: cs.export_rtl(Path(OUT)), sizes=_ONCE),
    "demo": Task("demo --out out --engine golden", lambda: cs.demo(OUT, engine="golden"), sizes=_ONCE),
    "check": Task("check --out out", lambda: cs.check(OUT), sizes=_ONCE, needs="pytest"),
    "init": Task("init out/mission.toml", lambda: cs.write_mission_template("out/mission.toml"), sizes=_ONCE),
    "calibrate": Task("calibrate scene.tif --out out/a.csv", lambda: cs.calibrate("out/a.csv", scenes=["scene.tif"])),
    "doctor": Task("doctor", lambda: cs.doctor(), sizes=_ONCE),
    "--help": Task("--help", None, sizes=_ONCE),
}  # fmt: skip


def _report_peak() -> None:
    # getrusage would give the peak of the process that started this one, if that were higher.
    (kib,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    print(f"\n{kib}")


def _time_call(call: Callable[[], object], warm_up: str) -> None:
    """A first call on other inputs pays for the imports."""
    with chdir(warm_up):
        call()
        shutil.rmtree(OUT, ignore_errors=True)
    started = time.perf_counter()
    call()
    print(f"\n{time.perf_counter() - started}")


if __name__ == "__main__":
    task, warm_up = TASKS[sys.argv[1]], sys.argv[2:]
    if warm_up and task.call:
        _time_call(task.call, *warm_up)
    else:
        atexit.register(_report_peak)
        sys.argv = ["cloudsieve", *task.command.split()]
        (script,) = entry_points(group="console_scripts", name="cloudsieve")
        script.load()()
