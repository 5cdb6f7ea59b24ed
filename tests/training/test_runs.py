"""Runs that are stopped, broken, resumed, and shared between devices."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys

import jax
import jax.numpy as jnp
import pytest
import tomli_w

import jaxsim
from jaxsim import training
from jaxsim.training import runs
from tests.support import assert_trees_close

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
    assert rows_of(folder) == rows_of(unbroken) and len(rows_of(folder)) == 6


def started(tmp_path, *arguments, **environment):
    (tmp_path / "small.toml").write_text(tomli_w.dumps(SETTINGS))
    command = [sys.executable, *arguments]
    return subprocess.Popen(command, cwd=tmp_path, env=os.environ | environment)


KILLED = """
import os, signal
from jaxsim import training

def kill(row):
    if row["updates"] == 4:  # its row is written, and its checkpoint is not
        os.kill(os.getpid(), signal.SIGKILL)

training.train(training.load_recipe("small.toml"), "run", progress=kill)
"""


def test_resuming_after_a_kill_gives_the_unbroken_run(tmp_path, unbroken):
    assert started(tmp_path, "-c", KILLED).wait(300) == -signal.SIGKILL
    run, heard = tmp_path / "run", []
    (run / "checkpoints" / "4.orbax-checkpoint-tmp").mkdir()
    with (run / "metrics.jsonl").open("a") as file:
        file.write('{"progr')
    training.train(training.load_recipe(run), run, resume=True, progress=heard.append)
    assert [row["updates"] for row in heard] == [4, 5, 6]
    assert_same_run(run, unbroken)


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
    assert (tmp_path / "checkpoints" / "3").is_dir() and signal.getsignal(2) == usual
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
    run = runs.Loop.run

    def poisoned(loop, env, learner, hyper, count):
        weight = jnp.float32(jnp.nan) if learner.updates == 2 else hyper.value_weight
        return run(loop, env, learner, hyper._replace(value_weight=weight), count)

    with (
        monkeypatch.context() as patch,
        pytest.raises(jaxsim.InputError, match="loss is not finite"),
    ):
        patch.setattr(runs.Loop, "run", poisoned)
        training.train(RECIPE, tmp_path)
    training.train(RECIPE, tmp_path, resume=True)
    assert_same_run(tmp_path, unbroken)


def test_a_damaged_checkpoint_is_named_and_the_one_before_serves(tmp_path, unbroken):
    training.train(RECIPE, tmp_path)
    shutil.rmtree(tmp_path / "checkpoints" / "6" / "pupils" / "d")
    with pytest.raises(jaxsim.InputError, match="6 is damaged"):
        training.train(RECIPE, tmp_path, resume=True)
    shutil.rmtree(tmp_path / "checkpoints" / "6")
    training.train(RECIPE, tmp_path, resume=True)
    assert_same_run(tmp_path, unbroken)


def test_a_recipe_of_the_users_own_is_not_written_over(tmp_path):
    (tmp_path / "recipe.toml").write_text(text := "# mine\n" + tomli_w.dumps(SETTINGS))
    for resume in (False, True):
        with pytest.raises(jaxsim.InputError, match=r"holds a run \(recipe.toml\)"):
            training.train(RECIPE, tmp_path, resume=resume)
    assert (tmp_path / "recipe.toml").read_text() == text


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
    train = ["-m", "jaxsim", "train", "small.toml", "--out", "run"]
    with socket.create_server(("127.0.0.1", 0)) as free:
        meet = f"--coordinator 127.0.0.1:{free.getsockname()[1]} --hosts 2 --host".split()
    flags = [[]] if hosts == 1 else [[*meet, "0"], [*meet, "1"]]
    jobs = [started(tmp_path, *train, *x, JAX_NUM_CPU_DEVICES=str(4 // hosts)) for x in flags]
    try:
        assert [job.wait(300) for job in jobs] == [0] * hosts
    finally:
        for job in jobs:
            job.kill()
    run = tmp_path / "run"
    assert '\\"shape\\": [4]' in (run / "checkpoints" / "6" / "worlds" / "_sharding").read_text()
    assert_trees_close(training.load_policy(run), training.load_policy(unbroken), atol=2e-5)
    # Adam would hide a gradient that is too large by the count of devices.
    for ours, theirs in zip(rows_of(run), rows_of(unbroken), strict=True):
        assert ours == pytest.approx(theirs, rel=1e-3, abs=1e-5)

    longer = RECIPE.model_copy(update={"steps": 7 * 64})
    training.train(longer, run, resume=True)  # on one device
    assert [row["updates"] for row in rows_of(run)] == [*range(1, 8)]
