"""Bad scenarios, arguments and command lines, each with the words that must refuse it."""

import contextlib
import io
import os
from functools import cache
from pathlib import Path

import jax
import numpy as np

import jaxsim
from jaxsim import cli, training

KEY = jax.random.key(0)


def scenario(content, name="s.toml", read=jaxsim.make):
    def case():
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        read(name)

    case.name = name
    return case


def recipe(content):
    return scenario(content, "r.toml", training.load_recipe)


def on_loop(lines):
    return scenario(f"map = 'loop'\n{lines}")


def made(**overrides):
    return lambda: jaxsim.make("loop", **overrides)


def pipe(name, read):
    return lambda: (os.mkfifo(name), read(name))


def loop_of_links():
    Path("round.toml").symlink_to("round.toml")
    jaxsim.make("round.toml")


def only_in_the_working_folder():
    Path("elsewhere").mkdir()
    Path("road").write_bytes((Path(__file__).parents[1] / "maps/samples/tee.net.xml").read_bytes())
    scenario("map = 'road'", "elsewhere/s.toml")()


@cache
def env(action="discrete"):
    return jaxsim.make("loop", num_agents=2, sensors=["ego"], action=action)


def traced(call, worlds=None, **more):
    """Only traces it, which is when arguments are checked."""

    def case():
        one = env(**more) if worlds is None else jaxsim.VecEnv(env(**more), worlds)
        jax.eval_shape(lambda: call(one, *one.reset(KEY)))

    return case


def stepped(given, **more):
    return traced(lambda env, state, _: env.step(state, given), **more)


def command(line):
    def case():
        with contextlib.redirect_stderr(io.StringIO()) as said:
            status = cli.main(line.split(" "))
        if status == 2 and said.getvalue().count("\n") == 1:
            raise jaxsim.InputError(said.getvalue().strip())

    return case


CASES = {
    "an empty scenario": (scenario(""), "map: this key is required"),
    "a truncated scenario": (scenario("map = 'lo"), "not valid TOML"),
    "a picture as a scenario": (scenario(b"\x89PNG\r\n\x1a\n\0\0"), "line 1 is not UTF-8"),
    "a vast scenario": (scenario("#" * (5 << 20)), "at most 4 MB"),
    "deep lists": (on_loop("noise = " + "[" * 100_000), "nested too deeply"),
    "a deep key": (on_loop("a" + ".a" * 500_000 + " = 1"), "nested too deeply"),
    "a long number": (on_loop("dt = " + "9" * 100_000), "not valid TOML"),
    "a version in words": (on_loop("version = 'one'"), "format version 'one'"),
    "a misspelt key": (on_loop("num_agent = 2"), "did you mean 'num_agents'"),
    "a misspelt inner key": (on_loop("traffic.densty = 1"), "did you mean 'density'"),
    "a misspelt map": (lambda: scenario("map = 'lop'")(), "did you mean 'loop'"),
    "a name in capitals": (on_loop("dynamics = 'DYNAMIC'"), "did you mean 'dynamic'"),
    "a misspelt sensor": (on_loop("sensors = ['lidr']"), "did you mean 'lidar'"),
    "a misspelt reward": (on_loop("reward.colision = 1"), "did you mean 'collision'"),
    "a step of nan": (on_loop("dt = nan"), "dt: .*finite"),
    "a far start": (on_loop("mission.start = { x = 1e30, y = 0 }"), "mission.start.x"),
    "a null in a map's name": (scenario('map = "a\\u0000b.xml"'), "embedded null"),
    "a long map name": (scenario(f"map = '{'a' * 5000}'"), "name too long"),
    "a missing home": (lambda: jaxsim.make("~no-such-user/s.toml"), "cannot be read"),
    "a null in a name": (lambda: jaxsim.make("a\0b.toml"), "embedded null"),
    "a long name": (lambda: jaxsim.make("a" * 5000 + ".toml"), "name too long"),
    "no name": (lambda: jaxsim.make(""), "name of a file is empty"),
    "a loop of links": (loop_of_links, "symbolic links"),
    "a pipe as a scenario": (pipe("p.toml", jaxsim.make), "not a file"),
    "a map beside the caller": (only_in_the_working_folder, "elsewhere/road: cannot be read"),
    "an empty recipe": (recipe(""), "scenario: this key is required"),
    "a misspelt recipe key": (recipe("scenario = 'loop'\nppo.epoch = 1"), "mean 'epochs'"),
    "a recipe's misspelt scenario": (recipe("scenario = 'merg'"), "did you mean 'merge'"),
    "a null in a recipe": (recipe('scenario = "a\\u0000.toml"'), "embedded null"),
    "a number as a recipe": (lambda: training.load_recipe(5), "not by 5"),
    "a list as a policy": (lambda: training.load_policy([]), "given by its path"),
    "a pipe as a policy": (pipe("p.npz", training.load_policy), "not a file"),
    "a pipe as a batch": (pipe("b.npz", training.SampleBatch.load), "not a file"),
    "a billion agents": (made(num_agents=10**9), "num_agents: .*65536"),
    "a billion drivers": (made(num_traffic=10**9), "num_traffic: .*8192"),
    "half an agent": (made(num_agents=1.5), "num_agents: .*integer"),
    "a car of no length": (made(vehicle={"length": 0}), "vehicle.length"),
    "a vast reward": (made(reward={"collision": 1e300}), "collision"),
    "a vast image": (made(sensors={"camera": {"size": 10**6}}), "camera.*4096"),
    "no worlds": (lambda: jaxsim.VecEnv(env(), 0), "num_envs must be a whole number"),
    "a name as an env": (lambda: jaxsim.VecEnv("loop", 2), "jaxsim.make"),
    "a billion worlds": (lambda: jaxsim.VecEnv(env(), 10**9).reset(KEY), "1,000,000,000 worlds"),
    "a seed as a key": (lambda: env().reset(0), "PRNG key"),
    "a vast seed": (lambda: training.evaluate(env(), "random", seed=2**32), "seed must be"),
    "a start on no map": (lambda: env().reset(KEY, jaxsim.Start(map=3)), "there is no map 3"),
    "too many actions": (stepped(np.zeros((3, 2), np.int32)), r"shape.*\(3, 2\)"),
    "floats as choices": (stepped(np.zeros((2, 2), np.float32)), "float32"),
    "words as actions": (stepped("left", action="continuous"), "must be numbers"),
    "no action": (stepped(None), "action"),
    "one world's actions": (stepped(np.zeros((2, 2), np.int32), worlds=3), r"\(3, 2, 2\)"),
    "a pair as a state": (traced(lambda e, *pair: e.step(pair, 0)), "not a tuple"),
    "a batch in one world": (traced(lambda b, s, _: b.env.observe(s), 3), "use a VecEnv"),
    "another's policy": (
        lambda: training.evaluate(env(), training.load_policy("merge"), as_trained=False),
        "other observations; they differ in neighbours",
    ),
    "no command": (command("fly"), "fly"),
    "a misspelt flag": (command("run loop --episode-count 2"), "--episode-count"),
    "a word as a count": (command("run loop --envs many"), "'many' is not a whole number"),
    "a setting with no value": (command("run loop --set dt"), "KEY=VALUE"),
    "a misspelt setting": (command("run loop --set max_step=5"), "did you mean 'max_steps'"),
    "a missing map": (command("map absent.net.xml"), "absent.net.xml: cannot be read"),
    "a missing policy": (command("eval absent.npz"), "absent.npz"),
    "a line break in a name": (command("map a\nb.xodr"), "cannot be read"),
    "too large a bench": (command("bench lane-follow --envs 1e9"), "1,000,000,000 worlds"),
    "too large a run": (command("train quickstart --envs 5e7 --out big"), "50,000,000"),
}
