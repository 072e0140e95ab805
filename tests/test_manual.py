import json
import os
import re
import subprocess
import sys
import tomllib
from itertools import chain
from pathlib import Path

import pytest

from cloudsieve import load_mission, write_mission_template
from tests.manual import PAGES, ROOT, with_tables

START = (ROOT / "docs" / "start.md").read_text()
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]


@each_page
def test_tables_are_as_the_code_states_them(page):
    assert page.read_text() == with_tables(page.read_text()), "run `python -m tests.manual`"


@each_page
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_the_source_names_only_pages_that_exist():
    kinds = ".py", ".c", ".h", ".toml", ".html", ".md"
    for folder in ("golden", "hdl", "firmware", "host", "tests"):
        for path in (path for path in (ROOT / folder).rglob("*") if path.suffix in kinds):
            named = re.findall(r"\bdocs/[\w-]+\.md", path.read_text(errors="replace"))
            is_stored = "samples" in path.parts
            assert is_stored or all((ROOT / page).exists() for page in named), path


def test_the_guide_names_the_tables_in_the_file_that_init_writes(tmp_path):
    write_mission_template(tmp_path / "mission.toml", "pushbroom")
    (edit,) = re.findall(r"(?m)^sed .*", START)
    subprocess.run(["bash", "-c", edit], cwd=tmp_path, check=True)
    tables = load_mission(tmp_path / "mission.toml").camera.column_tables
    assert tables == str(tmp_path / "columns.csv")


@pytest.mark.campaign
def test_the_first_guide_runs_as_it_stands(tmp_path):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for language, shell in (("sh", ["bash", "-euc"]), ("python", [sys.executable, "-c"])):
        script = "".join(re.findall(rf"```{language}\n(.*?)```", START, re.DOTALL))
        subprocess.run([*shell, script], cwd=tmp_path, env=os.environ | {"PATH": path}, check=True)
    assert json.loads((tmp_path / "flown" / "summary.json").read_text())["bit_exact"]
    assert len(json.loads((tmp_path / "week" / "plan.json").read_text())["passes"]) >= 7
    assert (tmp_path / "catalogue" / "index.html").exists()
    assert (tmp_path / "out" / "scene.tif").exists()


def test_every_dependency_has_its_licence_listed():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    needs = chain(project["dependencies"], *project["optional-dependencies"].values())
    listed = re.findall(r"[\w-]+", (ROOT / "docs" / "licences.md").read_text())
    assert {re.match(r"[\w-]+", need)[0] for need in needs} - set(listed) == {"cloudsieve"}
