"""The replay page, through what a person sees and does in headless Chromium."""

import io
from dataclasses import replace
from math import pi

import numpy as np
import pytest
from PIL import Image

import jaxsim
from benchmarks.browser import CHROMIUM, chromium, opened
from jaxsim import viz
from jaxsim.maps import read_map
from jaxsim.viz import scene, scenery
from tests.support import KEY

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")

MARKUP = '</script><!--<img src="x" onerror="document.title=1">${x}$data Straße é '
SCALE = 6  # pixels for each metre, as the page opens


@pytest.fixture(scope="module")
def rollout():
    """Two cars head north for a signal. The one behind is faster, and runs into the other."""
    graph = read_map("signals")
    graph = replace(graph, lanes=tuple(replace(x, id=MARKUP + x.id) for x in graph.lanes))
    groups = {MARKUP: {"count": 2}}
    env = jaxsim.make(graph, groups=groups, action="continuous", mission={"goal": "random"})
    goal = {"goal_x": 5.25, "goal_y": 100}
    start = jaxsim.Start(**goal, x=5.25, y=[-60, -45], heading=pi / 2, speed=[10, 4])
    (state, ts), action = env.reset(KEY, start), {MARKUP: np.float32([[0, 0], [0.25, 0]])}
    states, steps = [state], [ts]
    while not state.done:
        state, ts = env.step(state, action)
        states.append(state)
        steps.append(ts)
    return viz.Rollout(env, states, steps, [action] * len(states), title=MARKUP)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def file(rollout, tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / "replay.html"
    viz.save_replay([rollout, viz.Rollout(rollout.env, [rollout.state(3)], follow=1)], path)
    return path


@pytest.fixture
def page(browser, file):
    page, faults = opened(browser, file)
    page.wait_for_selector("body[data-episode]")
    yield page
    page.close()
    assert faults == []


class View:
    """A screenshot of the road, whose middle is at `centre`."""

    def __init__(self, page, centre, scale=SCALE):
        page.evaluate("new Promise(requestAnimationFrame)")
        box = page.locator("#scene").bounding_box()
        self.pixels = np.asarray(Image.open(io.BytesIO(page.screenshot(clip=box))).convert("RGB"))
        self.middle = np.array([box["width"], box["height"]]) / 2
        self.centre, self.scale = np.asarray(centre), scale

    def place(self, point):
        return (self.middle + (point - self.centre) * [1, -1] * self.scale).tolist()

    def at(self, point):
        left, top = self.place(np.asarray(point))
        return tuple(self.pixels[int(top), int(left)].tolist())


def position(rollout, step, car):
    return np.array([getattr(rollout.states.vehicles, x)[step, car] for x in "xy"], float)


def test_it_plays_pauses_and_scrubs(page, rollout):
    page.click("#play")
    page.locator("#clock", has_not_text="0.0 s").wait_for()
    page.click("#play")
    View(page, (0, 0))
    paused = page.inner_text("#clock")
    page.wait_for_timeout(250)
    assert page.inner_text("#clock") == paused

    page.locator("#scrub").fill("9")
    page.keyboard.press("ArrowRight")
    view = View(page, position(rollout, 10, 0))
    assert page.inner_text("#clock") == "1.0 s"
    assert [view.at(position(rollout, 10, car)) for car in range(2)] == [scene.AGENT] * 2
    assert view.at((-5, -50)) == scenery.ASPHALT
    assert view.at((20, -50)) == scenery.GROUND

    page.select_option("#rate", "8")
    page.click("#play")
    page.locator("#clock", has_text=f"{(len(rollout) - 1) / 10:.1f} s").wait_for()
    assert page.inner_text("#play") == "play"
    end = position(rollout, -1, 0)
    assert View(page, end).at(end) == scene.FINISHED


def test_it_pans_and_zooms_about_the_pointer(page, rollout):
    here, other = (position(rollout, 0, car) for car in range(2))
    page.mouse.move(100, 300)
    page.mouse.down()
    page.mouse.move(100 + 10 * SCALE, 300 + 5 * SCALE, steps=3)
    page.mouse.up()
    view = View(page, here + np.array([-10, 5]))
    assert view.at(here) == view.at(other) == scene.AGENT
    assert not page.is_checked("#follow")

    page.mouse.move(*view.place(here))
    page.mouse.wheel(0, -np.log(2) / 0.0015)
    page.wait_for_timeout(200)
    view = View(page, here + np.array([-5, 2.5]), 2 * SCALE)
    assert view.at(here) == view.at(other) == scene.AGENT != view.at(other + np.array([0, 3]))


def test_clicking_a_car_follows_it_and_charts_its_own_values(page, rollout):
    page.locator("#scrub").fill("8")
    page.mouse.click(*View(page, position(rollout, 8, 0)).place(position(rollout, 8, 1)))
    page.locator("#scrub").fill("12")
    here = position(rollout, 12, 1)
    assert View(page, here).at(position(rollout, 12, 0)) == scene.AGENT
    shown = [x.get_attribute("aria-label") for x in page.locator("#charts canvas").all()]
    speed, reward = rollout.states.vehicles.speed[12, 1], rollout.steps.reward[:13, 1]
    first, second = rollout.env.action_spec[MARKUP].names
    assert shown == [
        f"speed {speed:.2f} m/s",
        f"action: {first} 0.25",
        f"action: {second} 0.00",
        f"reward {reward[-1]:.2f}",
    ]
    assert f"Return so far {reward.sum():.1f}: progress" in page.inner_text("#terms")


def test_it_shows_signals_routes_waypoints_and_events(page, rollout):
    here, (signal,) = position(rollout, 0, 0), rollout.env.road.graphs[0].signals
    view, letters = View(page, here), signal.phases[rollout.states.signals.phase[0, 0]].state
    lamps = scenery.Scenery.of(rollout.env.road.graphs[0]).lamps
    near = [lamp for lamp in lamps if lamp.shape.centroid.y < -16]
    assert len(near) >= 3
    for lamp in near:
        assert view.at(lamp.shape.centroid.coords[0]) == scenery.LAMP_COLOURS[letters[lamp.link]]

    waypoint, route = here + np.array([0, 6]), here + np.array([0, 7])
    assert view.at(waypoint) == scene.VIA
    assert view.at(route)[2] > 160
    assert view.at(here - np.array([0, 4])) == scenery.ASPHALT  # no route behind it
    page.uncheck("#routes")
    page.uncheck("#waypoints")
    view = View(page, here)
    assert view.at(waypoint) == view.at(route) == scenery.ASPHALT

    page.locator("#events button", has_text="collision").click()
    View(page, here)
    assert page.input_value("#scrub") == str(rollout.steps.events.collision[:, 0].argmax())


def test_names_stay_text(page, rollout):
    View(page, (0, 0))
    lane = rollout.env.road.lane_ids[rollout.states.vehicles.lane[0, 0]]
    assert page.text_content("#about").endswith(f"lane {lane}")
    assert MARKUP in lane
    assert page.text_content("#heading") == f"agent 0 ({MARKUP})"
    assert page.locator("#episode option").first.text_content() == MARKUP
    assert page.title() == "jaxsim replay"
    assert page.locator("img").count() == 0


def test_another_episode_can_be_chosen_even_one_of_a_single_bare_state(page, rollout):
    page.select_option("#episode", index=1)
    page.wait_for_selector("body[data-episode='1']")
    view = View(page, position(rollout, 3, 1))
    assert view.at(position(rollout, 3, 0)) == scene.AGENT
    assert page.inner_text("#clock") == "0.3 s"


def test_it_works_inline_as_a_notebook_shows_it(browser, rollout, tmp_path):
    (tmp_path / "cell.html").write_text(
        viz.show_replay(rollout)._repr_html_(), encoding="utf-8-sig"
    )
    page, faults = opened(browser, tmp_path / "cell.html")
    frame = page.frame_locator("iframe")
    frame.locator("body[data-episode]").wait_for()
    frame.locator("#scrub").fill("5")
    frame.locator("#clock", has_text="0.5 s").wait_for()
    assert faults == []
