"""Saves or shows rollouts."""

import base64
import hashlib
import html
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from string import Template

from jaxsim.errors import InputError
from jaxsim.files import FileName, replacing
from jaxsim.viz import page_data
from jaxsim.viz.arguments import Arguments
from jaxsim.viz.clips import video_library, write_gif, write_mp4
from jaxsim.viz.rollout import Rollout

VIEWER = Path(__file__).parent / "viewer"
SCRIPTS = ("data.js", "world.js", "charts.js", "panels.js", "player.js")


def _write_page(rollouts: Sequence[Rollout], path: Path) -> None:
    path.write_text(page(rollouts), encoding="utf-8", newline="\n")  # the script is hashed as it is


WRITERS = {".html": _write_page, ".gif": write_gif, ".mp4": write_mp4}


@dataclass(frozen=True)
class Inline:
    """A notebook shows this as the page, in a frame that cannot reach the notebook."""

    page: str = field(repr=False)
    height: int

    def _repr_html_(self) -> str:
        style = f"width: 100%; height: {self.height}px; border: 1px solid #ccc"
        source = html.escape(self.page)
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{source}"></iframe>'


def save_replay(rollouts: Rollout | Sequence[Rollout], path: FileName) -> None:
    """As an `.html` page, a `.gif` or an `.mp4`. A clip plays several one after another."""
    check_replay_path(path)
    listed = _listed(rollouts)
    with replacing(path) as draft:
        WRITERS[draft.suffix.lower()](listed, draft)


def show_replay(rollouts: Rollout | Sequence[Rollout], height: int = 560) -> Inline:
    """The page, for a notebook: end a cell with it. `height` is in pixels."""
    return Inline(height=Arguments(height=height).height, page=page(_listed(rollouts)))


def check_replay_path(path: FileName) -> None:
    """So that a long run can fail before it starts."""
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise InputError(f"a replay needs the name of a file, not {path!r:.60}")
    if (ending := Path(path).suffix.lower()) not in WRITERS:
        raise InputError(f"{path}: a replay is written as {', '.join(WRITERS)}")
    if ending == ".mp4":
        video_library()


def _listed(rollouts: Rollout | Sequence[Rollout]) -> list[Rollout]:
    listed = list(rollouts) if isinstance(rollouts, Sequence) else [rollouts]
    if not listed:
        raise InputError("there are no rollouts to replay")
    for one in (x for x in listed if not isinstance(x, Rollout)):
        raise InputError(f"a replay is made of viz.Rollout, not of a {type(one).__name__}")
    return listed


def page(rollouts: Sequence[Rollout]) -> str:
    """Names reach the page only as JSON with no markup in it, and only our own script may run."""
    script = '"use strict";\n' + "\n".join(map(_read, SCRIPTS))
    data = json.dumps(page_data.described(rollouts), separators=(",", ":"), allow_nan=False)
    return Template(_read("page.html")).substitute(
        digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        style=_read("style.css"),
        data=data.replace("<", "\\u003c"),
        script=script,
    )


def _read(name: str) -> str:
    return (VIEWER / name).read_text(encoding="utf-8")
