import gc
import os

import jax
import pytest

from jaxsim.ops import fusion

# Nearly all the suite's time is compiling, and on jax 0.10 these flags cut that to a third.
IS_QUICK = jax.__version_info__ < (0, 11)
if IS_QUICK:
    quick = (
        "--xla_cpu_use_fusion_emitters=false --xla_backend_optimization_level=0 "
        "--xla_cpu_parallel_codegen_split_count=1 --xla_llvm_disable_expensive_passes=true"
    )
    os.environ.setdefault("XLA_FLAGS", quick)
jax.config.update("jax_traceback_in_locations_limit", 0)
os.environ["MPLBACKEND"] = "agg"
gc.set_threshold(200_000, 50, 100)  # traces are millions of objects, which each collection walks

jax.config.update("jax_numpy_rank_promotion", "raise")
jax.config.update("jax_numpy_dtype_promotion", "strict")

# Workers take files in this order, and then the short ones, so that they finish together.
LONGEST = [
    "scripts/test_public_suites",
    "traffic/test_with_agents",
    "traffic/test_demand",
    "training/test_training",
    "training/test_runs",
    "traffic/test_mixing",
    "logs/test_data_sets",
    "test_invariants",
    "test_docs",
    "test_notebooks",
    "viz/test_page",
    "envs/test_compilation",
    "traffic/test_autopilot",
    "envs/test_decisions",
    "cli/test_cli",
    "training/test_own_parts",
    "training/test_safety",
    "scripts/test_actions",
    "envs/test_judging",
    "envs/test_accelerators",
    "training/test_hazards",
    "sim/test_parts",
    "training/test_drivers",
    "training/test_learners",
    "envs/test_budgets",
    "envs/test_handover",
    "envs/test_crowds",
    "sensors/test_camera",
    "envs/test_vec_env",
    "envs/test_env",
    "road/test_waypoints",
    "traffic/test_traffic_alone",
    "envs/test_scenario",
    "road/test_tracking",
    "envs/test_events",
    "logs/test_casts",
]


def pytest_configure(config):
    config.option.loadscopereorder = False  # xdist would start with the files that hold most tests
    # XLA starts a thread for each core that it may use, and those of two workers contend.
    if hasattr(config, "workerinput") and hasattr(os, "sched_setaffinity"):
        worker, workers = config.workerinput["workerid"], config.workerinput["workercount"]
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, cores[int(worker.removeprefix("gw")) :: workers] or cores)


def pytest_sessionfinish():
    gc.freeze()  # or the collections on the way out walk every trace, several times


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


@pytest.fixture(autouse=True)
def _no_ballast(request, monkeypatch):
    """With LLVM's optimiser off, the padding that it would delete is run, at great cost."""
    if IS_QUICK and not request.node.get_closest_marker("as_shipped"):
        monkeypatch.setattr(fusion, "WORTH_STEERING", 2**62)
