"""Draws in metres on an image."""

from functools import cache
from typing import Any, Protocol

import numpy as np
from jaxtyping import Float
from PIL import Image, ImageDraw, ImageFont

Colour = tuple[int, int, int]
Points = Float[np.ndarray, "points 2"]
OVERSAMPLING = 2  # Pillow does not smooth edges, so draw large and shrink


class Surface(Protocol):
    """Takes shapes that are measured in metres. A `Canvas` is one, and so is a plot."""

    bounds: tuple[float, float, float, float]  # left, bottom, right, top
    scale: float  # pixels for each metre

    def polygon(self, points: Points, fill: Colour) -> None:
        """Draws a filled polygon."""

    def line(self, points: Points, colour: Colour, metres: float) -> None:
        """Draws a line through the points, `metres` wide."""


class Canvas:
    """Implements `Surface` on an image of `size` pixels, with `scale` pixels for each metre."""

    def __init__(
        self, centre: np.ndarray, size: tuple[int, int], scale: float, ground: Colour
    ) -> None:
        self.size, self.scale = size, scale
        self._image = Image.new("RGB", (size[0] * OVERSAMPLING, size[1] * OVERSAMPLING), ground)
        self._draw = ImageDraw.Draw(self._image)
        half = np.array(size) / scale / 2
        self.bounds: tuple[float, float, float, float] = (*(centre - half), *(centre + half))

    def polygon(self, points: Points, fill: Colour) -> None:
        """Fills a polygon that is given in metres."""
        self._draw.polygon(self._to_pixels(points), fill=fill)

    def line(self, points: Points, colour: Colour, metres: float) -> None:
        """Draws a polyline that is given in metres."""
        width = max(1, round(metres * self.scale * OVERSAMPLING))
        self._draw.line(self._to_pixels(points), fill=colour, width=width)

    def label(self, text: str, colour: Colour, bar_metres: float = 0.0) -> None:
        """Writes text in the bottom left corner, under a scale bar if that has a length."""
        left, bottom = add_caption(self._image, text, colour)
        if bar_metres:
            right, top = left + bar_metres * self.scale * OVERSAMPLING, bottom - 22 * OVERSAMPLING
            self._draw.line((left, top, right, top), colour, 2 * OVERSAMPLING)

    def to_image(self) -> Image.Image:
        """Returns the image at its final size."""
        return self._image.reduce(OVERSAMPLING)

    def _to_pixels(self, points: Points) -> list[float]:
        from_top_left = (points - [self.bounds[0], self.bounds[3]]) * [1, -1]
        return (from_top_left * self.scale * OVERSAMPLING).ravel().tolist()


def add_caption(image: Image.Image, text: str, colour: Colour) -> tuple[int, int]:
    """Writes text at the bottom left of an oversampled image, and returns where it starts."""
    corner, one_line = (
        (10 * OVERSAMPLING, image.height - 8 * OVERSAMPLING),
        " ".join(text.splitlines()),
    )
    halo: Any = {"stroke_width": OVERSAMPLING, "stroke_fill": "white"}  # it may be on a road
    ImageDraw.Draw(image).text(corner, one_line, colour, _load_font(), anchor="lb", **halo)
    return corner


@cache
def _load_font() -> Any:
    """Loads matplotlib's font, since Pillow's own has no accented letters."""
    from matplotlib import get_data_path

    return ImageFont.truetype(f"{get_data_path()}/fonts/ttf/DejaVuSans.ttf", 13 * OVERSAMPLING)
