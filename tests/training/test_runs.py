"""Runs that are stopped, broken, resumed, and shared between devices."""

import errno
import json
import os
import resource
import shutil
import signal
import socket
import subprocess
import sys
import warnings
from itertools import count
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tomli_w

import jaxsim
from jaxsim import training
from jaxsim.policies import array_file
from jaxsim.training.recipe import read_scenario
from jaxsim.training.run import checkpoints, host_loop
from jaxsim.training.run.folder import RunFolder
from jaxsim.training.run.inputs import RunInputs
from tests.support import assert_trees_close, write

pytestmark = pytest.mark.usefixtures("lax_promotion")

SETTINGS = {
    "scenario": "loop",
    "env": {"sensors": ["ego"], "max_steps": 12, "action": "continuous"},
    "steps": 6 * 64,
    "num_envs": 8,
    "checkpoint_seconds": 0,
    "network": {"hidden": [8]},
    "ppo": {"rollout_steps": 8, "minibatches": 2},
}
RECIPE = training.Recipe(**SETTINGS)


@pytest.fixture(autouse=True)
def _no_pictures(monkeypatch):
    """Drawing takes longer than these runs do. `unbroken` has the real one."""
    monkeypatch.setattr("jaxsim.viz.curves.save_curves", lambda *given: given[-1].write_bytes(b""))


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    with jax.numpy_dtype_promotion("standard"):
        training.train(RECIPE, folder)
    return folder


def rows_of(folder):
    rows = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
    return [{k: x for k, x in row.items() if k != "seconds" and x is not None} for row in rows]


def assert_same_run(folder, unbroken):
    assert_trees_close(training.load_policy(folder), training.load_policy(unbroken))
    assert rows_of(folder) == rows_of(unbroken)
    assert len(rows_of(folder)) == 6
    assert {x.name for x in (folder / "checkpoints").iterdir()} == {"5.npz", "6.npz"}
    assert len(list((folder / "tensorboard").iterdir())) == 1
    assert not list(folder.rglob("*.part*"))


def copy_of(unbroken, folder, updates=6):
    shutil.copytree(unbroken, folder, dirs_exist_ok=True)
    if updates == 5:
        (folder / "checkpoints" / "6.npz").unlink()
    return folder / "checkpoints" / f"{updates}.npz"


def rewrite(checkpoint, change):
    with array_file.loading(checkpoint, "checkpoint", 1) as (about, arrays):
        change(about, arrays)
    array_file.save(checkpoint, "checkpoint", 1, about, arrays)


def started(tmp_path, *arguments, **environment):
    (tmp_path / "small.toml").write_text(tomli_w.dumps(SETTINGS))
    command = [sys.executable, *arguments]
    return subprocess.Popen(
        command, cwd=tmp_path, env=os.environ | environment, stdout=subprocess.PIPE
    )


KILLED = """
import os, pathlib, signal
from jaxsim import training

def replace(draft, target, usual=pathlib.Path.replace):
    if target.name == "4.npz":  # its row is written, and its checkpoint is half written
        os.truncate(draft, draft.stat().st_size // 2)
        os.kill(os.getpid(), signal.SIGKILL)
    usual(draft, target)

pathlib.Path.replace = replace
training.train(training.load_recipe("small.toml"), "run")
"""


def test_resuming_after_a_kill_inside_a_write_gives_the_unbroken_run(tmp_path, unbroken):
    with started(tmp_path, "-c", KILLED) as job:
        assert job.wait(300) == -signal.SIGKILL
    run, heard = (tmp_path / "run").rename(tmp_path / "moved"), []
    assert len(list(run.rglob("*.part*"))) == 1
    with (run / "metrics.jsonl").open("a") as file:
        file.write('{"progr')
    training.train(training.load_recipe(run), run, resume=True, progress=heard.append)
    assert [row["updates"] for row in heard] == [4, 5, 6]
    assert_same_run(run, unbroken)


def test_the_disk_can_fill_at_any_write_of_a_start_or_a_checkpoint(tmp_path, unbroken, monkeypatch):
    usual, named = os.fsync, set()
    for failing in range(1, 14):
        calls = count(1)

        def fsync(descriptor, calls=calls, failing=failing):
            if os.path.isfile(descriptor) and next(calls) >= failing:  # noqa: PTH113
                os.ftruncate(descriptor, max(os.fstat(descriptor).st_size - 9, 0))
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            usual(descriptor)

        run = tmp_path / str(failing)
        with monkeypatch.context() as patch, pytest.raises(jaxsim.InputError) as refusal:
            patch.setattr(os, "fsync", fsync)
            training.train(RECIPE, run)
        file, _, cause = str(refusal.value).partition(": ")
        assert cause == "cannot be written (No space left on device)"
        named.add(Path(file).name)
        training.train(RECIPE, run, resume=True)
        assert_same_run(run, unbroken)
    assert named >= {"recipe.toml", "metrics.jsonl", "1.npz", "policy.npz", "2.npz"}


def test_a_write_that_the_system_cuts_short_keeps_the_checkpoint_before(tmp_path, unbroken):
    half = copy_of(unbroken, tmp_path, updates=5).stat().st_size // 2
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)

    def fill_up(row):
        resource.setrlimit(resource.RLIMIT_FSIZE, (half, usual[1]))

    with pytest.raises(jaxsim.InputError, match=r"6.npz: cannot be written \(File too large\)$"):
        try:
            training.train(RECIPE, tmp_path, resume=True, progress=fill_up)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    training.train(RECIPE, tmp_path, resume=True)
    assert_same_run(tmp_path, unbroken)


def test_a_second_training_in_the_folder_is_refused(tmp_path, unbroken):
    def intrude(row):
        for how in ({}, {"resume": True}, {"overwrite": True}) if row["updates"] == 2 else ():
            with pytest.raises(jaxsim.InputError, match="another process is training in"):
                training.train(RECIPE, tmp_path, **how)

    training.train(RECIPE, tmp_path, progress=intrude)
    assert_same_run(tmp_path, unbroken)


@pytest.fixture
def keyboard():
    """A job that a shell starts in the background ignores Ctrl-C."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_saves_and_only_the_same_run_can_go_on(tmp_path, unbroken, keyboard):
    def interrupt(row):
        if row["updates"] == 3:
            signal.raise_signal(signal.SIGINT)

    seldom, usual = RECIPE.model_copy(update={"checkpoint_seconds": 1e9}), signal.getsignal(2)
    with pytest.raises(KeyboardInterrupt, match="--resume"):
        training.train(seldom, tmp_path, progress=interrupt)
    assert (tmp_path / "checkpoints" / "3.npz").is_file()
    assert signal.getsignal(2) == usual
    with pytest.raises(jaxsim.InputError, match="already holds a run"):
        training.train(RECIPE, tmp_path)
    other = training.Recipe(**SETTINGS | {"env": SETTINGS["env"] | {"max_steps": 13}})
    with pytest.raises(jaxsim.InputError, match="max_steps = 12, not 13"):
        training.train(other, tmp_path, resume=True)
    training.train(RECIPE, tmp_path, resume=True)
    assert_same_run(tmp_path, unbroken)


def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_the_last_checkpoint(
    tmp_path, unbroken, monkeypatch
):
    run = host_loop.Loop.run

    def poisoned(loop, env, learner, hyper, count):
        weight = jnp.float32(jnp.nan) if learner.updates == 2 else hyper.value_weight
        return run(loop, env, learner, hyper._replace(value_weight=weight), count)

    with (
        monkeypatch.context() as patch,
        pytest.raises(jaxsim.InputError, match="loss is not finite"),
    ):
        patch.setattr(host_loop.Loop, "run", poisoned)
        training.train(RECIPE, tmp_path)
    training.train(RECIPE, tmp_path, resume=True)
    assert_same_run(tmp_path, unbroken)


def test_a_damaged_checkpoint_is_named_and_the_one_before_serves(tmp_path, unbroken):
    newest = copy_of(unbroken, tmp_path)
    data = bytearray(newest.read_bytes())
    data[data.index(b"\x93NUMPY") + 128] ^= 1  # one bit of a weight
    newest.write_bytes(data)
    with pytest.warns(UserWarning, match=r"6.npz: damaged.*going on from 5.npz"):
        training.train(RECIPE, tmp_path, resume=True)
    assert_same_run(tmp_path, unbroken)
    for checkpoint in newest.parent.iterdir():
        checkpoint.write_bytes(b"")
    with pytest.raises(jaxsim.InputError, match=r"6.npz: damaged.*no whole one before it"):
        training.train(RECIPE, tmp_path, resume=True)


BIAS = "0/critic/params/out/bias"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda _, x: x["pupils"][BIAS].fill(np.nan), "out/bias is not finite"),
        (lambda _, x: x["pupils"].pop(BIAS), r"do not fit its network: .*bias is absent"),
        (lambda x, _: x["blueprints"][0]["network"].update(hidden=[60_000] * 9), "not the recipe"),
        (lambda x, _: x["blueprints"][0]["vector"][0].update(shape=[10**12]), "in ego.speed"),
        (lambda x, _: x.update(version=2), "format version 2 is unknown"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused(tmp_path, unbroken, change, cause):
    rewrite(copy_of(unbroken, tmp_path), change)
    with pytest.raises(jaxsim.InputError, match=f"6.npz: .*{cause}"):
        training.train(RECIPE, tmp_path, resume=True)
    assert rows_of(tmp_path) == rows_of(unbroken)


def test_worlds_with_other_fields_start_afresh_and_what_was_learnt_is_kept(tmp_path, unbroken):
    def rename(about, arrays):
        arrays["worlds"]["state/clock"] = arrays["worlds"].pop("state/tick")

    rewrite(copy_of(unbroken, tmp_path), rename)
    with pytest.warns(UserWarning, match="episodes start afresh"):
        policy = training.train(RECIPE, tmp_path, resume=True)
    assert_trees_close(policy, training.load_policy(unbroken))


def test_nothing_of_the_users_own_is_written_over_or_deleted(tmp_path, unbroken):
    for name in ("recipe.toml", "checkpoints/7.npz", "policy.npz", "run.json"):
        (mine := tmp_path / name.replace("/", "-") / name).parent.mkdir(parents=True)
        mine.write_text("mine")
        folder = tmp_path / name.replace("/", "-")
        for how in ({}, {"resume": True}, {"overwrite": True}):
            with pytest.raises(jaxsim.InputError, match="is no run folder"):
                training.train(RECIPE, folder, **how)
        assert len(list(folder.iterdir())) == 1
        assert mine.read_text() == "mine"

    run = copy_of(unbroken, tmp_path / "run").parents[1]
    shutil.copy(run / "checkpoints" / "6.npz", run / "checkpoints" / "99.npz")
    own = ["notes.txt", "checkpoints/best.npz", "tensorboard/events.out.tfevents.1.mine"]
    own += ["inputs/0123456789ab/city.net.xml", "policy.mine.onnx"]
    training.export_onnx(training.load_policy(run), training.load_env(run), run / "policy.onnx")
    shutil.copy(run / "policy.onnx", run / "policy.best.onnx")
    for path in (run / name for name in own):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
    training.train(RECIPE, run, overwrite=True)
    assert [x.name for x in checkpoints.list_stored(run / "checkpoints")] == ["6.npz", "5.npz"]
    assert [(run / name).read_text() for name in own] == ["mine"] * 5
    assert not (run / "policy.onnx").exists()
    assert (run / "policy.best.onnx").exists()


def test_a_run_is_not_resumed_to_fewer_steps_than_it_has_run(tmp_path, unbroken):
    copy_of(unbroken, tmp_path)
    with pytest.raises(jaxsim.InputError, match="already 384 steps in"):
        training.train(RECIPE.model_copy(update={"steps": 100}), tmp_path, resume=True)
    assert (tmp_path / "recipe.toml").read_bytes() == (unbroken / "recipe.toml").read_bytes()


def test_a_run_takes_its_files_with_it_and_notices_one_that_has_changed(tmp_path, unbroken):
    def folder_for(**changes):
        recipe = training.Recipe(
            **SETTINGS | {"env": {"map": str(net), "num_traffic": 2} | changes} | first
        )
        return RunFolder(tmp_path / "run", RunInputs(recipe, read_scenario(recipe)))

    net, first = write(tmp_path, name="Straße 1.net.xml"), {"initial_policy": str(tmp_path / "run")}
    copy_of(unbroken, tmp_path / "run")
    write(tmp_path, "<routes/>", "part.rou.xml")
    whole = write(tmp_path, '<routes><include href="part.rou.xml"/></routes>', "day.rou.xml")
    folder_for(demand=str(whole)).add({"updates": 1, "agent_steps": 1})  # over its initial policy
    recipe = training.load_recipe(moved := shutil.copytree(tmp_path / "run", tmp_path / "moved"))
    scenario = read_scenario(recipe)
    assert Path(scenario.map).is_relative_to(moved)
    assert scenario.demand == (whole,)
    assert Path(scenario.map).read_bytes() == net.read_bytes()
    assert Path(recipe.initial_policy).read_bytes() == (unbroken / "policy.npz").read_bytes()

    write(tmp_path, net.read_text().replace("13.89", "20"), net.name)
    first = {"initial_policy": recipe.initial_policy}
    shutil.copytree(unbroken / "checkpoints", tmp_path / "run" / "checkpoints", dirs_exist_ok=True)
    changed = folder_for(demand=str(whole))
    with pytest.raises(jaxsim.InputError, match="was trained with map = inputs/"):
        changed.claim(overwrite=False, resume=True)
    changed.release()
    changed.add({"updates": 1, "agent_steps": 1})
    assert len(list((tmp_path / "run" / "inputs").glob("*/*.xml"))) == 1


def test_tensorboard_gets_what_the_lines_hold(unbroken):
    from tensorboardX.proto.event_pb2 import Event

    (file,) = (unbroken / "tensorboard").iterdir()
    data, found = file.read_bytes(), {}
    while data:  # each record: a length, its checksum, an event, its checksum
        size = int.from_bytes(data[:8], "little")
        event, data = Event.FromString(data[12 : 12 + size]), data[16 + size :]
        found.update((event.step, x.simple_value) for x in event.summary.value if x.tag == "loss")
    assert found == pytest.approx({x["agent_steps"]: x["loss"] for x in rows_of(unbroken)})
    assert (unbroken / "curves.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("hosts", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_four_devices_learn_what_one_does(tmp_path, unbroken, hosts):
    train = ["-m", "jaxsim", "train", "small.toml", "--out", "run", "--json"]
    train += ["--devices", "4"]  # refused if there are fewer
    with socket.create_server(("127.0.0.1", 0)) as free:
        meet = f"--coordinator 127.0.0.1:{free.getsockname()[1]} --hosts 2 --host".split()
    flags = [[]] if hosts == 1 else [[*meet, "0"], [*meet, "1"]]
    jobs = [started(tmp_path, *train, *x, JAX_NUM_CPU_DEVICES=str(4 // hosts)) for x in flags]
    try:
        results = [json.loads(job.communicate(timeout=300)[0]) for job in jobs]
        assert [job.returncode for job in jobs] == [0] * hosts
    finally:
        for job in jobs:
            job.kill()
    run = tmp_path / "run"
    assert {x["agent_steps"] for x in results} == {rows_of(unbroken)[-1]["agent_steps"]}
    assert_trees_close(training.load_policy(run), training.load_policy(unbroken), atol=2e-5)
    # Adam would hide a gradient that is too large by the count of devices.
    for ours, theirs in zip(rows_of(run), rows_of(unbroken), strict=True):
        assert ours == pytest.approx(theirs, rel=1e-3, abs=1e-5)

    longer = RECIPE.model_copy(update={"steps": 7 * 64})
    with warnings.catch_warnings(action="error"):  # its worlds fit too
        training.train(longer, run, resume=True)  # on one device
    assert [row["updates"] for row in rows_of(run)] == [*range(1, 8)]
