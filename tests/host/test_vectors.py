import json
import shutil
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest

from cloudsieve.errors import BadInput, Mismatch
from cloudsieve.harness.vectors.files import compare_dump, write_vectors
from cloudsieve_golden.coding import wavelet


@pytest.fixture(scope="module")
def vectors(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vectors")
    write_vectors(folder)
    return folder


@pytest.fixture
def dump(tmp_path):
    (tmp_path / "noise").mkdir()
    return tmp_path


def test_the_seed_alone_decides_the_bytes(vectors, tmp_path):
    for seed in (0, 1):
        write_vectors(tmp_path / str(seed), seed=seed)
    first, same, other = (
        json.loads((folder / "manifest.json").read_text())["cases"]
        for folder in (vectors, tmp_path / "0", tmp_path / "1")
    )
    assert first == same
    assert first["noise"]["sha256"] != other["noise"]["sha256"]
    assert {"features", "network", "classes"} <= set(first["scene"]["vectors"])


def test_every_hex_file_holds_its_array(vectors, tmp_path):
    shutil.copytree(vectors, tmp_path / "dump", ignore=shutil.ignore_patterns("*.npy"))
    assert len(compare_dump(tmp_path / "dump", vectors)) > 100


def test_writing_in_chunks_changes_no_byte(vectors, tmp_path, monkeypatch):
    monkeypatch.setattr("cloudsieve.harness.vectors.files._CHUNK", 48)
    write_vectors(tmp_path)
    assert (tmp_path / "manifest.json").read_text() == (vectors / "manifest.json").read_text()


def test_the_levels_invert_to_the_components(vectors):
    levels = [np.load(vectors / "noise" / f"level{level}.npy") for level in range(1, 5)]
    assert (wavelet.inverse(levels, "53") == np.load(vectors / "noise" / "components.npy")).all()


def test_the_c_header_holds_the_same_values(vectors, tmp_path):
    total = np.load(vectors / "noise" / "level1.npy").sum()
    (tmp_path / "sum.c").write_text(
        '#include "vectors.h"\nint main(void) { long long sum = 0;'
        f"for (int i = 0; i < LEVEL1_COUNT; i++) sum += level1[i]; return sum != {total}; }}"
    )
    compiler = (
        [shutil.which("cc")] if shutil.which("cc") else [sys.executable, "-m", "ziglang", "cc"]
    )
    subprocess.run(
        [*compiler, "-I", vectors / "noise", "sum.c", "-o", "sum"], cwd=tmp_path, check=True
    )
    subprocess.run(tmp_path / "sum", check=True)


def test_a_dump_as_simulators_save_it(vectors, dump):
    words = (vectors / "noise" / "level2.hex").read_text().upper().split()
    saved = (
        "\ufeff// memory data file\r\n@0 " + " ".join(f"{w[:4]}_{w[4:]}" for w in words) + "\r\n"
    )
    (dump / "noise" / "level2.hex").write_text(saved, encoding="utf-8")
    assert compare_dump(dump, vectors) == ["noise/level2"]


def test_a_wrong_value_is_located(vectors, dump):
    texture = np.load(vectors / "noise" / "texture.npy")
    texture[1, 3, 2, 0] += 1
    np.save(dump / "noise" / "texture.npy", texture)
    with pytest.raises(
        Mismatch, match="texture: first at level 2, band 3, cell row 2, cell column 0"
    ):
        compare_dump(dump, vectors)


@pytest.mark.parametrize(
    ("name", "text", "error", "message"),
    [
        ("valid.hex", "00a2 xxxx", Mismatch, "word 1 is unknown"),
        ("valid.hex", "", Mismatch, "expected shape"),
        ("valid.hex", "hello", BadInput, "cannot be read"),
        ("valid.npy", "", BadInput, "cannot be read"),
        ("vaild.hex", "0", BadInput, "matches no case"),
        ("pixels.hex", "0", BadInput, "no expected stage"),
    ],
)
def test_a_bad_dump_never_passes(vectors, dump, name, text, error, message):
    (dump / "noise" / name).write_text(text)
    with pytest.raises(error, match=message):
        compare_dump(dump, vectors)


def test_a_folder_in_use_is_left_alone(vectors):
    with pytest.raises(BadInput, match="already holds"):
        write_vectors(vectors)


@pytest.mark.parametrize("version", [1, 2, 3])
def test_stored_vectors_judge_their_own_cores_output(vectors, tmp_path, version):
    stored = Path(__file__).with_name(f"vectors-version-{version}")
    shutil.copytree(stored / "one-row", tmp_path / "one-row")
    assert compare_dump(tmp_path, stored) == ["one-row/pass2_records"]
    shutil.copy(vectors / "one-row" / "pass2_records.npy", tmp_path / "one-row")
    with nullcontext() if version == 3 else pytest.raises(Mismatch, match="an older core's"):
        compare_dump(tmp_path, stored)
