import gc
import os

import jax
import pytest

# Nearly all the suite's time is compiling, and on jax 0.10 these flags cut that to a third.
# They are in the environment too, for the processes that tests start.
QUICK = "jax_disable_most_optimizations"
if jax.__version_info__ < (0, 11) and "XLA_FLAGS" not in os.environ:
    os.environ["XLA_FLAGS"] = (
        "--xla_cpu_use_fusion_emitters=false --xla_cpu_parallel_codegen_split_count=1"
    )
    os.environ[QUICK.upper()] = "1"
    jax.config.update(QUICK, True)
jax.config.update("jax_traceback_in_locations_limit", 0)
gc.set_threshold(200_000, 50, 100)  # traces are millions of objects, which each collection walks

jax.config.update("jax_numpy_rank_promotion", "raise")
jax.config.update("jax_numpy_dtype_promotion", "strict")

# Workers take files in this order, and then the short ones, so that they finish together.
LONGEST = [
    "traffic/test_with_agents",
    "traffic/test_demand",
    "training/test_training",
    "test_docs",
    "envs/test_compilation",
    "traffic/test_autopilot",
    "envs/test_decisions",
    "cli/test_cli",
    "envs/test_handover",
    "sensors/test_camera",
    "envs/test_vec_env",
    "envs/test_env",
    "road/test_waypoints",
    "traffic/test_traffic_alone",
    "envs/test_scenario",
    "road/test_tracking",
    "envs/test_events",
]


def pytest_configure(config):
    config.option.loadscopereorder = False  # xdist would start with the files that hold most tests


def pytest_collection_modifyitems(items):
    places = {f"tests/{name}.py": place for place, name in enumerate(LONGEST)}
    items.sort(key=lambda item: places.get(item.nodeid.partition("::")[0], len(places)))


@pytest.fixture(scope="session", autouse=True)
def _private_map_cache(tmp_path_factory):
    """Never the user's cache. Parallel workers share it, so each map compiles about once."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    os.environ["JAXSIM_CACHE_DIR"] = str(shared / "cache")


@pytest.fixture
def lax_promotion():
    """optax raises floats to integer powers, which strict promotion forbids."""
    with jax.numpy_dtype_promotion("standard"):
        yield


@pytest.fixture
def optimised():
    """Compiles as a user's process does: twice as slowly, for a test whose time is in running."""
    before = jax.config.read(QUICK)
    jax.config.update(QUICK, False)
    yield
    jax.config.update(QUICK, before)
