"""Evaluates a road's reference line. Points are complex numbers, x + iy."""

from collections.abc import Callable
from math import ceil
from xml.etree.ElementTree import Element

import numpy as np
from jaxtyping import Complex, Float
from numpy.polynomial import polynomial

from jaxsim.errors import InputError, PastLimit
from jaxsim.maps.formats.opendrive.values import Values, read_enum, read_length
from jaxsim.reading.limits import MAX_COORDINATE, MAX_TURNING
from jaxsim.reading.xml_values import get_number

Places = Complex[np.ndarray, " n"]
Curve = Callable[[Values], tuple[Places, Values]]  # from distances to points and headings

SPIRAL_STEP = 1.0  # radians over which the quadrature is exact to rounding
NODES, WEIGHTS = np.polynomial.legendre.leggauss(8)
CUBIC_STEPS = 512  # in the table from arc length to a cubic's parameter


class ReferenceLine:
    """Traces a road's <planView>, turned by `heading` about (0, 0) and then moved by `shift`."""

    def __init__(self, road: Element, shift: complex, heading: float) -> None:
        elements = sorted(road.findall("planView/geometry"), key=lambda x: get_number(x, "s"))
        elements = [x for x in elements if read_length(x) > 0] or elements
        if not elements:
            raise InputError("it has no <geometry> in a <planView>")
        self.starts = np.array([get_number(x, "s") for x in elements])
        self.lengths = np.array([read_length(x) for x in elements])
        self._headings = [get_number(x, "hdg") + heading for x in elements]
        points = [
            complex(*(get_number(x, k, limit=MAX_COORDINATE) for k in "xy")) for x in elements
        ]
        self._origins = shift + np.array(points) * np.exp(1j * heading)
        self._curves = [_read_curve(x) for x in elements]

    def __call__(self, s: Values) -> tuple[Places, Values]:
        """Returns the point and the heading at each distance."""
        piece = np.maximum(np.searchsorted(self.starts, s, side="right") - 1, 0)
        order = np.argsort(piece, kind="stable")
        points, headings = np.empty(len(s), complex), np.empty(len(s))
        for here in np.split(order, np.flatnonzero(np.diff(piece[order])) + 1):
            index = piece[here[0]]
            points[here], headings[here] = self._trace(index, s[here] - self.starts[index])
        return points, headings

    def measure_jump(self) -> float:
        """Returns the most metres between the end of one geometry and the start of the next."""
        count = len(self.starts)
        ends = [self._trace(i, self.lengths[i : i + 1])[0][0] for i in range(count - 1)]
        starts = [self._trace(i, np.zeros(1))[0][0] for i in range(1, count)]
        return float(np.abs(np.subtract(starts, ends)).max(initial=0))

    def _trace(self, index: int, ds: Values) -> tuple[Places, Values]:
        local, turned = self._curves[index](np.clip(ds, 0, self.lengths[index]))
        heading = self._headings[index]
        return self._origins[index] + local * np.exp(1j * heading), heading + turned


def _read_curve(geometry: Element) -> Curve:
    size = read_length(geometry)
    for shape in geometry:
        if shape.tag == "line" or (size < 1e-9 and shape.tag in ("spiral", "poly3")):
            return _arc(0.0)
        if shape.tag == "arc":
            return _arc(_read_curvature(shape, "curvature", size))
        if shape.tag == "spiral":
            start, end = (_read_curvature(shape, name, size) for name in ("curvStart", "curvEnd"))
            return _spiral(start, end, size)
        if shape.tag == "poly3":  # v is a cubic in u, and u never outruns the arc length
            terms = np.array([1j * get_number(shape, name) + (name == "b") for name in "abcd"])
            return _cubic(terms, size, None)
        if shape.tag == "paramPoly3":
            terms = np.array(
                [get_number(shape, f"{x}U") + 1j * get_number(shape, f"{x}V") for x in "abcd"]
            )
            scale = read_enum(shape, "pRange", ("arcLength", "normalized"), "normalized")
            return _cubic(terms, size if scale == "arcLength" else 1.0, size)
    found = "".join(f", but a <{shape.tag}>" for shape in geometry[:1])
    raise InputError(
        f"the <geometry> at s={geometry.get('s')} holds no line, arc, spiral, poly3 "
        f"or paramPoly3{found}"
    )


def _read_curvature(shape: Element, name: str, size: float) -> float:
    value = get_number(shape, name)
    if abs(value) * size > MAX_TURNING:
        raise PastLimit(
            f"a <{shape.tag}> of {size:g} m with {name}={value:g} turns too often; "
            f"the limit is {MAX_TURNING:g} radians"
        )
    return value


def _arc(curvature: float) -> Curve:
    def at(ds: Values) -> tuple[Places, Values]:
        turned = curvature * ds
        return ds * np.sinc(turned / (2 * np.pi)) * np.exp(0.5j * turned), turned

    return at


def _spiral(start: float, end: float, size: float) -> Curve:
    """Returns a spiral by quadrature, as Fresnel integrals fail when its curvatures are close."""

    def heading(ds: Float[np.ndarray, "*batch"]) -> Float[np.ndarray, "*batch"]:
        return ds * (start + (end - start) * ds / (2 * size))

    def travel(first: Values, last: Values) -> Places:
        half = (last - first) / 2
        return half * (np.exp(1j * heading(first[:, None] + np.outer(half, NODES + 1))) @ WEIGHTS)

    knots = np.linspace(0, size, ceil(max(abs(start), abs(end)) * size / SPIRAL_STEP) + 2)
    reached = np.concatenate([[0], np.cumsum(travel(knots[:-1], knots[1:]))])

    def at(ds: Values) -> tuple[Places, Values]:
        knot = np.searchsorted(knots, ds, side="right") - 1
        return reached[knot] + travel(knots[knot], ds), heading(ds)

    return at


def _cubic(terms: Complex[np.ndarray, "4"], last: float, stated_length: float | None) -> Curve:
    """Returns a cubic curve. A `stated_length` is scaled to end at the parameter `last`."""
    slope = polynomial.polyder(terms)

    def at(ds: Values) -> tuple[Places, Values]:
        steps = np.linspace(0, last, CUBIC_STEPS + 1)
        pace = np.abs(polynomial.polyval((steps[1:] + steps[:-1]) / 2, slope))
        arc = np.concatenate([[0], np.cumsum(pace * last / CUBIC_STEPS)])
        p = np.interp(ds * arc[-1] / stated_length if stated_length else ds, arc, steps)
        # A curve may start or end at rest, where it has no heading.
        moving = np.clip(p, 1e-6 * last, (1 - 1e-6) * last)
        return polynomial.polyval(p, terms), np.angle(polynomial.polyval(moving, slope))

    return at
