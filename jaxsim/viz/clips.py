"""Writes rollouts as a GIF or an MP4 that plays in real time, one frame after another."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from types import ModuleType

import numpy as np
from jaxtyping import Bool, Int
from PIL import GifImagePlugin, Image, ImageOps

from jaxsim.errors import InputError, needing_extra
from jaxsim.viz import cameras
from jaxsim.viz.canvas import OVERSAMPLING, add_caption
from jaxsim.viz.frames import FRAME_SIZE, render
from jaxsim.viz.rollout import Rollout
from jaxsim.viz.scene import INK, Scene

FRONT_SIZE = (640, 360)  # width and height
SHORTEST_GIF_FRAME = 0.02  # seconds; browsers slow a shorter one down to 0.1
PAUSE = 1.0  # seconds on the last frame of each episode, where there are several

Steps = Int[np.ndarray, " frames"]


def write_gif(rollouts: Sequence[Rollout], path: Path, view: str) -> None:
    """Writes a GIF. Pillow's `save` would hold every frame until the end."""
    with path.open("wb") as file:
        clock = 0.0
        for picture, seconds in _render_frames(rollouts, view, SHORTEST_GIF_FRAME):
            frame = picture.quantize(64, Image.Quantize.FASTOCTREE)
            if not clock:
                file.writelines(GifImagePlugin.getheader(frame, info={"loop": 0})[0])
            # A GIF counts in hundredths of a second. Rounding the ends keeps errors from adding up.
            duration = 10 * (round(100 * (clock + seconds)) - round(100 * clock))
            parts = GifImagePlugin.getdata(frame, duration=duration, include_color_table=True)
            file.writelines(parts)
            clock += seconds
        file.write(b";")


def write_mp4(rollouts: Sequence[Rollout], path: Path, view: str) -> None:
    """Writes an MP4 in H.264."""
    av = import_av()
    rate = 1 / Fraction(rollouts[0].states.decision_time).limit_denominator(1000)
    # FFmpeg reads what comes before a colon in a relative name as a protocol.
    with av.open(str(path.absolute()), "w") as file:
        stream = file.add_stream("h264", rate=rate, options={"preset": "veryfast", "crf": "20"})
        codec, size = stream.codec_context, FRONT_SIZE if view == "front" else FRAME_SIZE
        codec.width, codec.height, codec.pix_fmt = *size, "yuv420p"
        written, clock = 0, 0.0
        for picture, seconds in _render_frames(rollouts, view, 0.0):
            clock += seconds
            while written < round(clock * rate):
                file.mux(stream.encode(av.VideoFrame.from_image(picture)))
                written += 1
        file.mux(stream.encode())


def import_av() -> ModuleType:
    """Returns PyAV, or raises an error that says how to install it."""
    with needing_extra("video"):
        import av
    return av


def _render_frames(
    rollouts: Sequence[Rollout], view: str, shortest: float
) -> Iterator[tuple[Image.Image, float]]:
    """Yields each picture, and the seconds that it stays for, which are at least `shortest`."""
    for rollout in rollouts:
        seconds, last = rollout.states.decision_time, len(rollout) - 1
        stride = max(1, int(np.ceil(shortest / seconds - 1e-9)))
        steps = np.arange(last % stride, last + 1, stride)
        row, is_there = _find_followed(rollout, steps)
        if view == "front":  # there is nothing to film once the vehicle has gone
            if not len(steps := steps[is_there]):
                raise InputError("the replay has no vehicle on the road to film from")
            pictures = _look_ahead(rollout, row, steps)
        else:
            pictures = _look_down(rollout, steps, is_there)
        for step, picture in zip(steps, pictures, strict=True):
            yield picture, stride * seconds + PAUSE * (step == steps[-1] and len(rollouts) > 1)


def _find_followed(rollout: Rollout, steps: Steps) -> tuple[int, Bool[np.ndarray, " frames"]]:
    """Returns the followed row, and when its vehicle is there. An agent that restarts is the same.

    With no `follow`, it is the first row that ever holds anyone.
    """
    present, ids = rollout.states.vehicles.present[steps], rollout.states.vehicles.id[steps]
    row = int(present.any(axis=0).argmax()) if rollout.follow is None else rollout.follow
    is_same = (ids[:, row] == ids[present[:, row].argmax(), row]) | (row < rollout.env.num_agents)
    return row, present[:, row] & is_same


def _look_down(
    rollout: Rollout, steps: Steps, is_there: Bool[np.ndarray, " frames"]
) -> Iterator[Image.Image]:
    for state, follows in zip(map(rollout.state, steps), is_there, strict=True):
        follow = rollout.follow if follows else None
        yield Image.fromarray(render(rollout.env.road, state, follow=follow, title=rollout.title))


def _look_ahead(rollout: Rollout, row: int, steps: Steps) -> Iterator[Image.Image]:
    """Films with the followed vehicle's camera, which keeps its shape but has more pixels."""
    camera = cameras.find_front_camera(rollout, row)
    zoom = min(x / own for x, own in zip(FRONT_SIZE[::-1], camera.size, strict=True))
    size = tuple(OVERSAMPLING * max(1, round(zoom * x)) for x in camera.size)
    camera = camera.model_copy(update={"size": size, "colour": True})
    pictures = cameras.film(rollout, camera, "image", row, steps)
    frame = (OVERSAMPLING * FRONT_SIZE[0], OVERSAMPLING * FRONT_SIZE[1])
    for state, pixels in zip(map(rollout.state, steps), pictures, strict=True):
        picture = ImageOps.pad(Image.fromarray(pixels), frame)
        caption = Scene(rollout.env.road, state, row).caption
        add_caption(picture, f"{caption}   {rollout.title}".strip(), INK)
        yield picture.reduce(OVERSAMPLING)
