"""Made-up scenes, written as Waymo's: preparing them, and their pools, scores and submissions."""

import csv
import json
import os
import shutil
import sqlite3
from dataclasses import replace
from functools import cache
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxsim
from jaxsim import InputError, training
from jaxsim.cli import main
from jaxsim.datasets import converting, store, workers
from jaxsim.datasets.selection import SceneSettings, open_data_set
from jaxsim.logs import facts
from jaxsim.logs.made_up import make_scene
from jaxsim.logs.waymo.messages import load_messages
from jaxsim.scenario.reading import load_scenario
from jaxsim.training.evaluation.rounds import Rounds
from jaxsim.training.run import streaming
from tests.logs.writers import write_waymo
from tests.support import KEY, assert_trees_close

IDS = ["=1+1", *(f"made-up-{seed}" for seed in range(1, 5))]
SMALL = {"num_agents": 8, "sensors": ["ego", "route"], "scenes": {"pool": 2}}
SAMPLES = Path(os.environ.get("JAXSIM_LOG_SAMPLES", "/nowhere"))


@cache
def get_scene(number):
    scene = make_scene(number, small=True)
    dark = replace(scene.map, lights=()) if number == 3 else scene.map
    return replace(scene, id=IDS[number], map=dark)


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("logs")
    write_waymo(folder / "a.tfrecord", map(get_scene, range(3)))
    write_waymo(folder / "b.tfrecord-00001-of-00002", map(get_scene, (3, 4)))
    return folder


@pytest.fixture(scope="module")
def prepared(logs, tmp_path_factory):
    out = tmp_path_factory.mktemp("prepared")
    assert jaxsim.prepare_scenes(logs, out, **SMALL) == {"scenes": 5, "skipped": []}
    return out


@pytest.fixture(scope="module")
def env(prepared):
    return jaxsim.make("logs", map=prepared, **SMALL)


def list_ids(folder, **chosen):
    return [x.id for x in open_data_set([folder], SceneSettings(**chosen)).scenes]


def test_preparing_goes_on_after_a_kill_and_lists_what_is_damaged(logs, tmp_path, monkeypatch):
    own, out = shutil.copytree(logs, tmp_path / "logs"), tmp_path / "out"
    content = bytearray((own / "a.tfrecord").read_bytes())
    content[len(content) // 2] ^= 1
    (own / "a.tfrecord").write_bytes(content)
    (own / "c.tfrecord").write_bytes(b"")
    write_waymo(own / "d.tfrecord", [replace(get_scene(1), id=IDS[0])])
    write_waymo(own / "e.tfrecord", [get_scene(2)])
    convert, seen = converting.convert_scene, []

    def stop_once(scene, *more):
        seen.append(scene.id)
        if len(seen) == 3:
            raise KeyboardInterrupt
        return convert(scene, *more)

    monkeypatch.setattr(converting, "convert_scene", stop_once)
    monkeypatch.setattr(workers, "SAVED_EVERY", 0)
    quick = {"replay": {"take_over": "any"}}  # which derives no tables
    with pytest.raises(KeyboardInterrupt):
        jaxsim.prepare_scenes(own, out, **quick)
    with pytest.raises(InputError, match="only partly prepared"):
        jaxsim.make(out)
    (own / "e.tfrecord").unlink()
    found = jaxsim.prepare_scenes(own, out, **quick)
    assert seen == [IDS[n] for n in (0, 2, 3, 3, 4, 0)]
    assert found["scenes"] == 4
    causes = (
        "a.tfrecord: the record",
        "c.tfrecord: the file is empty",
        "d.tfrecord: another scene",
    )
    assert [x in line for x, line in zip(causes, found["skipped"], strict=True)] == [True] * 3

    shutil.copyfile(logs / "a.tfrecord", own / "a.tfrecord")
    (own / "c.tfrecord").unlink()
    (own / "d.tfrecord").unlink()
    assert jaxsim.prepare_scenes(own, out, **quick) == {"scenes": 5, "skipped": []}
    with pytest.raises(InputError, match=r"prepared with seconds = 0\.0, not 4"):
        jaxsim.prepare_scenes(own, out, seconds=4, **quick)


@pytest.mark.long
def test_several_processes_prepare_what_one_does(logs, prepared, tmp_path):
    jaxsim.prepare_scenes(logs, tmp_path, workers=2, **SMALL)
    both = [jaxsim.make("logs", map=folder, **SMALL) for folder in (prepared, tmp_path)]
    assert_trees_close(*both, atol=1e-4)


def test_a_log_that_is_renamed_or_copied_keeps_its_scenes(tmp_path):
    write_waymo(tmp_path / "a.tfrecord", [get_scene(1)])
    assert list_ids(tmp_path) == [IDS[1]]
    shutil.copyfile(
        (tmp_path / "a.tfrecord").rename(tmp_path / "b.tfrecord"), tmp_path / "c.tfrecord"
    )
    assert list_ids(tmp_path) == [IDS[1]]
    assert not open_data_set([tmp_path], SceneSettings()).skipped


def test_a_large_write_does_not_lock_out_the_jobs_that_it_waits_for(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "PATIENCE", 0.1)
    with store.opening(file := tmp_path / "tables.sqlite") as writer:
        writer.executemany(
            "INSERT INTO contents VALUES (?, ?)", [(n, bytes(1 << 20)) for n in range(64)]
        )
        with store.opening(file) as reader:
            assert reader.execute("SELECT count(*) FROM contents").fetchone() == (0,)


def test_a_runs_choice_of_scenes_holds_only_for_the_same_data(prepared, logs, tmp_path):
    chosen = {"limit": 3, "digest": open_data_set([prepared], SceneSettings(limit=3)).digest}
    stored = load_scenario("logs", {"map": str(prepared), "scenes": chosen}).as_toml()
    (file := tmp_path / "scenario.toml").write_text(stored, encoding="utf-8")

    def count(**changes):
        return len(load_scenario(file, changes).open_data_set().scenes)

    assert count(map=shutil.copytree(prepared, tmp_path / "moved")) == 3
    assert count(scenes={"limit": 4}) == 4
    assert count(map=logs / "b.tfrecord-00001-of-00002", scenes={"signals": True}) == 1


def test_scenes_are_chosen_by_id_and_by_their_facts(prepared):
    recordings = {id: get_scene(number).recording for number, id in enumerate(IDS)}
    most = max(map(facts.count_agents, recordings.values()))
    busiest = [id for id, x in recordings.items() if facts.count_agents(x) == most]
    assert len(busiest) < len(IDS)
    assert list_ids(prepared, agents=most) == busiest
    assert list_ids(prepared, signals=False) == [IDS[3]]
    assert list_ids(prepared, signals=True, limit=2) == IDS[:2]
    assert list_ids(prepared, ids=[IDS[4], IDS[1]], tracks=[12, 12]) == [IDS[1], IDS[4]]
    with pytest.raises(InputError, match="did you mean 'made-up-4'"):
        list_ids(prepared, ids="made-up-44")
    with pytest.raises(InputError, match="none of the 5 scenes"):
        list_ids(prepared, agents=100)


def test_pools_hold_every_scene_in_arrays_of_the_same_shapes(env):
    pools = [env.load_pool(number) for number in range(env.num_pools)]
    assert (env.num_scenes, env.num_pools) == (5, 3)
    assert {id for pool in pools for id in pool.maps} == set(IDS)
    for pool in pools:
        assert jax.tree.structure(pool) == jax.tree.structure(env)
        assert list(map(np.shape, jax.tree.leaves(pool))) == list(
            map(np.shape, jax.tree.leaves(env))
        )


@pytest.mark.long
def test_a_scene_in_a_pool_is_the_scene_built_as_any_map_is(prepared):
    """Every sensor's layer, the signals and the replay must survive being moved in the tables."""
    sensors = {"ego": {}, "signal": {}, "route": {}, "segments": {"count": 8}}
    sensors |= {"lidar": {"rays": 8}, "camera": {"size": 32, "scale": 2.0}}
    sensors |= {"front_camera": {"size": (18, 32), "z": 3}}
    settings = {"num_agents": 8, "sensors": sensors, "action": "continuous"}
    pooled = jaxsim.make(prepared, **settings, scenes={"pool": 3})
    scenes = list(map(get_scene, range(5)))
    whole = jaxsim.make(prepared, **settings, map_weights=[1] * 5)
    assert whole.model.scenes.entries is None

    @jax.jit
    def play(env, map):
        # With no route, a path would fork by a hash of the lane's number, which a pool changes.
        road, lanes = env.road, env.road.tables.lanes
        forks = {x: getattr(lanes, x)[:, :1].repeat(16, axis=1) for x in ("turns", "wandering")}
        road = road.replace(tables=road.tables.replace(lanes=lanes.replace(**forks)))
        env = jaxsim.Env(env.model.replace(road=road))

        def step(state, _):
            state, ts = env.step(state, env.recorded_action(state))
            return state, (ts.obs, ts.reward, ts.events, state.agents.x)

        return jax.lax.scan(step, env.reset(KEY, {"map": map})[0], length=60)[1]

    compiles = []
    for number in range(pooled.num_pools):
        pool = pooled.load_pool(number)
        for place, id in enumerate(pool.maps):
            assert_trees_close(play(pool, place), play(whole, IDS.index(id)), atol=1e-4)
            assert pool.track_ids[place] == tuple(
                x.id for x in scenes[IDS.index(id)].recording.tracks
            )
            compiles.append(play._cache_size())
    assert set(compiles) == {2}


def test_an_interface_that_cannot_swap_pools_refuses_several(env):
    with pytest.raises(InputError, match="would see only 2 of the 5 scenes"):
        jaxsim.HostEnv(env)


def test_an_evaluation_visits_each_scene_once_and_writes_its_row(prepared, tmp_path, capsys):
    line = f"run logs --map {prepared} --policy recording --rows {tmp_path}/rows.csv --json"
    keys = ["num_agents=8", "sensors=['ego', 'route']", "scenes.pool=2"]
    assert main([*line.split(), *(f"--set={key}" for key in keys)]) == 0
    scores = json.loads(capsys.readouterr().out)
    rows = list(csv.DictReader((tmp_path / "rows.csv").read_text(encoding="utf-8").splitlines()))
    assert [row["scene"] for row in rows] == ["'=1+1", *IDS[1:]]
    moving = [facts.count_agents(get_scene(number).recording) for number in range(5)]
    assert [int(row["episodes"]) for row in rows] == moving
    assert (scores["scenes"], scores["episodes"]) == (5, sum(moving))
    assert scores["mean_displacement"] < 0.3
    assert scores["collision_rate"] + scores["off_road_rate"] + scores["red_light_rate"] == 0


@pytest.mark.parametrize("num_envs", [None, 1, 3])
def test_rounds_visit_the_scenes_equally_often_whatever_their_size(env, num_envs):
    rounds = list(Rounds.plan(env.load_pool(1), 100, 8, num_envs))
    numbers = np.concatenate([x.numbers[x.scenes >= 0] for x in rounds])
    assert sorted(numbers) == list(range(15))
    for own in rounds:
        ids = np.array(env.load_pool(own.pool).maps)[own.maps[own.scenes >= 0]]
        assert ids.tolist() == [IDS[n // 3] for n in own.numbers[own.scenes >= 0]]


@pytest.mark.long
def test_realism_puts_the_log_first_then_the_autopilot_then_random_actions(env):
    found = [
        training.measure_realism(env, x, rollouts=2) for x in ("recording", "autopilot", "random")
    ]
    for name in ("ade", "fde", "min_ade", "mean_distance"):
        assert found[0][name] < found[1][name] < found[2][name], name
    assert found[2]["min_ade"] < found[2]["ade"]
    assert found[0]["at_fault_collision_rate"] == 0
    assert found[2]["at_fault_collision_rate"] > 0


def read_submission(path):
    found = load_messages()["Submission"].FromString(path.read_bytes())
    return found, {
        scene.id: np.array(
            [[[x.x, x.y, x.z, x.heading] for x in one.trajectories] for one in scene.joint_scenes]
        )
        for scene in found.rollouts
    }


@pytest.mark.long
def test_a_submission_has_every_present_object_and_knows_nothing_of_the_future(tmp_path):
    scene = get_scene(1)
    tracks = [replace(x, y=x.y + 5 * (x.time > 1.01)) for x in scene.recording.tracks]
    lights = [replace(x, letters=x.letters[:11] + "G" * 80) for x in scene.map.lights]
    other = replace(scene, recording=replace(scene.recording, tracks=tracks))
    other = replace(other, map=replace(scene.map, lights=tuple(lights)))
    found = []
    for name, one in (("a", scene), ("b", other)):
        write_waymo(log := tmp_path / f"{name}.tfrecord", [one])
        about, out = {"account_name": "a@example.org"}, tmp_path / f"{name}.binproto"
        assert training.export_submission("autopilot", log, out, about=about, sensors=["ego"]) == [
            out
        ]
        found.append(read_submission(out))
    (submission, poses), present = found[0], [x for x in scene.recording.tracks if 1.0 in x.time]
    assert (submission.submission_type, submission.account_name) == (1, "a@example.org")
    assert [x.id for x in submission.rollouts[0].joint_scenes[31].trajectories] == [
        int(x.id) for x in present
    ]
    assert poses[scene.id].shape == (32, len(present), 4, 80)
    soon = [[np.interp(1.1, x.time, v) for v in (x.x, x.y, x.z)] for x in present]
    assert poses[scene.id][0, :, :3, 0] == pytest.approx(np.array(soon), abs=0.2)
    assert poses[scene.id][:, :, :2, -1].std(axis=0).max() > 1
    assert found[1][1][scene.id] == pytest.approx(poses[scene.id], abs=1e-3)


@pytest.mark.slow
@pytest.mark.skipif(not SAMPLES.is_dir(), reason="JAXSIM_LOG_SAMPLES names no folder")
def test_a_submission_has_the_structure_of_waymos_example(tmp_path):
    log, out = SAMPLES / "motion_data_one_scenario.tfrecord", tmp_path / "ours.binproto"
    training.export_submission("recording", log, out, sensors=["ego"])
    (ours, poses), (theirs, expected) = map(
        read_submission, (out, SAMPLES / "test_submission.binproto")
    )
    assert {id: x.shape for id, x in poses.items()} == {id: x.shape for id, x in expected.items()}
    first = [x.rollouts[0].joint_scenes[0].trajectories for x in (ours, theirs)]
    assert [x.id for x in first[0]] == [x.id for x in first[1]]
    assert ours.submission_type == theirs.submission_type


def make_recipe(folder, **changes):
    sizes = {"steps": 7 * 8 * 8 * 48, "num_envs": 8, "pool_steps": 8, "checkpoint_seconds": 0}
    learners = {"network": {"hidden": [8], "sets": []}, "cloning": {"steps": 3 * 8 * 8 * 48}}
    ppo = {"rollout_steps": 48, "minibatches": 2, "epochs": 1}
    return training.load_recipe(
        "logs", **sizes | learners | changes, ppo=ppo, env=SMALL | {"map": str(folder)}
    )


@pytest.mark.long
def test_training_streams_pools_after_cloning_and_resumes_exactly(
    prepared, tmp_path, lax_promotion
):
    from jaxsim.training.algorithms.loop import Loop

    data, compiled, rows = shutil.copytree(prepared, tmp_path / "data"), Loop.run._cache_size(), []
    whole = training.train(make_recipe(data), tmp_path / "whole", progress=rows.append)
    assert Loop.run._cache_size() == compiled + 2  # one for cloning, and one for PPO
    assert [row["progress"] for row in rows] == pytest.approx(np.arange(1, 11) / 10)
    assert 0 < rows[-1]["reference_kl"] < 0.1
    assert not list((tmp_path / "whole").rglob("*.sqlite"))

    def stop(row, policy):
        if row["updates"] in (2, 5):  # at a swap, and between two
            raise KeyboardInterrupt

    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            training.train(make_recipe(data), tmp_path / "broken", callback=stop, resume=True)
    moved = data.rename(tmp_path / "moved")
    assert_trees_close(
        training.train(make_recipe(moved), tmp_path / "broken", resume=True), whole, atol=0
    )

    with sqlite3.connect(moved / "scenes.sqlite") as database:
        database.execute("DELETE FROM scenes WHERE id = ?", (IDS[2],))
    with pytest.raises(InputError, match="no longer holds the scenes"):
        training.train(training.load_recipe(tmp_path / "broken"), tmp_path / "broken", resume=True)


def test_hosts_take_separate_shares_that_cover_the_data_set(prepared, monkeypatch):
    monkeypatch.setattr(jax, "process_count", lambda: 2)
    env, shares = jaxsim.make("logs", map=prepared, **SMALL), []
    for host in range(2):
        monkeypatch.setattr(jax, "process_index", lambda host=host: host)
        stream = streaming.PoolStream(make_recipe(prepared), env)
        shares.append([stream.find_pool(update) for update in range(0, 12, 2)])
    epochs = np.reshape(np.transpose(shares), (3, 4))
    assert (np.sort(epochs) == np.arange(4)).all()
    assert len(np.unique(epochs, axis=0)) > 1


@pytest.mark.long
def test_a_policy_or_the_rules_drive_the_rest(prepared):
    settings = {"scenes": {"ids": IDS[1]}, "sensors": ["ego"], "ends": {"collision": False}}
    paths = []
    for rest in ({}, {"replay": {"reactive": True}}, {"traffic": {"policy": "town"}}):
        replay = {"take_over": "sdc"} | rest.get("replay", {})
        env = jaxsim.make(prepared, **settings | rest | {"replay": replay})

        def step(state, _, env=env):
            return env.step(state, env.recorded_action(state))[0], (state.vehicles, state.replay)

        cars, now = jax.lax.scan(step, env.reset(KEY)[0], length=30)[1]
        assert bool(now.driven[-1].any()) == bool(rest)
        present = np.asarray(cars.present[[0, -1], 1:].all(axis=0))
        moved = np.hypot(*(np.ptp(np.asarray(x)[:, 1:], axis=0) for x in (cars.x, cars.y)))
        paths.append(dict(zip(np.asarray(now.shown[0])[present], moved[present], strict=True)))
    standing = [track for track, metres in paths[0].items() if metres < 0.3]
    tracks = get_scene(1).recording.tracks
    parked = [x for x in standing if not facts.is_moving(tracks[x])]
    assert parked
    for other in paths[1:]:
        assert max(other[track] for track in parked) < 0.3
        assert max(other.values()) > 10
    assert max(abs(paths[1][x] - paths[2][x]) for x in paths[1].keys() & paths[2].keys()) > 0.5


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"num_traffic": 2}, "with this num_traffic, all 5 scenes must be held at once"),
        ({"scenes": {"agents": [1, "a"]}}, "scenes.agents: input should be a valid number"),
        ({"vehicle_class": "bus"}, "prepared for the vehicle class passenger"),
        ({"scenes": {"agents": [4, 2]}}, r"a range is \[lowest, highest\]"),
    ],
)
def test_settings_that_a_data_set_cannot_serve_are_refused(prepared, settings, cause):
    with pytest.raises(InputError, match=cause):
        jaxsim.make(prepared, **SMALL | settings)


@pytest.mark.parametrize("name", ["x.tfrecord", "x.pkl", "scenario_x.parquet", "out/scenes.sqlite"])
@pytest.mark.parametrize("content", [b"", b"not what its name says\n" * 50], ids=["empty", "wrong"])
def test_a_bad_file_gets_one_line_that_names_it(name, content, tmp_path, capsys):
    (path := tmp_path / name).parent.mkdir(exist_ok=True)
    path.write_bytes(content)
    assert main(["run", str(path.parent if "/" in name else path)]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert str(path) in line
