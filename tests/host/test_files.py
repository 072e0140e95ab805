import errno
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from cloudsieve.errors import BadInput
from cloudsieve.files import cached, draft_folder, is_draft, marked, writing, writing_file

OURS = marked(start=b"ours")
SET = {"a.tif": OURS, "index": OURS}
PASSES = {"passes/*.bin": OURS}


def write(folder, text="ours", passes=0, **options):
    with writing(folder, SET, patterns=PASSES, **options) as drafts:
        (drafts / "passes").mkdir()
        for name in [*SET, *(f"passes/{number}.bin" for number in range(passes))]:
            (drafts / name).write_text(text)


def contents(folder):
    return {str(p.relative_to(folder)): p.read_text() for p in folder.rglob("*") if p.is_file()}


def test_a_second_run_replaces_the_set_with_its_sidecars_and_leaves_other_files(tmp_path):
    write(tmp_path, passes=3)
    for name in ("a.tif.ovr", "a.tif.aux.xml", "a.tif.msk", "notes", "passes/mine.bin"):
        (tmp_path / name).write_text("theirs")
    write(tmp_path, "ours again", passes=1)
    expected = dict.fromkeys(["a.tif", "index", "passes/0.bin"], "ours again")
    assert contents(tmp_path) == expected | dict.fromkeys(["notes", "passes/mine.bin"], "theirs")


@pytest.mark.parametrize("name", ["a.tif", "passes/0.bin"])
def test_another_programs_file_needs_force_and_an_input_is_never_replaced(tmp_path, name):
    write(tmp_path, passes=1)
    (tmp_path / name).write_text("theirs")
    before = contents(tmp_path)
    with pytest.raises(BadInput, match="--force"):
        write(tmp_path, "ours again", passes=1)
    (tmp_path / "link").symlink_to(name)
    with pytest.raises(BadInput, match="an input"):
        write(tmp_path, "ours again", passes=1, inputs=[tmp_path / "link"], force=True)
    (tmp_path / "link").unlink()
    assert contents(tmp_path) == before
    write(tmp_path, passes=1, force=True)
    assert contents(tmp_path)[name] == "ours"


def test_a_stale_member_that_is_an_input_stays(tmp_path):
    write(tmp_path, passes=2)
    write(tmp_path, inputs=[tmp_path / "passes/1.bin"])
    assert set(contents(tmp_path)) == {*SET, "passes/1.bin"}


def test_a_full_disk_is_named_and_changes_nothing(tmp_path):
    write(tmp_path)
    with pytest.raises(BadInput, match="No space left"), writing(tmp_path, SET) as drafts:
        (drafts / "a.tif").write_text("ours, but cut")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    assert contents(tmp_path) == dict.fromkeys(SET, "ours")


def test_a_device_is_not_replaced_even_by_force(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(BadInput, match="not a file"):
        writing_file(tmp_path / "pipe", OURS, force=True).__enter__()


def test_runs_into_one_folder_do_not_mix(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        for _ in range(5):
            list(pool.map(lambda n: write(tmp_path, f"ours {n}", passes=n), range(4)))
            (text,) = set(contents(tmp_path).values())
            assert len(contents(tmp_path)) == len(SET) + int(text[-1])


def test_a_killed_runs_draft_is_swept_and_a_live_one_is_not(tmp_path, monkeypatch):
    monkeypatch.setenv("CLOUDSIEVE_CACHE", str(tmp_path))
    killed = (
        "import os; from cloudsieve.files import cached\n"
        "cached('build', 1, lambda draft: ((draft / 'half').touch(), os.kill(os.getpid(), 9)))"
    )
    with draft_folder(tmp_path) as live:
        subprocess.run([sys.executable, "-c", killed])
        (left,) = tmp_path.rglob("half")
        assert is_draft(left)
        assert not is_draft(cached("build", 1, lambda draft: None))
        assert live.exists() and not left.exists()
    assert not list(tmp_path.glob(".partial-*"))
