import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[2] / "docs" / "walkthrough.md"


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
