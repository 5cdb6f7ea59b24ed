import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from jaxsim.errors import InputError, needing_extra

ROOT = Path(__file__).resolve().parents[1]
HEAVY = {"scipy", "shapely", "matplotlib", "PIL", "optax", "brax", "pyproj", "gymnasium"}


def python(code, folder, **variables):
    command, environment = [sys.executable, "-c", code], os.environ | variables
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def test_the_wheel_holds_everything_and_imports_quietly_without_heavy_libraries(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    package = tmp_path / "site" / "jaxsim"
    assert (package / "py.typed").is_file()
    assert (package / "viz/viewer/page.html").is_file()
    done = python(
        "import sys, jax, flax; before = set(sys.modules); import jaxsim\n"
        f"assert not (set(sys.modules) - before) & {HEAVY}\n"
        f"assert jaxsim.__file__.startswith({str(package)!r})\n"
        "from jaxsim import training\n"
        "training.load_policy('merge'), training.load_recipe('merge')\n"
        "assert 'bench/wide' in jaxsim.config.find_shipped('envs')",
        tmp_path,
        PYTHONPATH=str(package.parent),
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


@pytest.mark.long
def test_a_second_command_finds_its_programs_compiled(tmp_path):
    code = (
        "import collections, sys, jax, jaxsim.cli\n"
        "events = collections.Counter()\n"
        "jax.monitoring.register_event_listener(lambda name, **_: events.update([name]))\n"
        "sys.argv[1:] = 'run straight --policy random --episodes 2 --set sensors=[]'.split()\n"
        "jaxsim.cli.main()\n"
        "print(events['/jax/compilation_cache/cache_hits'])"
    )
    first, second = (python(code, tmp_path, JAXSIM_CACHE_DIR=str(tmp_path)) for _ in range(2))
    (*table, misses), (*again, hits) = first.stdout.splitlines(), second.stdout.splitlines()
    assert int(misses) == 0 < int(hits)
    assert table == again
    assert first.stderr == second.stderr == ""


def test_a_missing_extra_is_named():
    with pytest.raises(InputError, match=r"absent is missing.*jaxsim-drive\[video\]"):  # noqa: SIM117
        with needing_extra("video"):
            __import__("absent")
