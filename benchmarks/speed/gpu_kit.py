"""Gathers what accelerator.py needs on a machine with no network, into the folder gpu-kit.

python -m benchmarks.speed.gpu_kit [--map FILE] [--cuda 12] [--python PYTHON] [--have FILE]
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import jaxsim
from jaxsim.config import find_shipped

ROOT = Path(__file__).resolve().parents[2]
KIT = ROOT / "gpu-kit"


def normalise(name: str) -> str:
    """Returns a package's name in the one spelling that indexes compare."""
    return re.sub(r"[-_.]+", "-", name).lower()


def read_packages(listing: str) -> dict[str, str]:
    """Returns the packages in the output of `pip freeze`, each with its "==VERSION" if it has one.

    A local suffix such as "+cu130" is dropped, because no index has it.
    """
    found = re.findall(r"^(\w[\w.-]*)(==[\w.!]+)?", listing, re.MULTILINE)
    return {normalise(name): pin for name, pin in found if normalise(name) != "jaxsim-drive"}


def gather_wheels(kit: Path, python: str, cuda: str, have: dict[str, str]) -> None:
    """Puts the project's wheel in the kit, with those of the dependencies that `have` lacks."""
    has_plugin = any(re.fullmatch(r"jax-cuda\d+-plugin", name) for name in have)
    extra = "" if has_plugin else f"[cuda{cuda}]"
    pip, wheels = [python, "-m", "pip", "--quiet"], kit / "wheels"
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", wheels, ROOT], check=True)
    (project,) = wheels.iterdir()
    # With the machine's versions held fixed, a conflict shows here and not on the GPU's time.
    pins = kit / "constraints.txt"
    pins.write_text("".join(f"{name}{pin}\n" for name, pin in have.items() if name != "pip"))
    download = ["download", "--only-binary=:all:", "--constraint", str(pins), "--dest", str(wheels)]
    subprocess.run([*pip, *download, f"{project}{extra}", "pip"], check=True)
    pins.unlink()
    for wheel in list(wheels.iterdir()):
        if normalise(wheel.name.partition("-")[0]) in have.keys() - {"pip"}:
            wheel.unlink()
    version = [python, "-c", "import sys; print('%d.%d' % sys.version_info[:2])"]
    settings = {
        "built_for": subprocess.check_output(version, text=True).strip(),
        "requirement": f"jaxsim-drive{extra}",
        "borrows": "yes" if have else "",
        "build": uuid.uuid4().hex,
    }
    (kit / "settings").write_text("".join(f"{key}='{x}'\n" for key, x in settings.items()))


def compile_maps(kit: Path, map_file: Path | None) -> None:
    """Puts the map in the kit, with an archive of the cache that building the scenarios fills."""
    with tempfile.TemporaryDirectory() as cache:
        os.environ["JAXSIM_CACHE_DIR"] = cache
        if map_file:
            (kit / "map").mkdir()
            shutil.copy(map_file, kit / "map")
        for name in find_shipped("envs"):
            jaxsim.make(name)
            if map_file and (name.startswith("bench/") or name == "loop"):
                jaxsim.make(name, map=str(map_file))
        shutil.make_archive(str(kit / "cache"), "gztar", cache)


def main() -> None:
    """Builds the kit beside the old one, which it replaces only once it is whole."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--map", type=Path, help="a map file for the benchmark to run on")
    parser.add_argument("--cuda", choices=("12", "13"), default="13")
    parser.add_argument("--python", default=sys.executable, help="of the GPU machine's version")
    parser.add_argument("--have", type=Path, help="the GPU machine's `pip freeze`, to leave out")
    options = parser.parse_args()
    (ROOT / "dist").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=ROOT / "dist") as folder:
        (draft := Path(folder) / "kit").mkdir()
        try:
            have = read_packages(options.have.read_text()) if options.have else {}
            compile_maps(draft, options.map)
            gather_wheels(draft, options.python, options.cuda, have)
        except (OSError, subprocess.CalledProcessError, jaxsim.InputError) as error:
            raise SystemExit(f"gpu-kit: {error}") from None
        only_source = shutil.ignore_patterns("__pycache__", "gpu_kit.*")
        shutil.copytree(ROOT / "benchmarks", draft / "benchmarks", ignore=only_source)
        shutil.copy(ROOT / "benchmarks/speed/gpu_kit.sh", draft / "run.sh")
        shutil.rmtree(KIT, ignore_errors=True)
        draft.rename(KIT)
    size = sum(x.stat().st_size for x in KIT.rglob("*") if x.is_file())
    print(f"{KIT} holds {size / 2**20:,.0f} MiB. Copy it over, and run: bash gpu-kit/run.sh")


if __name__ == "__main__":
    main()
