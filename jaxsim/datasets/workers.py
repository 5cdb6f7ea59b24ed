"""Runs a job for each of many scenes in several processes, and stores what they give."""

import os
import sqlite3
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import jax

from jaxsim.datasets.store import StoreError
from jaxsim.errors import InputError

Result = TypeVar("Result")
WORTH_PROCESSES = 24  # jobs; for fewer, starting the processes takes longer than it saves
WORTH_A_BAR = 4
SAVED_EVERY = 1.0  # seconds, which is the most work that a kill loses


def run_jobs(
    job: Callable[..., Result],
    tasks: Sequence[tuple[Any, ...]],
    database: sqlite3.Connection,
    title: str,
    workers: int | None,
) -> Iterator[tuple[tuple[Any, ...], Result]]:
    """Yields each task with `job(*task)`, in order, and shows the progress on standard error.

    What the caller writes to `database` for one task is committed together or not at all.

    Args:
        workers: The processes to use. By default there is one for each core.
    """
    import joblib

    count = workers or (joblib.cpu_count() if len(tasks) >= WORTH_PROCESSES else 1)
    calls = (joblib.delayed(_run_quietly)(job, task, os.getpid()) for task in tasks)
    results = joblib.Parallel(min(count, len(tasks) or 1), return_as="generator")(calls)
    saved = time.monotonic()
    for found in _show_progress(zip(tasks, results, strict=True), len(tasks), title):
        yield found
        if time.monotonic() - saved > SAVED_EVERY:
            database.commit()
            saved = time.monotonic()
    database.commit()


def describe_fault(error: Exception) -> str:
    """Returns the cause to list for a scene that raised `error`, unless the machine is at fault.

    Among half a million scenes, one will be odd in a way that no check foresaw.
    """
    if isinstance(error, StoreError | MemoryError | OSError | ImportError):
        raise error
    if isinstance(error, InputError):
        return str(error)
    return str(InputError(f"it cannot be converted ({type(error).__name__}: {error})"))


def _run_quietly(job: Callable[..., Result], task: tuple[Any, ...], parent: int) -> Result:
    if os.getpid() == parent:
        with warnings.catch_warnings(action="ignore"):
            return job(*task)
    jax.config.update("jax_platforms", "cpu")  # each process would claim most of a GPU's memory
    warnings.simplefilter("ignore")
    return job(*task)


def _show_progress(items: Iterable[Any], total: int, title: str) -> Iterator[Any]:
    """Moves a bar in a terminal, or in a log, prints each tenth."""
    from rich.console import Console
    from rich.progress import track

    console = Console(stderr=True)
    has_bar = console.is_terminal and total >= WORTH_A_BAR
    shown = track(items, title, total, console=console, transient=True) if has_bar else items
    for done, item in enumerate(shown, 1):
        yield item
        is_tenth = done * 10 // total > (done - 1) * 10 // total
        if is_tenth and not has_bar and total >= WORTH_PROCESSES:
            console.print(f"{done / total:4.0%} {title}: {done:,} of {total:,}", markup=False)
