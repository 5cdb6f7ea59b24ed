"""Guards the speed with no clock: by each compiled workload's size and working memory."""

import re

import jax
import pytest

import jaxsim
from jaxsim.cli.bench import WORLDS
from jaxsim.cli.bench.timing import run_steps
from tests.support import KEY

pytestmark = pytest.mark.as_shipped

# Kernels, and bytes of working memory for each vehicle, about a tenth over what they take.
BUDGETS = {
    "lane-follow": (300, 1800),
    "self-play": (470, 335),
    "wide": (415, 185),
    "traffic": (1075, 1450),
    "camera": (480, 66_000),
}
# Later versions keep more arrays apart.
LEEWAY = 1 if jax.__version_info__ < (0, 11) else 1.45


def compiled(batch, steps=2):
    start = jax.eval_shape(batch.reset, KEY)
    actions = jax.eval_shape(jax.vmap(batch.sample_action), jax.random.split(KEY, steps))
    return jax.jit(run_steps, donate_argnums=1).lower(batch, start, actions).compile()


def working_bytes(program, batch):
    return program.memory_analysis().temp_size_in_bytes / batch.num_envs / batch.model.layout.total


@pytest.mark.parametrize("name", BUDGETS)
@pytest.mark.long
def test_a_workload_keeps_to_its_budget(name):
    batch = jaxsim.VecEnv(jaxsim.make(f"bench/{name}"), WORLDS[f"bench/{name}"])
    with jax.enable_x64(), jax.numpy_dtype_promotion("standard"):  # or no float64 could show
        program = compiled(batch)
    text, (kernels, memory) = program.as_text(), BUDGETS[name]
    assert not re.findall(r"f64\[\d[\d,]*\]", text)
    assert text.count(" fusion(") <= kernels * LEEWAY
    assert working_bytes(program, batch) <= memory * LEEWAY


def test_a_crowded_world_holds_no_table_of_pairs():
    builder = jaxsim.RoadBuilder()
    builder.road("long", lanes=4).straight(4000)
    batch = jaxsim.VecEnv(jaxsim.make(builder.build(), num_agents=1024, respawn=True), 1)
    assert not re.findall(r"\[(?:\d+,)*1024,1024[,\]]", compiled(batch).as_text())


def test_a_longer_rollout_takes_no_more_memory_and_reuses_its_state():
    batch = jaxsim.VecEnv(jaxsim.make("straight", sensors=["ego"]), 256)
    short, long = (compiled(batch, steps).memory_analysis() for steps in (2, 2000))
    assert long.temp_size_in_bytes <= short.temp_size_in_bytes + 8 * 2000  # the counts of each step
    state = jax.tree.leaves(jax.eval_shape(batch.reset, KEY)[0])
    assert long.alias_size_in_bytes >= sum(x.size * x.dtype.itemsize for x in state)
