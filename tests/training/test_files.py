"""Files that are written whole, and the cache of compiled programs."""

import os
import subprocess
import sys

import pytest

import jaxsim
from jaxsim.files import replacing


def test_two_writers_of_one_file_each_leave_it_whole(tmp_path):
    path = tmp_path / ("n" * 251 + ".npz")  # as long as a name can be
    with replacing(path) as slow, slow.open("w") as file:
        print("slow", end="", file=file, flush=True)
        with replacing(path) as quick:
            quick.write_text("quick")
        assert path.read_text() == "quick"
        assert quick.suffix == ".npz"
        file.write(" and steady")
    assert path.read_text() == "slow and steady"
    assert list(tmp_path.iterdir()) == [path]


def test_a_failed_write_keeps_the_file_and_only_abandoned_drafts_are_cleared(tmp_path):
    kept = [tmp_path / name for name in ("a.txt", ".a.part.txt", ".b.0123456789ab.part.txt")]
    for path in (*kept, abandoned := tmp_path / ".c.0123456789ab.part.txt"):
        path.write_text("before")
    for path in (*kept[:2], abandoned):
        os.utime(path, (0, 0))
    refusal = pytest.raises(jaxsim.InputError, match=r"a.txt: cannot be written \(full\)")
    with refusal, replacing(kept[0]) as draft:
        draft.write_text("aft")
        raise OSError("full")
    assert {x: x.read_text() for x in tmp_path.iterdir()} == dict.fromkeys(kept, "before")


CACHED = """
import collections, warnings, jax
from jaxsim.cli import program_cache

program_cache.QUICKEST_KEPT = 0
folder = program_cache.find_cache_folder() / "programs"
folder.mkdir()
(folder / "jit_killed-0-cache").write_bytes(b"half")
program_cache.keep_programs()
events = collections.Counter()
jax.monitoring.register_event_listener(lambda name, **_: events.update([name]))

def thrice(x):
    return 3 * x

for damaged in (False, False, True, False):
    for entry in folder.glob("*-cache") if damaged else ():
        entry.write_bytes(entry.read_bytes()[:50])
    jax.clear_caches(), events.clear()
    print(jax.jit(thrice)(2), events["/jax/compilation_cache/cache_hits"])
warnings.warn("another")
"""


def test_a_damaged_compiled_program_is_made_again_in_silence(tmp_path):
    environment = os.environ | {"JAXSIM_CACHE_DIR": str(tmp_path)}
    environment.pop("JAX_COMPILATION_CACHE_DIR", None)
    done = subprocess.run(
        [sys.executable, "-c", CACHED], env=environment, capture_output=True, text=True
    )
    assert done.stdout.splitlines() == ["6 0", "6 1", "6 0", "6 1"], done.stderr
    assert "another" in done.stderr
    assert "cache" not in done.stderr
