"""Tables and the progress bar."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Column, Table
from rich.text import Text

Result = dict[str, Any]  # what a command gives to be printed
MEGABYTES = ("bytes_read", "bytes_written", "scratch_bytes", "peak_bytes")
_HEADLINES = (("return", "mean_return"), ("success", "success_rate"))


class Grid(dict[str, dict[str, Any]]):
    """Holds rows of counts that have the same names, to be shown as a table of their own."""


def show(result: dict[str, Any]) -> None:
    """Prints a command's result as a table, and each `Grid` in it as another."""
    table = Table(box=None, show_header=False)
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for key, value in _list_rows(result):
        table.add_row(Text(key), Text(value))
    Console().print(table)
    for title, grid in _list_grids(result):
        names = [key.replace("_", " ") for key in next(iter(grid.values()))]
        table = Table(
            Column(title, overflow="fold"), *(Column(x, justify="right") for x in names), box=None
        )
        for name, row in grid.items():
            table.add_row(Text(name), *(_to_text(key, count) for key, count in row.items()))
        Console().print("", table)


def name_maps(names: tuple[str, ...]) -> str:
    """Returns the names of the maps on one line, or of five or more, the first and a count."""
    return ", ".join(names) if len(names) < 5 else f"{names[0]} and {len(names) - 1} more"


def _list_rows(result: dict[str, Any], indent: str = "") -> Iterator[tuple[str, str]]:
    for key, value in result.items():
        if isinstance(value, Grid):
            continue
        if isinstance(value, dict):
            yield indent + key, ""
            yield from _list_rows(value, indent + "  ")
        elif not (key.endswith(("_low", "_high")) and key.rpartition("_")[0] in result):
            ends = [_to_text(key, result[x]) for x in (f"{key}_low", f"{key}_high") if x in result]
            interval = f"  ({' to '.join(ends)})" if ends and "-" not in ends else ""
            yield indent + key.replace("_", " "), _to_text(key, value) + interval


def _list_grids(result: dict[str, Any], title: str = "") -> Iterator[tuple[str, Grid]]:
    for key, value in result.items():
        if isinstance(value, Grid):
            yield title or key, value
        elif isinstance(value, dict):
            yield from _list_grids(value, key)


def _to_text(key: str, value: Any) -> str:
    if isinstance(value, list):
        between = "\n" if all(isinstance(item, str) for item in value) else ", "
        return between.join(_to_text(key, item) for item in value) or "-"
    if isinstance(value, float) and math.isnan(value):
        return "-"
    if isinstance(value, float) and key.endswith(("_rate", "_ratio")):
        return f"{value:.1%}"
    if key == "speed_limits":
        return f"{value:.4g} m/s"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    if key in MEGABYTES:
        return f"{value / 1e6:,.1f} MB"
    return "-" if value is None else str(value)


@contextmanager
def showing_progress() -> Iterator[Callable[[dict[str, Any]], None]]:
    """Yields a callback that moves a bar on standard error, or in a log, prints each tenth."""
    console = Console(stderr=True)
    description, in_log = TextColumn("{task.description}"), not console.is_terminal
    columns = (BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), description)
    with Progress(*columns, console=console, transient=True, disable=in_log) as bar:
        task, tenths = bar.add_task("compiling", total=1.0), 0

        def report(row: dict[str, Any]) -> None:
            nonlocal tenths
            scores = (f"{name} {_to_text(key, row[key])}" for name, key in _HEADLINES)
            ended = f"{', '.join(scores)} of {row['episodes']:,} episodes"
            text = f"{row['agent_steps']:,} steps, {ended if row['episodes'] else 'none ended'}"
            text = f"{row['stage']}: {text}" if "stage" in row else text
            bar.update(task, completed=row["progress"], description=text)
            if in_log and int(row["progress"] * 10) > tenths:
                tenths = int(row["progress"] * 10)
                console.print(f"{row['progress']:4.0%} {text}", soft_wrap=True)

        yield report
