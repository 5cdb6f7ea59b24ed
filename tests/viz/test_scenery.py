import numpy as np
import pytest

from jaxsim import InputError
from jaxsim.maps import read_map
from jaxsim.viz import scenery
from jaxsim.viz.canvas import Canvas

SIDE, SCALE = 800, 16


def picture(name, phase=None):
    """A function from a point near the origin to its colour."""
    graph = read_map(name)
    canvas = Canvas(np.zeros(2), (SIDE, SIDE), SCALE, scenery.GROUND)
    shapes = scenery.Scenery(graph)
    shapes.draw(canvas)
    if phase is not None:
        shapes.draw_signals(canvas, [signal.phases[phase].state for signal in graph.signals])
    image = canvas.to_image()
    return lambda x, y: image.getpixel((int(SIDE / 2 + SCALE * x), int(SIDE / 2 - SCALE * y)))


def painted_share(colour_at, start, end):
    return np.mean([colour_at(*point) == scenery.PAINT for point in np.linspace(start, end, 60)])


def test_only_the_minor_road_has_a_give_way_line():
    colour_at = picture("intersection")
    assert 0.4 < painted_share(colour_at, (0.1, -12.2), (3.4, -12.2)) < 0.7
    assert painted_share(colour_at, (-12.2, -0.1), (-12.2, -3.4)) == 0


def test_signals_have_a_stop_line_and_a_zebra():
    colour_at = picture("signals")
    assert painted_share(colour_at, (0.2, -17.2), (6.8, -17.2)) == 1
    assert 0.35 < painted_share(colour_at, (-7, -14), (7, -14)) < 0.6


def test_each_turn_and_crossing_has_its_own_lamp():
    colour_at = picture("signals", phase=0)
    assert colour_at(-17, -0.9) == scenery.YIELDING_GREEN  # the left turn, left of straight on
    assert colour_at(-17, -2.6) == scenery.GREEN
    assert colour_at(0.9, -17) == scenery.RED
    assert colour_at(7.9, -14) == scenery.GREEN
    assert colour_at(14, 7.9) == scenery.RED


def test_every_signal_needs_its_letters():
    canvas = Canvas(np.zeros(2), (10, 10), 1, scenery.GROUND)
    with pytest.raises(InputError, match="1 signals, not 0"):
        scenery.Scenery(read_map("signals")).draw_signals(canvas, [])
