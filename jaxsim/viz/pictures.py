"""Writes a picture of a map, or a clip of an episode."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from jaxsim.errors import InputError
from jaxsim.road import RoadMap
from jaxsim.vehicles import Vehicles
from jaxsim.vehicles.state import corners
from jaxsim.viz.canvas import Canvas
from jaxsim.viz.scenery import GROUND, Scenery

INK, FOLLOWED, OTHER, FINISHED, GLASS = (
    (30, 30, 30),
    (255, 140, 40),
    (90, 180, 250),
    (230, 50, 50),
    (35, 40, 50),
)
PICTURE_SIDE = 1400  # pixels
CLIP_SIZE, CLIP_SCALE = (560, 420), 6.0


def save_map_picture(road: RoadMap, path: str | os.PathLike[str], map: int = 0) -> None:
    """The whole map from above, north up. The file's ending picks the format."""
    graph = road.graphs[map]
    extent = np.ptp(graph.bounds, axis=0) + 30
    scale = (PICTURE_SIDE - 60) / extent.max()
    width, height = (extent * scale + 60).astype(int).tolist()
    canvas = Canvas(graph.bounds.mean(axis=0), (max(width, 400), max(height, 200)), scale, GROUND)
    Scenery(graph).draw(canvas)
    bar = 10 ** np.floor(np.log10(extent.max() / 5))
    canvas.label(f"{bar:g} m", INK, bar)
    _save(canvas.finished(), path)


def save_clip(
    road: RoadMap, vehicles: Vehicles, dt: float, path: str | os.PathLike[str], map: int = 0
) -> None:
    """A GIF in real time, from vehicles stacked as `[steps, vehicles]`.

    It follows the first vehicle that is still on the road. One that has just finished is red.
    """
    if Path(path).suffix.lower() != ".gif":
        raise InputError(f"{path}: a clip is written as a .gif")
    first, *rest = _frames(Scenery(road.graphs[map]), vehicles, dt)
    _save(first, path, save_all=True, append_images=rest, duration=max(20, 1000 * dt), loop=0)


def _frames(scenery: Scenery, vehicles: Vehicles, dt: float) -> Iterator[Image.Image]:
    boxes: np.ndarray = np.moveaxis(
        np.array(corners(vehicles)), (0, 1), (2, 3)
    )  # [steps, vehicles, 4, 2]
    present, active, speed = (
        np.asarray(x) for x in (vehicles.present, vehicles.active, vehicles.speed)
    )
    for step, here in enumerate(boxes):
        followed = int(present[step].argmax())
        canvas = Canvas(here[followed].mean(axis=0), CLIP_SIZE, CLIP_SCALE, GROUND)
        scenery.draw(canvas)
        for index in np.flatnonzero(present[step]):
            colour = FOLLOWED if index == followed else OTHER
            canvas.polygon(box := here[index], colour if active[step, index] else FINISHED)
            canvas.line(0.68 * box[[0, 3]] + 0.32 * box[[1, 2]], GLASS, 0.5)
        canvas.label(f"{step * dt:.1f} s   {speed[step, followed] * 3.6:.0f} km/h", INK)
        yield canvas.finished().quantize(64, Image.Quantize.FASTOCTREE)


def _save(image: Image.Image, path: str | os.PathLike[str], **options: Any) -> None:
    try:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        image.save(path, **options)
    except (OSError, ValueError) as error:
        raise InputError(
            f"{path}: cannot be written ({getattr(error, 'strerror', None) or error})"
        ) from None
