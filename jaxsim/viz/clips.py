"""GIF and MP4 clips, which play in real time."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from types import ModuleType

import numpy as np
from jaxtyping import UInt8
from PIL import Image

from jaxsim.errors import needing_extra
from jaxsim.viz.frames import FRAME_SIZE, render
from jaxsim.viz.rollout import Rollout

SHORTEST_GIF_FRAME = 0.02  # seconds; browsers slow a shorter one down to 0.1
PAUSE = 1.0  # seconds on the last frame of each episode, where there are several


def write_gif(rollouts: Sequence[Rollout], path: Path) -> None:
    images, ends = [], [0.0]
    for pixels, seconds in _frames(rollouts, SHORTEST_GIF_FRAME):
        images.append(Image.fromarray(pixels).quantize(64, Image.Quantize.FASTOCTREE))
        ends.append(ends[-1] + seconds)
    # A GIF counts in hundredths of a second. Rounding the ends keeps the errors from adding up.
    durations = (np.diff(np.round(np.array(ends) * 100)) * 10).astype(int).tolist()
    duration = durations if len(images) > 1 else durations[0]
    images[0].save(path, save_all=True, append_images=images[1:], duration=duration, loop=0)


def write_mp4(rollouts: Sequence[Rollout], path: Path) -> None:
    av = video_library()
    rate = 1 / Fraction(rollouts[0].states.decision_time).limit_denominator(1000)
    # FFmpeg reads what comes before a colon in a relative name as a protocol.
    with av.open(str(path.absolute()), "w") as file:
        stream = file.add_stream("h264", rate=rate, options={"preset": "veryfast", "crf": "20"})
        codec = stream.codec_context
        codec.width, codec.height, codec.pix_fmt = *FRAME_SIZE, "yuv420p"
        written, clock = 0, 0.0
        for pixels, seconds in _frames(rollouts, 0.0):
            clock += seconds
            while written < round(clock * rate):
                file.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
                written += 1
        file.mux(stream.encode())


def video_library() -> ModuleType:
    with needing_extra("video"):
        import av
    return av


def _frames(
    rollouts: Sequence[Rollout], shortest: float
) -> Iterator[tuple[UInt8[np.ndarray, "height width 3"], float]]:
    """Each picture, and the seconds that it stays for."""
    for rollout in rollouts:
        seconds, last = rollout.states.decision_time, len(rollout) - 1
        stride = max(1, int(np.ceil(shortest / seconds - 1e-9)))
        for step in range(last % stride, last + 1, stride):
            state, pause = rollout.state(step), PAUSE * (step == last and len(rollouts) > 1)
            pixels = render(rollout.env.road, state, follow=rollout.follow, title=rollout.title)
            yield pixels, stride * seconds + pause
