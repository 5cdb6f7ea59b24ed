"""Saves or shows rollouts: as a page, or as a GIF or MP4 clip that plays in real time."""

import base64
import hashlib
import html
import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from string import Template

from jaxsim.errors import InputError
from jaxsim.files import FileName, replacing
from jaxsim.viz import clips, page_data
from jaxsim.viz.arguments import Arguments, View
from jaxsim.viz.rollout import Rollout
from jaxsim.viz.tracks_file import write_tracks

VIEWER = Path(__file__).parent / "viewer"
SCRIPTS = ("data.js", "world.js", "story.js", "charts.js", "panels.js", "controls.js", "player.js")


def _write_page(rollouts: Sequence[Rollout], path: Path, view: View) -> None:
    page = make_page(rollouts, view)
    path.write_text(page, encoding="utf-8", newline="\n")  # the script is hashed as it is


WRITERS: dict[str, Callable[[Sequence[Rollout], Path, View], None]] = {
    ".html": _write_page,
    ".gif": clips.write_gif,
    ".mp4": clips.write_mp4,
    ".csv": lambda rollouts, path, _: write_tracks(rollouts, path),
}


@dataclass(frozen=True)
class Inline:
    """Shows the page in a notebook, inside a frame that cannot reach the notebook."""

    page: str = field(repr=False)
    height: int

    def _repr_html_(self) -> str:
        style = f"width: 100%; height: {self.height}px; border: 1px solid #ccc"
        source = html.escape(self.page)
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{source}"></iframe>'


def save_replay(rollouts: Rollout | Sequence[Rollout], path: FileName, view: View = "top") -> None:
    """Saves rollouts as an `.html` page, or as a `.gif` or `.mp4` that plays them in turn.

    One rollout can also be saved as a `.csv` file of tracks. With the `view` "front", a clip is
    filmed from the followed vehicle, and a page shows that view even if the agent has no camera.
    """
    check_replay_path(path, view)
    listed = _to_list(rollouts)
    with replacing(path) as draft:
        WRITERS[draft.suffix.lower()](listed, draft, view)


def show_replay(
    rollouts: Rollout | Sequence[Rollout], height: int = 560, view: View = "top"
) -> Inline:
    """Returns the replay page, `height` pixels high, for a notebook cell to end with."""
    given = Arguments(height=height, view=view)
    return Inline(height=given.height, page=make_page(_to_list(rollouts), given.view))


def check_replay_path(path: FileName, view: View = "top") -> None:
    """Raises `InputError` if no replay can have this name, so that a run can fail early."""
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise InputError(f"a replay needs the name of a file, not {path!r:.60}")
    if (ending := Path(path).suffix.lower()) not in WRITERS:
        raise InputError(f"{path}: a replay is written as {', '.join(WRITERS)}")
    if Arguments(view=view).view == "front" and ending == ".csv":
        raise InputError(f"{path}: a tracks file has no view; film it as .mp4 or .gif")
    if ending == ".mp4":
        clips.import_av()


def _to_list(rollouts: Rollout | Sequence[Rollout]) -> list[Rollout]:
    listed = list(rollouts) if isinstance(rollouts, Sequence) else [rollouts]
    if not listed:
        raise InputError("there are no rollouts to replay")
    for one in (x for x in listed if not isinstance(x, Rollout)):
        raise InputError(f"a replay is made of viz.Rollout, not of a {type(one).__name__}")
    return listed


def make_page(rollouts: Sequence[Rollout], view: View) -> str:
    """Returns the page. Names reach it only as JSON with no markup, and only its script runs."""
    script = '"use strict";\n' + "\n".join(map(_read, SCRIPTS))
    data = json.dumps(
        page_data.describe_rollouts(rollouts, view), separators=(",", ":"), allow_nan=False
    )
    return Template(_read("page.html")).substitute(
        digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        style=_read("style.css"),
        data=data.replace("<", "\\u003c"),
        script=script,
    )


def _read(name: str) -> str:
    return (VIEWER / name).read_text(encoding="utf-8")
