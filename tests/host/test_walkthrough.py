import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from cloudsieve import load_mission, write_mission_template

PAGE = Path(__file__).parents[2] / "docs" / "walkthrough.md"


def test_the_walkthrough_names_the_tables_in_the_file_that_init_writes(tmp_path):
    write_mission_template(tmp_path / "mission.toml", "pushbroom")
    (edit,) = re.findall(r"(?m)^sed .*", PAGE.read_text())
    subprocess.run(["bash", "-c", edit], cwd=tmp_path, check=True)
    tables = load_mission(tmp_path / "mission.toml").camera.column_tables
    assert tables == str(tmp_path / "columns.csv")


@pytest.mark.campaign
def test_the_walkthroughs_commands_run_as_they_stand(tmp_path):
    script = "".join(re.findall(r"```sh\n(.*?)```", PAGE.read_text(), re.DOTALL))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(
        ["bash", "-euc", script], cwd=tmp_path, env=os.environ | {"PATH": path}, check=True
    )
    assert json.loads((tmp_path / "flown" / "summary.json").read_text())["bit_exact"]
    assert (tmp_path / "rtl" / "cloudsieve_payload.v").exists()
    assert len(json.loads((tmp_path / "week" / "plan.json").read_text())["passes"]) >= 7
