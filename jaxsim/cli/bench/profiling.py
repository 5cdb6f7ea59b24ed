"""What each stage of a step costs, from a JAX trace of the very program that is timed."""

import re
import statistics
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import jax

from jaxsim.cli.bench.hlo import CONTAINERS, OTHER, Program
from jaxsim.cli.bench.timing import Run
from jaxsim.cli.output import Result
from jaxsim.errors import InputError
from jaxsim.ops.stages import STAGES, parse_stage

RUNS = 3
ONE_KERNEL = 'xla_cpu_small_call="true"'  # a small loop, whose inside the trace does not show
UNSPLIT = "unsplit"  # such a loop that lies in no one stage


def profile_stages(run: Run, keep: str | None = None) -> Result:
    """Returns each stage's share of the kernels' time. `keep` is a folder for the trace.

    A kernel that XLA has fused from two stages counts for the one with most of its operations.
    """
    stages, seconds = _find_stages(run.compiled.as_text() or ""), Counter[str]()
    with tempfile.TemporaryDirectory() as scratch:
        for kernel, times in _time_kernels(run, Path(keep or scratch)).items():
            if kernel in stages:
                seconds[stages[kernel]] += int(statistics.median(times) * len(times))
    if not (total := seconds.total()):
        raise InputError("this device's trace does not name its kernels; open it with --trace")
    if seconds[UNSPLIT] > total / 2:
        raise InputError("XLA made one kernel of so small a batch; to profile it, raise --envs")
    seconds[OTHER] += seconds[UNSPLIT]
    return {f"{name}_ratio": seconds[name] / total for name in (*STAGES, OTHER)}


def _time_kernels(run: Run, folder: Path) -> dict[str, list[float]]:
    options, runs = jax.profiler.ProfileOptions(), [run.prepared() for _ in range(RUNS)]
    options.python_tracer_level = 0
    folder.mkdir(parents=True, exist_ok=True)
    with jax.profiler.trace(folder, profiler_options=options):
        for one in runs:
            one()
    newest = max(folder.rglob("*.xplane.pb"), key=lambda path: path.stat().st_mtime)
    planes, times = list(jax.profiler.ProfileData.from_file(str(newest)).planes), defaultdict(list)
    on_devices = [plane for plane in planes if plane.name.startswith("/device:")]
    for line in (line for plane in on_devices or planes for line in plane.lines):
        for event in line.events:
            # A GPU's kernel has the instruction's name, with no dots or dashes.
            times[_to_kernel_name(event.name)].append(event.duration_ns)
    return times


def _find_stages(text: str) -> dict[str, str]:
    program, found = Program(text), {}
    for one in (x for inside in program.computations.values() for x in inside.values()):
        if one.operation == "call" and ONE_KERNEL in one.rest:
            found[_to_kernel_name(one.name)] = parse_stage(one.rest) or UNSPLIT
        elif one.operation not in CONTAINERS:  # their time is that of the kernels inside them
            found[_to_kernel_name(one.name)] = program.find_stage(one)
    return found


def _to_kernel_name(name: str) -> str:
    return re.sub(r"\W", "_", name)
