"""Saves or shows rollouts: as a page, or as a GIF or MP4 clip that plays in real time."""

import base64
import hashlib
import html
import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from string import Template
from types import ModuleType

import numpy as np
from jaxtyping import UInt8
from PIL import Image

from jaxsim.errors import InputError, needing_extra
from jaxsim.files import FileName, replacing
from jaxsim.viz import page_data
from jaxsim.viz.arguments import Arguments
from jaxsim.viz.frames import FRAME_SIZE, render
from jaxsim.viz.rollout import Rollout
from jaxsim.viz.tracks_file import write_tracks

VIEWER = Path(__file__).parent / "viewer"
SCRIPTS = ("data.js", "world.js", "charts.js", "panels.js", "player.js")
SHORTEST_GIF_FRAME = 0.02  # seconds; browsers slow a shorter one down to 0.1
PAUSE = 1.0  # seconds on the last frame of each episode, where there are several


def _write_page(rollouts: Sequence[Rollout], path: Path) -> None:
    path.write_text(
        make_page(rollouts), encoding="utf-8", newline="\n"
    )  # the script is hashed as it is


def _write_gif(rollouts: Sequence[Rollout], path: Path) -> None:
    images, ends = [], [0.0]
    for pixels, seconds in _render_frames(rollouts, SHORTEST_GIF_FRAME):
        images.append(Image.fromarray(pixels).quantize(64, Image.Quantize.FASTOCTREE))
        ends.append(ends[-1] + seconds)
    # A GIF counts in hundredths of a second. Rounding the ends keeps the errors from adding up.
    durations = (np.diff(np.round(np.array(ends) * 100)) * 10).astype(int).tolist()
    duration = durations if len(images) > 1 else durations[0]
    images[0].save(path, save_all=True, append_images=images[1:], duration=duration, loop=0)


def _write_mp4(rollouts: Sequence[Rollout], path: Path) -> None:
    av = _import_av()
    rate = 1 / Fraction(rollouts[0].states.decision_time).limit_denominator(1000)
    # FFmpeg reads what comes before a colon in a relative name as a protocol.
    with av.open(str(path.absolute()), "w") as file:
        stream = file.add_stream("h264", rate=rate, options={"preset": "veryfast", "crf": "20"})
        codec = stream.codec_context
        codec.width, codec.height, codec.pix_fmt = *FRAME_SIZE, "yuv420p"
        written, clock = 0, 0.0
        for pixels, seconds in _render_frames(rollouts, 0.0):
            clock += seconds
            while written < round(clock * rate):
                file.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
                written += 1
        file.mux(stream.encode())


def _import_av() -> ModuleType:
    with needing_extra("video"):
        import av
    return av


def _render_frames(
    rollouts: Sequence[Rollout], shortest: float
) -> Iterator[tuple[UInt8[np.ndarray, "height width 3"], float]]:
    """Yields each picture, and the seconds that it stays for, which are at least `shortest`."""
    for rollout in rollouts:
        seconds, last = rollout.states.decision_time, len(rollout) - 1
        stride = max(1, int(np.ceil(shortest / seconds - 1e-9)))
        for step in range(last % stride, last + 1, stride):
            state, pause = rollout.state(step), PAUSE * (step == last and len(rollouts) > 1)
            pixels = render(rollout.env.road, state, follow=rollout.follow, title=rollout.title)
            yield pixels, stride * seconds + pause


WRITERS = {".html": _write_page, ".gif": _write_gif, ".mp4": _write_mp4, ".csv": write_tracks}


@dataclass(frozen=True)
class Inline:
    """Shows the page in a notebook, inside a frame that cannot reach the notebook."""

    page: str = field(repr=False)
    height: int

    def _repr_html_(self) -> str:
        style = f"width: 100%; height: {self.height}px; border: 1px solid #ccc"
        source = html.escape(self.page)
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{source}"></iframe>'


def save_replay(rollouts: Rollout | Sequence[Rollout], path: FileName) -> None:
    """Saves rollouts as an `.html` page, or as a `.gif` or `.mp4` that plays them in turn.

    One rollout can also be saved as a `.csv` file of tracks.
    """
    check_replay_path(path)
    listed = _to_list(rollouts)
    with replacing(path) as draft:
        WRITERS[draft.suffix.lower()](listed, draft)


def show_replay(rollouts: Rollout | Sequence[Rollout], height: int = 560) -> Inline:
    """Returns the replay page, `height` pixels high, for a notebook cell to end with."""
    return Inline(height=Arguments(height=height).height, page=make_page(_to_list(rollouts)))


def check_replay_path(path: FileName) -> None:
    """Raises `InputError` if no replay can have this name, so that a run can fail early."""
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise InputError(f"a replay needs the name of a file, not {path!r:.60}")
    if (ending := Path(path).suffix.lower()) not in WRITERS:
        raise InputError(f"{path}: a replay is written as {', '.join(WRITERS)}")
    if ending == ".mp4":
        _import_av()


def _to_list(rollouts: Rollout | Sequence[Rollout]) -> list[Rollout]:
    listed = list(rollouts) if isinstance(rollouts, Sequence) else [rollouts]
    if not listed:
        raise InputError("there are no rollouts to replay")
    for one in (x for x in listed if not isinstance(x, Rollout)):
        raise InputError(f"a replay is made of viz.Rollout, not of a {type(one).__name__}")
    return listed


def make_page(rollouts: Sequence[Rollout]) -> str:
    """Returns the page. Names reach it only as JSON with no markup, and only its script runs."""
    script = '"use strict";\n' + "\n".join(map(_read, SCRIPTS))
    data = json.dumps(page_data.describe_rollouts(rollouts), separators=(",", ":"), allow_nan=False)
    return Template(_read("page.html")).substitute(
        digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        style=_read("style.css"),
        data=data.replace("<", "\\u003c"),
        script=script,
    )


def _read(name: str) -> str:
    return (VIEWER / name).read_text(encoding="utf-8")
