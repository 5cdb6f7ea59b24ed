"""Bad policies, batches, checkpoints and recipes get one line, and nothing in them is run."""

import io
import json
import pickle
import struct
import subprocess
import sys
import zipfile
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxsim
from jaxsim import training
from tests.support import write

SAMPLES = Path(__file__).parents[1] / "formats" / "v1"
GOOD = {
    "policy": SAMPLES / "run" / "policy.npz",
    "batch": SAMPLES / "batch.npz",
    "checkpoint": SAMPLES / "run" / "checkpoints" / "3.npz",
}
ABOUT, KERNEL = "about.json", "0/weights/params/out/kernel.npy"


class Trap:
    def __reduce__(self):
        return open, ("sprung", "w")


def npy(array):
    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()


def header(descr, *shape):
    fields = {"descr": descr, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(stream := io.BytesIO(), fields)
    return stream.getvalue()


def zipped(members, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", compression) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return stream.getvalue()


def opened(kind):
    with zipfile.ZipFile(GOOD[kind]) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def described(members, **changes):
    return zipped(members | {ABOUT: json.dumps(json.loads(members[ABOUT]) | changes)})


def bad_in_any_kind(kind):
    good, members = GOOD[kind].read_bytes(), opened(kind)
    first, other = list(members)[1], "batch" if kind == "policy" else "policy"
    sizes = good.rindex(b"PK\x01\x02") + 20  # in the directory's last entry
    damaged = {
        "empty": b"",
        "truncated": good[: len(good) // 2],
        "text": b"version = 1",
        "npy": npy(np.zeros(3)),
        "foreign npz": zipped({"a.npy": npy(np.zeros(3))}),
        "pickle": pickle.dumps(Trap()),
        "pickled array": zipped(members | {first: npy(np.array([Trap()], object))}),
        "bomb": zipped(members | {first: npy(np.zeros(1 << 24, bool))}, zipfile.ZIP_DEFLATED),
        "huge member": good[:sizes] + struct.pack("<II", *[4 * 10**9] * 2) + good[sizes + 8 :],
        "huge header": zipped(members | {first: header("<f4", 10**6, 10**6)}),
        "missing array": zipped({name: x for name, x in members.items() if name != first}),
        "deep": zipped(members | {ABOUT: "[" * 10**5}),
        "no tree": described(members, tree=7),
    }
    return {name: (x, "damaged") for name, x in damaged.items()} | {
        "other kind": (GOOD[other].read_bytes(), f"it holds a {other}, not a {kind}"),
        "newer": (described(members, version=2, tree="new"), "format version 2 is unknown"),
    }


def bad_policies():
    members = opened("policy")
    (policy_spec,) = json.loads(members[ABOUT])["blueprints"]
    kernel = np.load(io.BytesIO(members[KERNEL]))

    def network(**changes):
        return described(members, blueprints=[policy_spec | changes])

    variance = "0/scaling/vector/variance.npy"
    negative = npy(-1 - np.load(io.BytesIO(members[variance])))
    return {
        "nan": (zipped(members | {KERNEL: npy(kernel * np.nan)}), "out/kernel is not finite"),
        "too large": (zipped(members | {KERNEL: npy(np.float64(kernel) + 1e99)}), "not finite"),
        "words": (zipped(members | {KERNEL: npy(kernel.astype(str))}), "not float32"),
        "turned": (zipped(members | {KERNEL: npy(kernel.T)}), "do not fit"),
        "variance": (zipped(members | {variance: negative}), "variance is negative"),
        "wide": (network(network={"hidden": [60_000] * 60}), "do not fit"),
        "wider": (network(network={"hidden": [10**9]}), "network.hidden"),
        "long": (network(network={"hidden": [1] * 10**5}), "network.hidden"),
        "inputs": (network(vector=[{"name": "a", "shape": [10**9]}]), "do not fit"),
        "choices": (network(heads=[{"choices": 10**10}]), "heads.choices"),
        "many": (described(members, blueprints=[policy_spec] * 2000), "do not fit"),
        "none": (described(members, blueprints=[]), "no network"),
        "callable": (network(network={"activation": "trap.spring"}), "unknown key 'activation'"),
    }


def bad_batches():
    members = opened("batch")
    rows = json.loads(members[ABOUT])["rows"]
    return {
        "uneven": (zipped(members | {"rewards.npy": npy(np.zeros((9, 2)))}), "has 9 rows"),
        "agents": (described(members, rows=rows | {"agents": 0}), "agents must be"),
        "rows": (described(members, rows=rows | {"kind": "trap.spring"}), "unknown kind of row"),
        "class": (described(members, tree={"trap.spring": []}), "damaged"),
    }


RECIPES = {
    "stepz = 5": "mine.toml: unknown key 'stepz'; did you mean 'steps'",
    "env.max_step = 5": "mine.toml: env: unknown key 'max_step'; did you mean 'max_steps'",
    "version = 2\nnew = 1": "mine.toml: format version 2 is unknown",
    "steps = 1e30": "mine.toml: steps",
    "steps = 1e15\nnum_envs = 8": "neither can be over",
    "num_envs = 1e12": "mine.toml: num_envs",
    "num_envs = 8e6": "a rollout of 32 steps in 8,000,000 worlds needs at least",
    "ppo.rollout_steps = 1e6": "lower num_envs (--envs) from 256 or ppo.rollout_steps",
    "ppo.epochs = 1e9": "ppo.epochs",
    "ppo.learning_rate = nan": "ppo.learning_rate",
    "ppo.learning_rate = 1e39": "ppo.learning_rate",
    "network.hidden = [60000, 60000]": "the network needs at least",
    "trainer = 'trap.spring'": "mine.toml: trainer",
    "env.action = 'trap.spring'": "unknown action space",
    "env.dynamics = 'trap.spring'": "unknown dynamics model",
    "env.sensors.trap = {}": "unknown sensor",
    "env.reward_terms.a = 'trap.spring'": "must be a function",
    "initial_policy = 'trap.py'": "trap.py: damaged",
}

CAPPED = """
import json, pathlib, resource
resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
import jaxsim
from jaxsim import training
from jaxsim.training.run import checkpoints

LOADERS = {
    "policy": training.load_policy,
    "batch": training.SampleBatch.load,
    "checkpoint": lambda path: checkpoints.load_latest(path.parent),
    "recipe": lambda path: training.train(training.load_recipe(path)),
}
said = {}
for path in pathlib.Path("bad").glob("*/*/*"):
    try:
        LOADERS[path.parts[1]](path)
    except jaxsim.InputError as error:
        said[str(path)] = str(error)
print(json.dumps(said))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux holds a process to the cap")
def test_bad_files_get_one_line_under_a_cap_on_memory_and_time_and_are_never_run(tmp_path):
    cases = {kind: bad_in_any_kind(kind) for kind in GOOD}
    cases["policy"] |= bad_policies()
    cases["batch"] |= bad_batches()
    cases["recipe"] = {
        str(number): (f"scenario = 'loop'\n{text}".encode(), cause)
        for number, (text, cause) in enumerate(RECIPES.items())
    }
    wanted = {}
    for kind, files in cases.items():
        for name, (data, cause) in files.items():
            path = Path("bad", kind, name, "mine.toml" if kind == "recipe" else "3.npz")
            (tmp_path / path).parent.mkdir(parents=True)
            (tmp_path / path).write_bytes(data)
            wanted[str(path)] = cause
    write(tmp_path, "open('sprung', 'w')", "trap.py")
    write(tmp_path / "bad" / "recipe" / str(len(RECIPES) - 1), "open('sprung', 'w')", "trap.py")

    done = subprocess.run([sys.executable, "-c", CAPPED], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stderr.decode()) == (0, "")
    said = json.loads(done.stdout)
    assert {x: said.get(x) for x, cause in wanted.items() if cause not in said.get(x, "")} == {}
    assert [x for x, line in said.items() if "\n" in line or len(line) > 400] == []
    assert not (tmp_path / "sprung").exists()


def test_a_policy_that_could_not_be_loaded_is_not_saved(tmp_path):
    policy = jax.device_get(training.load_policy(GOOD["policy"]))
    for change, cause in ((lambda x: x * np.nan, "not finite"), (lambda x: x[None], "do not fit")):
        with pytest.raises(jaxsim.InputError, match=f"not saved.*{cause}"):
            jax.tree.map(change, policy).save(tmp_path / "policy.npz")
    assert not list(tmp_path.iterdir())


def test_wrong_arguments_are_named():
    env = jaxsim.make("loop")
    for given, cause in (
        ({"episodes": 2.5}, "episodes must be a whole number"),
        ({"seed": "7"}, "seed must be"),
        ({"num_envs": 0}, "num_envs must be"),
        ({"env": "loop"}, "give an env from jaxsim.make"),
    ):
        with pytest.raises(jaxsim.InputError, match=cause):
            training.evaluate(**{"env": env, "driver": "random"} | given)
    with pytest.raises(jaxsim.InputError, match="give a recipe from load_recipe"):
        training.train("quickstart")


def test_a_recipe_as_windows_saves_it_finds_what_lies_beside_it(tmp_path):
    (folder := tmp_path / "Mes réglages").mkdir()
    for name in ("cartes", "loop"):
        (folder / name).mkdir()
    net = write(folder / "cartes", name="Été 1.NET.XML")
    text = "# é\r\nscenario = 'cartes'\r\ninitial_policy = 'loop'\r\n"
    (folder / "À MOI.TOML").write_bytes(text.encode("utf-8-sig"))
    recipe = training.load_recipe(folder / "À MOI.TOML")
    assert (recipe.scenario, recipe.initial_policy) == (str(net.parent), str(folder / "loop"))
