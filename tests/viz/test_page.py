"""The replay page, through what a person sees and does in headless Chromium and Firefox."""

import re
from dataclasses import replace
from itertools import combinations
from math import pi

import jax
import numpy as np
import pytest

import jaxsim
from benchmarks.browser import CHROMIUM, chromium, opened
from jaxsim import training, viz
from jaxsim.maps import read_map
from jaxsim.road import markings
from jaxsim.viz import scene, scenery
from tests.support import KEY
from tests.viz.tabs import BROWSERS

pytestmark = pytest.mark.long

MARKUP = '</script><!--<img src="x" onerror="document.title=1">${x}$data Straße é '
SCALE = 6  # pixels for each metre, as the page opens
SERIOUS = (220, 40, 40)


@pytest.fixture(scope="module")
def env():
    graph = read_map("signals")
    graph = replace(graph, lanes=tuple(replace(x, id=MARKUP + x.id) for x in graph.lanes))
    keys = {"action": "continuous", "mission": {"goal": "random"}, "sensors": {"front_camera": {}}}
    return jaxsim.make(graph, groups={MARKUP: {"count": 2}}, **keys)


def drive(env, y, speed, pedal, steps, **more):
    start = jaxsim.Start(goal_x=5.25, goal_y=100, x=5.25, y=y, heading=pi / 2, speed=speed)
    (state, ts), action = env.reset(KEY, start), {MARKUP: np.float32([[0, 0], [pedal, 0]])}
    states, seen = [env.set_phase(state, np.array([0]), seconds=60.0)], [ts]
    while not states[-1].done and len(states) < steps:
        state, ts = env.step(states[-1], action)
        states.append(state)
        seen.append(ts)
    rollout = viz.Rollout(env, states, seen, [action] * len(states), **more)
    rollout.pictures = np.stack([ts.obs[MARKUP]["front_camera.image"] for ts in seen])
    return rollout


@pytest.fixture(scope="module")
def rollout(env):
    """Two cars head north for a signal. The one behind is faster, and runs into the other."""
    return drive(env, [-60, -45], [10, 4], 0.25, 100, title=MARKUP)


@pytest.fixture(scope="module")
def red_light(env):
    return drive(env, [-40, -90], [10, 0], 0, 40)


@pytest.fixture(scope="module")
def file(rollout, red_light, tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / "replay.html"
    bare = viz.Rollout(rollout.env, [rollout.state(3)], follow=1)
    viz.save_replay([rollout, bare, red_light], path)
    return path


@pytest.fixture(scope="module", params=BROWSERS)
def browser(request):
    program, launch, tab = BROWSERS[request.param]
    if not program:
        pytest.skip(f"{request.param} is not installed")
    with launch() as running:
        yield lambda path, size: tab(running, path, size)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a file, or the page of some rollouts."""
    tabs = []

    def open_tab(source, size=(1080, 720)):
        if isinstance(source, viz.Rollout | list):
            viz.save_replay(source, source := tmp_path / f"{len(tabs)}.html")
        tabs.append(browser(source, size))
        tabs[-1].wait_for("document.body.dataset.episode")
        return tabs[-1]

    yield open_tab
    for tab in tabs:
        tab.close()
        assert tab.faults == []


@pytest.fixture
def page(show, file):
    return show(file)


class View:
    """A screenshot of the road, whose middle is at `centre`."""

    def __init__(self, page, centre, scale=SCALE):
        self.pixels, self.middle = page.look("#scene"), page.boxes("#scene")[0, 2:] / 2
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
    page.wait_for("clock.textContent != '0.0 s'")
    page.click("#play")
    paused = page.text("#clock")
    page.run("new Promise((done) => setTimeout(done, 250))")
    assert page.text("#clock") == paused

    page.choose("#scrub", 9)
    page.press("ArrowRight")
    view = View(page, position(rollout, 10, 0))
    assert page.text("#clock") == "1.0 s"
    assert [view.at(position(rollout, 10, car)) for car in range(2)] == [scene.AGENT] * 2
    assert view.at((-5, -50)) == scenery.ASPHALT
    assert view.at((20, -50)) == scenery.GROUND

    page.choose("#rate", 8)
    page.click("#play")
    page.wait_for(f"clock.textContent == '{(len(rollout) - 1) / 10:.1f} s'")
    assert page.text("#play") == "play"
    end = position(rollout, -1, 0)
    assert View(page, end).at(end) == scene.FINISHED


def test_it_pans_and_zooms_about_the_pointer(page, rollout):
    here, other = (position(rollout, 0, car) for car in range(2))
    page.drag(np.linspace((100, 300), (100 + 10 * SCALE, 300 + 5 * SCALE), 4).tolist())
    view = View(page, here + np.array([-10, 5]))
    assert view.at(here) == view.at(other) == scene.AGENT
    assert page.each("#follow", "x.checked") == [False]

    page.scroll(view.place(here), -np.log(2) / 0.0015)
    page.run("new Promise((done) => setTimeout(done, 200))")
    view = View(page, here + np.array([-5, 2.5]), 2 * SCALE)
    assert view.at(here) == view.at(other) == scene.AGENT != view.at(other + np.array([0, 3]))


def test_clicking_a_car_follows_it_and_charts_its_own_values(page, rollout):
    page.choose("#scrub", 8)
    page.drag([View(page, position(rollout, 8, 0)).place(position(rollout, 8, 1))])
    page.choose("#scrub", 12)
    here = position(rollout, 12, 1)
    assert View(page, here).at(position(rollout, 12, 0)) == scene.AGENT
    speed, reward = rollout.states.vehicles.speed[12, 1], rollout.steps.reward[:13, 1]
    first, second = rollout.env.action_spec[MARKUP].names
    assert page.each("#charts canvas", "x.ariaLabel") == [
        f"speed {speed:.2f} m/s",
        f"action: {first} 0.25",
        f"action: {second} 0.00",
        f"reward {reward[-1]:z.2f}",
    ]
    assert f"Return so far {reward.sum():.1f}: progress" in page.text("#terms")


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
    page.click("#routes")
    page.click("#waypoints")
    view = View(page, here)
    assert view.at(waypoint) == view.at(route) == scenery.ASPHALT

    page.click("#events button")
    assert page.each("#scrub", "+x.value") == [rollout.steps.events.collision[:, 0].argmax()]


def test_names_stay_text(page, rollout):
    lane = rollout.env.road.lane_ids[rollout.states.vehicles.lane[0, 0]]
    assert page.text("#about").endswith(f"lane {lane}")
    assert MARKUP in lane
    assert page.text("#heading") == f"agent 0 ({MARKUP})"
    assert page.each("#episode option", "x.textContent")[0] == page.text("#title") == MARKUP
    assert page.run("document.title") == "jaxsim replay"
    assert page.each("img", "1") == []


def test_another_episode_can_be_chosen_even_one_of_a_single_bare_state(page, rollout):
    page.choose_episode(1)
    view = View(page, position(rollout, 3, 1))
    assert view.at(position(rollout, 3, 0)) == scene.AGENT
    assert page.text("#clock") == "0.3 s"


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
def test_it_works_inline_as_a_notebook_shows_it(rollout, tmp_path):
    cell = tmp_path / "cell.html"
    cell.write_text(viz.show_replay(rollout)._repr_html_(), encoding="utf-8-sig")
    with chromium() as browser:
        page, faults = opened(browser, cell)
        frame = page.frame_locator("iframe")
        frame.locator("body[data-episode]").wait_for()
        frame.locator("#scrub").fill("5")
        frame.locator("#clock", has_text="0.5 s").wait_for()
    assert faults == []


@pytest.fixture(scope="module")
def failures():
    """The whole and the end of an episode that misses its exit early, and runs out of time."""
    mission = {"start": {"road": "-south", "at": 100}, "goal": {"road": "east", "at": 50}}
    keys = {"mission": mission, "action": "continuous", "max_steps": 700, "sensors": []}
    env = jaxsim.make("intersection", **keys, num_traffic=0, ends={"off_route": False})

    def driver(state, ts, key):
        wanted = jax.numpy.where(state.agents.y < 40, 8.0, 0.0)
        return jax.numpy.stack([(wanted - state.agents.speed).clip(-1, 1), 0 * wanted], axis=1)

    return [training.record_failures(env, driver, episodes=1, seconds=x)[0] for x in (None, 20)]


def test_a_failure_has_its_cause_and_true_times_and_return_whole_or_cut(show, failures):
    whole, cut = failures
    assert (len(whole), len(cut), whole.causes) == (701, 201, ("out_of_time",))
    strays = f"{whole.steps.events.off_route[:, 0].argmax() / 10:.1f} s, "
    assert 3 < float(strays[:-4]) < 20
    page = show(failures)
    for number, notice in enumerate(("", "The replay starts at 50.0 s.")):
        page.choose_episode(number)
        page.press("End")
        assert page.text("#notice").split(" Returns")[0] == notice
        assert page.text("#terms").startswith(f"Return so far {whole.steps.reward.sum():.1f}:")
        assert page.text("#causes").startswith(f"{strays}off route")
        assert re.search("its longest stop.*70.0 s, out of time", page.text("#causes"))
        listed = [x for x in page.each("#events button", "x.textContent") if "off route" in x]
        assert listed == [f"{strays}agent 0: off route" + " (before the replay)" * number]

    part = viz.Rollout(cut.env, cut.states, cut.steps)  # as from a loop of one's own
    assert show(part).text("#terms").startswith("Return since 50.0 s")


def test_where_goals_renew_a_failure_has_only_its_own_return(show):
    mission = {"goal": "random", "length": [30, 60], "endless": True}
    env = jaxsim.make("straight", mission=mission, action="continuous", sensors=[])

    def driver(state, ts, key):  # it turns off the road after its first goal
        turn = jax.numpy.where(state.missions.passed > 0, 0.3, 0.0)
        return jax.numpy.stack([0 * turn, turn], axis=1)

    (failure,) = training.record_failures(env, driver, episodes=1)
    assert failure.steps.events.reached_goal[:, 0].nonzero()[0].tolist() == [0]
    page = show(failure)
    page.press("End")
    assert page.text("#terms").startswith(f"Return so far {failure.steps.reward[1:].sum():.1f}:")
    assert "reached goal" not in page.text("#events") + page.text("#terms")


def test_following_lasts_through_a_gap_and_a_move_to_another_row(show, red_light):
    states = jax.tree.map(np.copy, red_light.states)
    cars = states.vehicles
    cars.present[5:10, 0] = cars.active[5:10, 0] = False
    for field in jax.tree.leaves(cars):
        field[20:] = field[20:, ::-1].copy()
    page = show(viz.Rollout(red_light.env, states))
    page.choose("#scrub", 7)
    assert page.text("#about") == "in a gap of its track"
    for step, row in ((12, 0), (30, 1), (3, 0)):
        page.choose("#scrub", step)
        here = position(red_light, step, 0)
        assert page.text("#heading").startswith(f"agent {row}")
        assert View(page, here).at(here) == scene.AGENT


def test_the_signal_that_was_passed_is_that_of_the_way_that_was_driven(show, red_light):
    """Its route goes straight on, but it is put on the right turn, which has another light."""
    graph, states = red_light.env.road.graphs[0], jax.tree.map(np.copy, red_light.states)
    cars, (signal,) = states.vehicles, graph.signals
    source = cars.lane[0, 0]
    turn, straight = markings.list_signalled_ways(graph)[source]
    letters = [(x.state[turn.link], x.state[straight.link]) for x in signal.phases]
    states.signals.phase[:] = letters.index(("g", "G"))
    (lane,) = (
        x for x in graph.lanes[source].successors if turn.target in graph.lanes[x].successors
    )
    cars.lane[cars.y[:, 0] > -17, 0] = lane
    page = show(viz.Rollout(red_light.env, states))
    assert page.text("#signal").endswith(" m: green.")
    page.choose("#scrub", 25)
    assert page.text("#signal").endswith("; now green, giving way.")


def test_following_ends_when_a_vehicle_leaves_and_another_takes_its_row(show):
    rollout = training.record(jaxsim.make("intersection", sensors=[]), "autopilot", seconds=40)
    cars = rollout.states.vehicles
    last, row = np.argwhere(cars.present[:-1] & (cars.id[:-1] != cars.id[-1]) & ~cars.present[1:])[
        0
    ]
    rollout.follow, later = int(row), last + 1 + cars.present[last + 1 :, row].argmax()
    assert cars.id[later, row] != cars.id[last, row]
    page = show(rollout)
    page.choose("#scrub", int(last))
    name, ground = page.text("#heading"), page.each("#ground", "x.toDataURL()")
    assert name.endswith(f" {cars.id[last, row]}")
    page.choose("#scrub", int(later))
    assert page.each("#ground", "x.toDataURL()") == ground  # the view has not moved
    assert (page.text("#heading"), page.text("#about")) == (name, f"gone since {last / 10:.1f} s")
    assert page.each("#follow", "x.checked") == [False]
    page.choose("#scrub", int(last) - 5)
    assert page.each("#follow", "x.checked") == [True]


def test_a_collision_names_both_and_who_was_at_fault_and_hides_neither(page, rollout):
    page.click("#events button")
    names = [f"agent {n} ({MARKUP})" for n in range(2)]
    assert page.text("#events").endswith(f"collision with {names[1]}; {names[0]} at fault")
    view = View(page, position(rollout, -1, 0))
    assert (view.pixels == SERIOUS).all(axis=2).sum(axis=1).max() > 200  # the label
    for car in range(2):
        for corner in ((-0.6, -1.9), (0.6, -1.9), (-0.6, 0.3), (0.6, 0.3)):
            assert view.at(position(rollout, -1, car) + corner) == scene.FINISHED
    page.press("n")
    assert page.text("#events").endswith(f"collision with {names[0]}; {names[0]} at fault")


def test_the_followed_cars_signal_is_stated_and_its_lamp_is_never_hidden(page, red_light):
    page.choose_episode(2)
    assert page.text("#signal") == f"Signal in {40 - 17 - 2.3:.1f} m: red."
    crosses = (red_light.states.vehicles.y[:, 0] + 2.3 > -17).argmax()
    assert red_light.steps.events.red_light[crosses, 0]
    page.choose("#scrub", int(crosses) + 2)
    assert page.text("#signal") == f"Signal passed at {crosses / 10:.1f} s on red; now red."
    view = View(page, position(red_light, crosses + 2, 0))
    assert view.at((4.8, -16.9)) == scenery.RED  # beneath the car
    assert view.at((4.8, -18.2)) == scene.AGENT


def test_the_keyboard_chooses_a_car_and_pans(page, rollout):
    here, other = (position(rollout, 0, car) for car in range(2))
    for key, heading in (("n", "agent 1"), ("Escape", "a LaneGraph"), ("p", "agent 1")):
        page.press(key)
        assert page.text("#heading").startswith(heading)
    assert View(page, other).at(here) == scene.AGENT
    page.press("Shift", "ArrowRight")
    page.press("Shift", "ArrowDown")
    view = View(page, other + np.array([10, -10]))
    assert view.at(here) == view.at(other) == scene.AGENT
    page.press("f")
    assert View(page, other).at(here) == scene.AGENT


@pytest.mark.parametrize("control", ["#zoom-in", "#routes", "#rate", "#episode"])
def test_the_keys_still_play_and_step_after_a_click(page, control):
    page.click(control if control in ("#zoom-in", "#routes") else "#clock")
    page.each(control, "x.focus()")  # as a picker is left once its list has closed
    before = page.each("#routes, select", "[x.checked, x.value]")
    page.press("ArrowRight")
    assert page.text("#clock") == "0.1 s"
    page.each(control, "x.focus()")
    page.press("Space")
    page.wait_for("clock.textContent != '0.1 s'")
    assert page.each("#routes, select", "[x.checked, x.value]") == before


def test_a_control_reached_by_tab_keeps_its_keys_and_the_browser_keeps_alt_left(page):
    page.press("Tab")
    page.each("#routes", "x.focus()")
    page.press("Space")
    assert (page.each("#routes", "x.checked"), page.text("#play")) == ([False], "play")
    key = "{key: 'ArrowLeft', altKey: %s, bubbles: true, cancelable: true}"
    key = f"new KeyboardEvent('keydown', {key})"
    assert [page.run(f"document.body.dispatchEvent({key % x})") for x in ("true", "false")] == [
        True,
        False,
    ]


@pytest.mark.parametrize("width", [390, 1080])
def test_no_words_are_cut_off_or_lie_over_others_or_over_a_chart(show, file, width):
    page = show(file, (width, 800))
    page.press("ArrowRight")
    parts = page.boxes("#charts span, #charts output, #charts canvas")
    assert len(parts) == 4 * 5
    for a, b in combinations(parts, 2):
        assert (np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])).min() < 0.5
    fits = "x.scrollWidth <= x.clientWidth + 1 && x.getBoundingClientRect().right <= innerWidth"
    assert all(page.each("body, aside, #title, #events button, figcaption, figure div", fits))


def test_a_finger_drags_a_chart_to_its_end_and_a_mark_can_be_clicked(show, file, rollout):
    page = show(file, (390, 800))
    page.each("#charts canvas", "x.scrollIntoView(false)")
    left, top, right, bottom = page.boxes("#charts canvas")[-1]
    middle = (top + bottom) / 2
    page.drag(np.linspace((left + 2, middle), (right - 1, middle + 6), 12).tolist(), touch=True)
    assert page.each("#scrub", "+x.value") == [len(rollout) - 1]
    page.choose("#scrub", 0)
    page.click("#marks button")
    assert page.each("#scrub", "+x.value") == [rollout.steps.events.collision[:, 0].argmax()]


def test_a_reload_keeps_the_episode_the_time_and_the_car(page):
    page.choose_episode(2)
    page.choose("#scrub", 17)
    page.press("n")
    page.wait_for("location.hash == '#episode=3&time=1.7&row=1'")
    page.reload()
    page.wait_for("document.body.dataset.episode == 2")
    assert (page.text("#clock"), page.text("#heading")[:7]) == ("1.7 s", "agent 1")
    page.run("location.hash = '#episode=99&time=x&row=70'")
    page.wait_for("clock.textContent == '0.0 s'")
    assert page.text("#heading").startswith("agent 0")


def test_it_shows_what_the_followed_agents_camera_saw(page, rollout):
    for car, step in ((0, 12), (1, 5)):
        page.choose("#scrub", step)
        page.wait_for(f"films.textContent == 'front_camera.image at {step / 10} s'")
        read = "[...x.getContext('2d').getImageData(0, 0, 96, 54).data]"
        shown = np.reshape(page.each("#films canvas", read), (54, 96, 4))[..., :3]
        np.testing.assert_array_equal(shown, rollout.pictures[step, car])
        page.press("n")


def test_it_names_actors_and_lists_the_triggers_that_fired(show):
    parameters = {"speed": 20, "slower": 5, "gap": 20, "sideways": 1}
    env = jaxsim.make("safety/cut-in", script={"parameters": parameters}, sensors=[])
    rollout = training.record(env, "script")
    cars, page = rollout.states.vehicles, show(rollout)
    fires = (np.diff(cars.x, axis=1)[:, 0] - cars.length.sum(axis=1) / 2 < 20).argmax()
    assert page.text("#heading") == "agent 0 “ego”"
    assert "action" not in page.text("#charts")
    first = page.each("#events button", "x.textContent")[0]
    assert re.fullmatch(rf"{fires / 10:.1f} s, \w+ “other”: trigger cut_in", first)


def test_it_draws_the_recorded_track_beside_the_simulated_one(show, tmp_path):
    rows = "".join(f"lead,{n / 10},{100 + n},3.5,0,4.6,1.8\n" for n in range(60))
    (tracks := tmp_path / "tracks.csv").write_text(f"id,time,x,y,heading,length,width\n{rows}")
    keys = {"tracks": tracks, "replay": {"take_over": ["lead"]}, "action": "continuous"}
    env = jaxsim.make("straight", **keys, sensors=[])
    rollout = training.record(env, lambda *_: np.float32([[-0.5, 0]]))
    page, here = show(rollout), position(rollout, 30, 0)
    page.click("#routes")
    page.click("#waypoints")
    page.choose("#scrub", 30)
    assert page.text("#heading") == "agent 0 “lead”"
    assert page.text("#recorded") == f"{130 - here[0]:.1f} m from its recorded track"
    assert min(View(page, here).at((130, 4))) > max(scenery.ASPHALT) + 30
    page.click("#tracks")
    assert View(page, here).at((130, 4)) == scenery.ASPHALT
