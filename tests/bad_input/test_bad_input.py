"""Bad input is refused in one line, under a cap on memory and on processor time."""

import json
import os
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

BY_THE_COMPILER = ("a long junction", "a vast junction", "piled lanes")  # it is given no file


@pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")
@pytest.mark.parametrize("kind", ["map_files", "settings_and_calls"])
def test_every_case_is_refused_with_its_file_and_its_cause(kind, tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "tests.bad_input", kind, str(tmp_path)],
        cwd=Path(__file__).parents[2],
        # Each thread's stack counts towards the cap, and a GPU's driver reserves far more.
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "JAX_PLATFORMS": "cpu"},
        capture_output=True,
        text=True,
    )
    outcomes = {name: rest for name, *rest in map(json.loads, done.stdout.splitlines())}
    wrong = {}
    for name, (case, cause) in import_module(f"tests.bad_input.{kind}").CASES.items():
        outcome, message = outcomes.get(name, ("not reached", done.stderr[-300:]))
        is_clear = re.search(cause, message) and "\n" not in message and len(message) < 1000
        is_named = name in BY_THE_COMPILER or getattr(case, "name", "") in message
        if not (outcome == "refused" and is_clear and is_named):
            wrong[name] = (outcome, message[:300])
    assert not wrong, "\n".join(map(str, wrong.items()))
