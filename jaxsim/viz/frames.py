"""Draws a frame of one state, or a picture of a whole map, in pixels."""

import hashlib
from contextlib import suppress
from pathlib import Path

import numpy as np
from jaxtyping import UInt8
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from jaxsim.errors import InputError
from jaxsim.files import FileName, open_file, replacing
from jaxsim.maps import LaneGraph
from jaxsim.road import RoadMap
from jaxsim.state import State
from jaxsim.viz.arguments import Arguments
from jaxsim.viz.canvas import Canvas
from jaxsim.viz.scene import INK, Scene
from jaxsim.viz.scenery import GROUND, RED, Scenery

MARK = "jaxsim map"  # the key of a note in the PNG
PICTURE_SIDE, SIGNAL_RADIUS = 1400, 3  # pixels
FRAME_SIZE, FRAME_SCALE = (560, 420), 6.0


def render(
    road: RoadMap,
    state: State,
    *,
    follow: int | None = None,
    centre: tuple[float, float] | None = None,
    size: tuple[int, int] = FRAME_SIZE,
    scale: float = FRAME_SCALE,
    title: str = "",
) -> UInt8[np.ndarray, "height width 3"]:
    """Returns an RGB picture of one world from above, north up.

    It is centred on `centre`, or else on the vehicle `follow`, or else on the first agent.
    `size` is (width, height), and `scale` is in pixels for each metre.
    """
    scene = Scene(road, state, follow)
    given = Arguments(centre=centre, size=size, scale=scale, title=title)
    middle = scene.centre if given.centre is None else np.array(given.centre)
    canvas = Canvas(middle, given.size, given.scale, GROUND)
    scene.draw(canvas)
    canvas.label(f"{scene.caption}   {given.title}".strip(), INK)
    return np.array(canvas.to_image())


def save_map_picture(graph: LaneGraph, path: FileName) -> None:
    """Saves a picture of a whole map, in the format that the file's ending names."""
    if Image.registered_extensions().get(Path(path).suffix.lower()) not in Image.SAVE:
        raise InputError(f"{path}: cannot be written; end it in .png, or as another kind of image")
    extent = np.ptp(graph.bounds, axis=0) + 30
    scale = (PICTURE_SIDE - 60) / extent.max()
    width, height = (extent * scale + 60).astype(int).tolist()
    canvas = Canvas(graph.bounds.mean(axis=0), (max(width, 400), max(height, 200)), scale, GROUND)
    (scenery := Scenery.of(graph)).draw(canvas)
    for lamp in scenery.lamps:  # at the scale of a whole map, a lamp itself would be under a pixel
        dot = lamp.shape.centroid.buffer(SIGNAL_RADIUS / scale)
        canvas.polygon(np.array(dot.exterior.coords), RED)
    bar = 10 ** np.floor(np.log10(extent.max() / 5))
    canvas.label(f"{bar:g} m", INK, bar)
    picture, notes = canvas.to_image(), PngInfo()
    notes.add_text(MARK, _hash_pixels(picture))
    with replacing(path) as draft:
        picture.save(draft, pnginfo=notes)


def is_map_picture(path: Path) -> bool:
    """Says whether this is a PNG that `save_map_picture` wrote, and that nobody has drawn on."""
    with suppress(OSError, Image.DecompressionBombError), open_file(path) as file:
        picture = Image.open(file, formats=["PNG"])
        return MARK in picture.info and picture.info[MARK] == _hash_pixels(picture)
    return False


def _hash_pixels(picture: Image.Image) -> str:
    return hashlib.sha256(picture.tobytes()).hexdigest()
