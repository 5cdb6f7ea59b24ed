"""The shapes and the uncertain values that obstacles, states and goals are made of."""

from xml.etree.ElementTree import Element

import numpy as np

from jaxsim.errors import InputError
from jaxsim.reading import xml_values
from jaxsim.reading.limits import MAX_DURATION, MAX_TIME
from jaxsim.reading.polyline import Points, Vector, box_corners
from jaxsim.reading.xml_values import parse_number

SEMI_TRAILER = "semiTrailerTruckShape"
SHAPES = ("point", "rectangle", "circle", "polygon", "truckShape", SEMI_TRAILER)
SQUARE = np.array([[1, 1], [-1, 1], [-1, -1], [1, -1]])


def read_outline(parent: Element) -> Points:
    """Returns points whose bounding box is that of the points and shapes in `parent`."""
    shapes = [x for x in parent if x.tag in SHAPES]
    if not shapes:
        raise InputError(f"a <{parent.tag}> holds no point, rectangle, circle, polygon or truck")
    return np.concatenate([read_corners(shape) for shape in shapes])


def read_corners(shape: Element) -> Points:
    """Returns the corners of a shape, or of the square round a circle."""
    if shape.tag == "polygon":
        return read_outline(shape)
    if shape.tag == SEMI_TRAILER:
        return _read_semi(shape)
    if shape.tag == "truckShape":
        return _read_box(get_child(shape, "truckDims"), -_find_origin(shape))
    if shape.tag not in ("rectangle", "circle"):
        return np.array([[read_number(shape, "x"), read_number(shape, "y")]])
    centre = np.zeros((1, 2)) if (given := shape.find("center")) is None else read_corners(given)
    if shape.tag == "circle":
        return centre + read_number(shape, "radius") * SQUARE
    # The origin, which a state's position places, lies this far ahead of the box's centre.
    shift = read_number(shape, "originXShift", 0)
    return centre + _read_box(shape, -shift, read_number(shape, "orientation", 0))


def _read_box(size: Element, ahead: float, turned: float = 0.0) -> Points:
    x, y, heading = np.array([[ahead * np.cos(turned)], [ahead * np.sin(turned)], [turned]])
    return box_corners(x, y, heading, read_number(size, "length"), read_number(size, "width"))[0]


def _find_axle(truck: Element) -> float:
    """Returns how far ahead of a truck's centre its rear axle is, which is below 0."""
    size = get_child(truck, "truckDims")
    return read_number(size, "distFromRearToRearAxle") - read_number(size, "length") / 2


def _find_origin(truck: Element) -> float:
    has_own = truck.find("originXShift") is not None
    return read_number(truck, "originXShift") if has_own else _find_axle(truck)


def _read_semi(shape: Element) -> Points:
    """Returns the corners of a truck and of its trailer, straight behind it."""
    truck, trailer = get_child(shape, "truckShape"), get_child(shape, "trailerDims")
    axle = _find_axle(truck) - _find_origin(truck)
    hitch = axle + read_number(get_child(truck, "truckDims"), "distFromRearAxleToHitch")
    front = hitch + read_number(trailer, "distFromFrontToHitch")
    ahead = front - read_number(trailer, "length") / 2
    return np.concatenate([read_corners(truck), _read_box(trailer, ahead)])


def find_middle(points: Points) -> Vector:
    """Returns the middle of the points' bounding box."""
    return (points.min(axis=0) + points.max(axis=0)) / 2


def read_position(state: Element) -> Vector:
    """Returns a state's position, which is the middle of its shape if it is uncertain."""
    return find_middle(read_outline(get_child(state, "position")))


def read_mean(state: Element, name: str) -> float:
    """Returns a state's value `name`, which is the middle of its interval if it is uncertain."""
    return float(np.mean(read_interval(state, name)))


def read_interval(state: Element, name: str) -> tuple[float, float]:
    """Returns the lowest and the highest of a value that is exact or uncertain."""
    if (element := get_child(state, name)).find("exact") is not None:
        return (exact := read_number(element, "exact")), exact
    return read_number(element, "intervalStart"), read_number(element, "intervalEnd")


def read_number(parent: Element, name: str, default: float | None = None) -> float:
    """Returns the number in the child `name`, which is required unless it has a default."""
    if default is not None and parent.find(name) is None:
        return default
    return parse_number((get_child(parent, name).text or "").strip(), parent, name, MAX_TIME)


def get_child(parent: Element, name: str) -> Element:
    """Returns a child element that `parent` must have."""
    if (element := parent.find(name)) is None:
        raise InputError(f"a <{parent.tag}> has no <{name}>")
    return element


def read_time_step(root: Element) -> float:
    """Returns the seconds in one of the scenario's time steps."""
    if not (step := xml_values.get_number(root, "timeStepSize", limit=MAX_DURATION)) > 0:
        raise InputError(f"timeStepSize must be above 0, not {step:g}")
    return step
