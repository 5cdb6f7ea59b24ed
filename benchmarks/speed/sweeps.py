"""Sweeps safety tests with a driver, and gives what each costs and how the driver did.

    python -m benchmarks.speed.sweeps safety FOLDER FILE.xosc ... [--samples N] [--policy DRIVER]

CPU time counts every thread. The rate is given with all of it, and without tracing and compiling.
"""

import argparse
import json
import time
from pathlib import Path
from typing import Any
from unittest.mock import patch

import jax

from jaxsim import training
from jaxsim.training.safety.cases import CaseRunner
from jaxsim.training.safety.suites import list_tests


def measure(test: Any, driver: str, samples: int | None) -> dict[str, Any]:
    """Returns the summary of a test's sweep, with its compiles and its seconds."""
    compiles, running, play = [], [0.0], CaseRunner.play

    def note(event: str, duration_secs: float, **about: Any) -> None:
        if "backend_compile" in event and "play_chunk" in str(about):
            compiles.append(duration_secs)
            running[0] -= time.process_time() - began[0]

    def play_timed(*given: Any, **named: Any) -> Any:
        began[0] = time.process_time()
        found = play(*given, **named)
        running[0] += time.process_time() - began[0]
        return found

    began, wall, cpu = [0.0], time.perf_counter(), time.process_time()
    jax.monitoring.register_event_duration_secs_listener(note)
    with patch.object(CaseRunner, "play", play_timed):
        summary = training.sweep(test, driver, samples=samples).summary
    jax.monitoring.unregister_event_duration_listener(note)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    jax.clear_caches()
    seconds = {"seconds": wall, "cpu_seconds": cpu, "running_cpu_seconds": running[0]}
    rates = {"rate": summary["cases"] / cpu, "running_rate": summary["cases"] / running[0]}
    return (
        summary
        | {"compiles": len(compiles)}
        | {k: round(x, 2) for k, x in (seconds | rates).items()}
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tests", nargs="+")
    parser.add_argument("--samples", type=int)
    parser.add_argument("--policy", default="autopilot")
    options = parser.parse_args()
    for given in options.tests:
        for name, test in (list_tests(given) or {Path(given).stem: given}).items():
            print(
                json.dumps({"test": name} | measure(test, options.policy, options.samples)),
                flush=True,
            )


if __name__ == "__main__":
    main()
