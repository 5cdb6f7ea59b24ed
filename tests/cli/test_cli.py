import json
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import jax
import pytest
from PIL import Image
from PIL.PngImagePlugin import PngInfo

import jaxsim
from jaxsim.cli import main
from jaxsim.cli.bench import timing
from jaxsim.cli.bench.profiling import profile_stages
from jaxsim.ops.stages import stage
from jaxsim.viz.scenery import RED
from tests.support import KEY, write

STORED_RUN = Path(__file__).parents[1] / "formats" / "v1" / "run"


@pytest.fixture
def command(capsys, tmp_path, monkeypatch, lax_promotion):
    monkeypatch.chdir(tmp_path)
    write(tmp_path)

    def run(line):
        assert main([*line.split(), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return run


@pytest.mark.long
def test_train_then_eval_from_another_folder(command, tmp_path, monkeypatch, capsys):
    line = (
        "train quickstart --map tiny.net.xml --steps 1000 --envs 8 --set max_steps=20 --out runs/a"
    )
    trained = command(line)
    run = tmp_path / "runs" / "a"
    assert {x.name for x in run.iterdir()} == {
        ".lock",
        "run.json",
        "inputs",
        "recipe.toml",
        "scenario.toml",
        "metrics.jsonl",
        "policy.npz",
        "checkpoints",
        "tensorboard",
        "curves.png",
    }
    rows = [json.loads(row) for row in (run / "metrics.jsonl").read_text().splitlines()]
    assert len(rows) == 4
    assert rows[-1]["agent_steps"] == trained["agent_steps"] > 900

    policy = (run / "policy.npz").read_bytes()
    assert main(line.split()) == 2
    assert "--overwrite" in capsys.readouterr().err
    assert main([*line.split(), "--overwrite", "--set", "sensors=[]"]) == 2
    assert (run / "policy.npz").read_bytes() == policy
    assert (run / "metrics.jsonl").read_text()

    monkeypatch.chdir(tmp_path / "runs")
    original = (tmp_path / "tiny.net.xml").rename(tmp_path / "moved.net.xml")
    (copy,) = run.glob("inputs/*/tiny.net.xml")
    assert copy.read_bytes() == original.read_bytes()
    scores = command("eval a --episodes 8 --out a/clip.gif")
    assert scores["map"] == str(copy)
    assert scores["mean_steps"] <= 20
    assert (run / "clip.gif").read_bytes().startswith(b"GIF")
    assert command("export a")["files"] == ["a/policy.onnx"]
    assert (run / "policy.onnx").is_file()
    assert command("train a/recipe.toml --out b")["mean_return"] == trained["mean_return"]


def test_run_reports_rates_and_saves_only_failures(command, tmp_path):
    line = "run loop --episodes 20 --failures 3 --policy {0} --out {0}.html"
    good, bad = (command(line.format(x)) for x in ("autopilot", "random"))
    assert (good["success_rate"], good["collision_rate"], good["off_road_rate"]) == (1, 0, 0)
    assert bad["success_rate"] == 0
    assert bad["off_road_rate"] > 0.5
    assert (good["failures"], good["replay"]) == ([], None)
    assert [title.partition(":")[0] for title in bad["failures"]] == [
        f"world {n}" for n in range(3)
    ]
    assert [path.name for path in tmp_path.glob("*.html")] == ["random.html"]


def test_list_names_what_the_other_commands_take(command):
    found = command("list")
    assert {"loop", "town", "bench/wide"} <= set(found["scenarios"])
    assert set(found["policies"]) == {"intersection", "merge", "roundabout", "town"}
    assert set(found["policies"]) < set(found["recipes"])
    assert "quickstart" in found["recipes"]


def test_map_summarises_and_draws(command, tmp_path, capsys):
    summary = command("map tiny.net.xml")
    assert (summary["lanes"], summary["junctions"], summary["dead_ends"]) == (7, 1, 2)
    assert (tmp_path / "tiny.png").read_bytes().startswith(b"\x89PNG")
    assert main(["map", "loop"]) == 0
    assert "lane km" in capsys.readouterr().out


@pytest.mark.parametrize(("name", "has_signals"), [("town", True), ("loop", False)])
def test_a_maps_picture_marks_its_signals(command, tmp_path, name, has_signals):
    picture = Image.open(tmp_path / command(f"map {name}")["picture"]).convert("RGB")
    assert (RED in {colour for _, colour in picture.getcolors(1 << 24)}) == has_signals


def test_tracks_given_as_a_map_are_named_as_such(tmp_path, capsys):
    assert main(["map", str(write(tmp_path, "id,time,x,y", "a.csv"))]) == 2
    assert "a.csv: a table of tracks holds no map" in capsys.readouterr().err


def test_no_default_name_replaces_a_file_of_the_users(command, tmp_path, capsys):
    assert [command("map tiny.net.xml")["picture"] for _ in range(2)] == ["tiny.png"] * 2
    picture, notes = Image.open(tmp_path / "tiny.png"), PngInfo()
    for key, text in picture.info.items():
        notes.add_text(key, text)
    picture.putpixel((0, 0), (1, 2, 3))
    picture.save(tmp_path / "tiny.png", pnginfo=notes)  # as an editor would, with its notes
    own = [
        tmp_path / "tiny.png",
        write(tmp_path, "x", "tiny-2.png"),
        write(tmp_path, "x", "merge.onnx"),
    ]
    before = [path.read_bytes() for path in own]
    assert command("map tiny.net.xml")["picture"] == "tiny-3.png"
    assert main(["export", "merge"]) == 2
    assert "not written by jaxsim" in capsys.readouterr().err
    assert [path.read_bytes() for path in own] == before


def test_overwrite_without_out_spares_another_run_of_the_same_name(command, tmp_path, capsys):
    for folder in ("runs/a", "exp/a"):
        shutil.copytree(STORED_RUN, tmp_path / folder)
    write(tmp_path / "exp", 'scenario = "straight"', "a.toml")
    before = {x: x.read_bytes() for x in tmp_path.glob("*/a/*.*")}
    for source in ("exp/a", "exp/a.toml"):
        assert main(["train", source, "--overwrite"]) == 2
        assert "runs/a holds another run" in capsys.readouterr().err
    assert {x: x.read_bytes() for x in tmp_path.glob("*/a/*.*")} == before


@pytest.mark.long
def test_bench_counts_only_agents_that_act(command):
    result = command("bench lane-follow --envs 64 --set max_steps=4 --trace trace")
    shares = result["stages"]
    assert sum(shares.values()) == pytest.approx(1)
    assert shares["traffic_ratio"] == 0
    assert min(shares[f"{x}_ratio"] for x in ("control", "lookup", "sensors", "reset")) > 0
    assert result["bytes_per_world"] > 3 * 33 * 5 * 4
    assert list(Path("trace").rglob("*.xplane.pb"))
    assert result["agent_steps"] == 64 * 40
    assert result["agent_steps_per_second"] > 0


def test_a_loop_that_xla_makes_one_kernel_of_counts_for_its_stage_or_is_refused():
    def loop(x):
        return jax.lax.fori_loop(0, 100_000, lambda _, x: jax.numpy.sin(x) + 1, x)

    def profile(function):
        compiled = jax.jit(function).lower(1.0).compile()
        run = SimpleNamespace(
            compiled=compiled, prepared=lambda: lambda: compiled(1.0).block_until_ready()
        )
        return profile_stages(run)

    assert profile(stage("dynamics")(loop))["dynamics_ratio"] > 0.5
    with pytest.raises(jaxsim.InputError, match="one kernel"):
        profile(loop)


def test_the_benchmark_loop_computes_the_observation_on_every_step():
    def inside_loop(sensors):
        batch = jaxsim.VecEnv(jaxsim.make("loop", sensors=sensors), 2)
        actions = jax.vmap(batch.sample_action)(jax.random.split(KEY, 5))
        program = jax.jit(timing.run_steps).lower(batch, jax.eval_shape(batch.reset, KEY), actions)
        body, _, _ = program.compile().as_text().partition("\nENTRY")
        return body.count("f32[2,1,77]")

    assert inside_loop({"waypoints": {"count": 77}}) > 0 == inside_loop([])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("run lop", "did you mean 'loop'"),
        ("run absent.net.xml", "absent.net.xml: cannot be read"),
        ("run loop --set num_agent=3", "did you mean 'num_agents'"),
        ("run loop --episodes 0", "--episodes"),
        ("run loop --out clip.avi", "clip.avi: a replay is written as .html, .gif, .mp4"),
        ("run loop --failures", "--failures needs --out"),
        ("export merge --out model.pt", "ends in .onnx"),
        ("export merge --scenario loop", "other observations"),
        ("map broken.xml", "broken.xml: not well-formed"),
        ("map loop --out picture.xyz", "picture.xyz: cannot be written"),
        ("train quikstart", "did you mean 'quickstart'"),
        ("train broken.toml", "broken.toml: ppo: unknown key 'epoch'"),
        ("train quickstart --out broken.xml/run", "cannot be written"),
        ("eval nowhere", "unknown driver 'nowhere'"),
        ("eval runs/nowhere", "nowhere: cannot be read"),
        ("eval broken.xml", "broken.xml: damaged"),
        ("bench nothing", "unknown scenario"),
        ("bench lane-follow --envs 1e12", "num_envs"),
        ("bench --target t5", "invalid choice"),
        ("bench --target h100 --profile", "runs nothing"),
        ("bench --recipe town", "--recipe needs --target"),
        ("train quickstart --trainer brax --precision bfloat16", "float32"),
        ("fly", "invalid choice"),
    ],
)
def test_a_mistake_gives_one_line_and_a_failing_exit(command, tmp_path, capsys, line, cause):
    write(tmp_path, "<net><edge", "broken.xml")
    write(tmp_path, 'scenario = "loop"\nppo.epoch = 2', "broken.toml")
    assert main(line.split()) == 2
    out, err = capsys.readouterr()
    assert not out
    assert err.count("\n") == 1
    assert cause in err


def test_the_real_process_prints_no_traceback():
    done = subprocess.run(
        [sys.executable, "-m", "jaxsim", "map", "absent.xml"], capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr == "jaxsim: absent.xml: cannot be read (No such file or directory)\n"


@pytest.mark.long
def test_a_shipped_policy_drives_a_town_that_it_has_not_seen(command):
    scores = command("eval town --map town:3 --episodes 512 --seed 5")  # a jam fails many
    assert scores["success_rate_low"] < scores["success_rate"]
    assert scores["success_rate"] >= 0.9
    assert scores["map"] == "town:3"
    assert 0.7 < scores["driving_score"] < 1
