import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

import jaxsim
from jaxsim import viz
from jaxsim.viz import frames, scene, scenery
from tests.support import KEY


def colours_of(ax):
    """A function from a point in metres to its colour."""
    (canvas := FigureCanvasAgg(ax.figure)).draw()
    pixels = np.asarray(canvas.buffer_rgba())[::-1, :, :3]
    return lambda *point: tuple(pixels[tuple(ax.transData.transform(point).astype(int)[::-1])])


def two_roads():
    builder = jaxsim.RoadBuilder()
    builder.road("wide $x^$", (0, 900), lanes=4, lane_width=5).straight(1000)
    builder.road("narrow", lane_width=10).straight(500)
    return jaxsim.load_map(builder.build())


def test_the_map_picture_has_the_roads_area_with_north_up(tmp_path):
    frames.save_map_picture(two_roads().graphs[0], tmp_path / "map.png")
    paved = (np.asarray(Image.open(tmp_path / "map.png")).sum(axis=2) < 450)[:-45]
    north = paved[: len(paved) // 2].sum() / ((frames.PICTURE_SIDE - 60) / 1030) ** 2
    assert 0.95 < north / (20 * 1000) < 1.08


def test_a_plot_is_in_the_maps_own_metres_and_names_stay_text():
    road = two_roads()
    ax = viz.plot_map(road, Figure().add_subplot(), names=True)
    colour_at = colours_of(ax)
    assert [text.get_text() for text in ax.texts] == ["wide $x^$", "narrow"]
    x, y = road.graphs[0].lanes[1].centreline[-1]
    assert colour_at(x - 50, y) == scenery.ASPHALT
    assert colour_at(x - 50, y - 50) == scenery.GROUND


def test_a_state_is_plotted_around_the_car():
    env = jaxsim.make("loop", max_steps=12)
    state, _ = env.reset(KEY)
    x, y = float(state.vehicles.x[0]), float(state.vehicles.y[0])
    ax = viz.plot_state(env.road, state, Figure().add_subplot(), radius=20)
    np.testing.assert_allclose(ax.get_xlim(), (x - 20, x + 20), atol=1e-3)
    assert colours_of(ax)(x, y) == scene.AGENT


def test_the_grid_plot_counts_the_candidates_of_each_cell():
    builder = jaxsim.RoadBuilder()
    builder.road("a", (0, 0.25), lanes=2, lane_width=4).straight(200)
    road = jaxsim.load_map(builder.build())
    lanes = [lane.centreline[0, 1] for lane in road.graphs[0].lanes]
    (image,) = viz.plot_grid(road, Figure().add_subplot(), centre=(0, 0), radius=30).images
    counts = image.get_array().filled(0)[:, 30]
    bottoms = image.get_extent()[2] + np.arange(len(counts))
    between = (bottoms <= np.mean(lanes)) & (np.mean(lanes) <= bottoms + 1)
    on_road = np.abs(bottoms + 0.5 - np.mean(lanes)) < 4
    assert (counts[between] == 2).all()
    assert (counts[on_road & ~between] == 1).all()
    assert between.any()
    assert not counts[np.abs(bottoms) > 20].any()
