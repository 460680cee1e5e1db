"""The tutorial runs, teaches what it says, and is what its page shows."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT

SCRIPT = (ROOT / "examples/tutorial.py").read_text()


def test_the_page_has_the_scripts_text_and_code():
    """`make tutorial` writes the page anew."""
    page = (ROOT / "docs/tutorial.md").read_text()
    added_by_the_page = r"<!--.*?-->|```text.*?```|```python|```|!\[.*?\)"
    page = re.sub(added_by_the_page, "", page, flags=re.S)
    script = re.sub(r"^# %%.*|^#", "", SCRIPT, flags=re.M)
    assert page.split() == script.split()


@pytest.mark.slow
def test_at_a_small_size_the_penalty_stops_the_values_from_climbing():
    script = SCRIPT
    small = {"RECORDED_STEPS": 20_000, "UPDATES": 4000, "FQE_UPDATES": 300, "SEEDS": [1]}
    for name, value in (small | {"weights": [0.02, 2]}).items():
        script, count = re.subn(f"^{name} = .*", f"{name} = {value}", script, flags=re.M)
        assert count == 1
    Path("tutorial.py").write_text(script)
    printed = subprocess.check_output(
        [sys.executable, "tutorial.py"], env=os.environ | {"KERAS_BACKEND": "jax"}, text=True
    )

    results = re.findall(r"(.*): predicts a value of (.*), and scores (.*)", printed)
    value = {name: int(text.replace(",", "")) for name, text, _ in results}
    score = {name: int(text) for name, _, text in results}
    # No state of CartPole is worth over 100, and random play scores 22.
    assert value["QR-DQN"] > 200 > max(value["CQL"], value["Large margin"])
    assert score["QR-DQN"] < 44 < min(score["CQL"], score["Large margin"])
    assert "The data cannot tell" in printed  # So few updates cannot converge.
    drawn = {figure.name for figure in Path("runs/tutorial").glob("*.png")}
    assert drawn == set(re.findall(r"tutorial_\w+\.png", SCRIPT))
