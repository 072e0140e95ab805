"""Writes vectors, and judges another implementation's dump against them."""

import hashlib
import io
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cloudsieve.errors import BadInput, Mismatch
from cloudsieve.files import replacing
from cloudsieve.harness.checks import first_difference
from cloudsieve.harness.vectors import stages
from cloudsieve.mission import Mission
from cloudsieve.models import mission_model
from cloudsieve.progress import Progress, silent
from cloudsieve.scenes import capture_of, generate_scene, read_scene
from cloudsieve_golden.coding.parameters import MAX_SIDE

VERSION = 3
MANIFEST = "manifest.json"
MAX_PIXELS = 2048 * 2048
_ROW, _CHUNK = 16, 1 << 16


def write_vectors(
    out: Path,
    *,
    scene: Path | None = None,
    seed: int = 0,
    mission: Mission | None = None,
    progress: Progress = silent,
) -> list[str]:
    """Write a folder for each case, and return their names. ``out`` must be new or empty."""
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise BadInput(f"{out} already holds something; name a new folder")
    mission = mission or Mission()
    source = read_scene(scene, mission=mission) if scene else generate_scene(96, 112, seed=seed)[0]
    capture = capture_of(source, mission)
    if source.width * source.height > MAX_PIXELS or source.height > MAX_SIDE:
        raise BadInput(f"{scene} has over {MAX_PIXELS:,} pixels or {MAX_SIDE:,} rows; crop it")
    model = mission_model(mission)
    cases = {
        "scene": stages.scene_case(
            capture, np.asarray(source.pixels[:, :, :]), model, source.column_tables
        )
    }
    if not scene:
        cases.update(stages.corner_cases(seed, capture.coding.wavelet, capture.coding.levels))

    described = {}
    progress("Writing", 0)
    with replacing(out) as draft:
        for title, case in cases.items():
            (draft / title).mkdir(parents=True)
            hashes = {}
            for name, chunks in _files_of(case):
                with (draft / title / name).open("w+b") as file:
                    file.writelines(chunks)
                    file.seek(0)
                    hashes[name] = hashlib.file_digest(file, "sha256").hexdigest()
            vectors = {
                name: {
                    "type": v.values.dtype.name,
                    "shape": v.values.shape,
                    "axes": v.axes,
                    "expected": v.expected,
                }
                for name, v in case.vectors.items()
            }
            described[title] = {"coding": asdict(case.coding), "vectors": vectors, "sha256": hashes}
            progress("Writing", len(described) / len(cases))
        manifest = {
            "version": VERSION,
            "seed": seed,
            "model": model.digest.hex(),
            "cases": described,
        }
        (draft / MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n")
        (draft / "bench.v").write_bytes(Path(__file__).with_name("bench.v").read_bytes())
    return list(cases)


def _files_of(case: stages.Case) -> Iterator[tuple[str, Iterable[bytes]]]:
    sizes = []
    for name, (values, _, _) in case.vectors.items():
        saved = io.BytesIO()
        np.save(saved, values)
        yield f"{name}.npy", [saved.getvalue()]
        yield f"{name}.hex", map(_hex_lines, _chunks(values))
        sizes.append(f"localparam {name.upper()} = {values.size};\n".encode())
    yield "vectors.h", _c_header(case)
    yield "sizes.vh", sizes


def _chunks(values: NDArray[Any]) -> list[NDArray[Any]]:
    """One or more parts of ``values``, since all of it as text would take much more memory."""
    return np.split(values.ravel(), range(_CHUNK, values.size, _CHUNK))


def _hex_lines(values: NDArray[Any]) -> bytes:
    big_endian = values.astype(values.dtype.newbyteorder(">")).tobytes()
    return (big_endian.hex("\n", values.itemsize) + "\n").encode()


def _c_header(case: stages.Case) -> Iterator[bytes]:
    yield b"#include <stdint.h>\n"
    for name, (values, _, _) in case.vectors.items():
        yield f"#define {name.upper()}_COUNT {values.size}\n".encode()
        yield f"static const {values.dtype.name}_t {name}[] = {{\n".encode()
        literal = b"%du," if values.dtype.kind == "u" else b"%d,"
        for chunk in _chunks(values):
            rows, rest = divmod(chunk.size, _ROW)
            layout = (literal * _ROW + b"\n") * rows + literal * rest + b"\n" * bool(rest)
            yield layout % tuple(chunk.tolist()) or b"0\n"
        yield b"};\n"


def compare_dump(dump: Path, vectors: Path) -> list[str]:
    """Judge each `CASE/STAGE.hex` or `.npy` under ``dump``, and return their names."""
    version, cases = _read_manifest(vectors)
    if dump.resolve() == vectors.resolve():
        raise BadInput("the dump and the vectors are the same folder, which would prove nothing")
    judged = []
    for path in sorted(p for p in dump.glob("*/*") if p.suffix.lower() in (".hex", ".npy")):
        title, name = path.parent.name, path.stem
        entry = cases.get(title, {"vectors": {}})["vectors"].get(name)
        if entry is None:
            raise BadInput(f"{path} matches no case and stage in {vectors / MANIFEST}")
        if entry["expected"]:
            stored = (vectors / title / f"{name}.npy").read_bytes()
            if hashlib.sha256(stored).hexdigest() != cases[title]["sha256"][f"{name}.npy"]:
                raise BadInput(f"{vectors / title / name}.npy has changed since it was written")
            expected = np.load(io.BytesIO(stored))
            origins = {axis: int(axis == "level") for axis in entry["axes"]}
            if failure := first_difference(expected, _read_dump(path, expected), origins):
                older = ". These vectors are an older core's, which had other strips and records"
                raise Mismatch(
                    f"mismatch in {title}, {name}: {failure}{older * (version < VERSION)}"
                )
            judged.append(f"{title}/{name}")
    if not judged:
        raise BadInput(f"{dump} holds no expected stage, as CASE/STAGE.hex or CASE/STAGE.npy")
    return judged


def _read_manifest(vectors: Path) -> tuple[int, dict[str, Any]]:
    try:
        manifest = json.loads((vectors / MANIFEST).read_text())
        version, cases = manifest["version"], manifest["cases"]
    except (OSError, ValueError, KeyError, TypeError):
        raise BadInput(f"{vectors} has no {MANIFEST} from `cloudsieve vectors --out`") from None
    if version not in range(1, VERSION + 1):
        raise BadInput(f"{vectors} is of version {version}; this release reads up to {VERSION}")
    return version, cases


def _read_dump(path: Path, like: NDArray[Any]) -> NDArray[Any]:
    try:
        values = _read_hex(path, like.dtype) if path.suffix.lower() == ".hex" else np.load(path)
    except (ValueError, EOFError, OverflowError) as error:
        raise BadInput(f"{path} cannot be read: {error}") from None
    return values.reshape(like.shape) if values.shape == (like.size,) else values


def _read_hex(path: Path, dtype: np.dtype[Any]) -> NDArray[Any]:
    """As `$writememh` saves it, with negative numbers extended to the vector's width."""
    text = re.sub(r"//.*|/\*[\s\S]*?\*/", " ", path.read_text(encoding="utf-8-sig"))
    values: list[int] = []
    for word in text.lower().replace("_", "").split():
        if word.startswith("@"):
            if int(word[1:], 16) != len(values):
                raise ValueError(f"it jumps to address {word[1:]} after {len(values)} words")
            continue
        digits = word.removeprefix("0x") if len(word) > 2 and "x" not in word[2:] else word
        if re.fullmatch(r"[0-9a-f]*[xz][0-9a-fxz]*", digits):
            raise Mismatch(f"mismatch in {path}: word {len(values)} is unknown ({word})")
        value, sign = int(digits, 16), 1 << 8 * dtype.itemsize - 1
        values.append(value - 2 * sign if dtype.kind == "i" and sign <= value < 2 * sign else value)
    return np.array(values, object)
