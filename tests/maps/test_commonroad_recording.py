import numpy as np
import pytest

from jaxsim.logs.sources import read_recording
from jaxsim.maps import read_map
from tests.maps.lanelet_checks import FAULTS, PUBLIC, needs_public

BOX = "<rectangle><length>4</length><width>2</width></rectangle>"
TRAILER = (
    "<trailerDims><length>13.6</length><width>2.55</width><wheelbase>7.8</wheelbase>"
    "<distFromFrontToHitch>0.9</distFromFrontToHitch></trailerDims>"
)


def exact(**values):
    return "".join(f"<{tag}><exact>{x}</exact></{tag}>" for tag, x in values.items())


def state(tag, time, x, y=0, **more):
    point = f"<position><point><x>{x}</x><y>{y}</y></point></position>"
    return f"<{tag}>{point}{exact(time=time, **more)}</{tag}>"


def obstacle(name, *states, shape=BOX):
    return (
        f'<dynamicObstacle id="{name}"><type>car</type><shape>{shape}</shape>'
        f"{state('initialState', 0, 0, orientation=0)}<trajectory>{''.join(states)}</trajectory>"
        "</dynamicObstacle>"
    )


def problem(name, *places):
    goals = (f"<goalState><position>{x}</position>{exact(time=9)}</goalState>" for x in places)
    start = state("initialState", 0, 0, orientation=0, velocity=1)
    return f'<planningProblem id="{name}">{start}{"".join(goals)}</planningProblem>'


@pytest.fixture
def read(tmp_path):
    def read(*parts):
        text = f'<commonRoad timeStepSize="0.5">{"".join(parts)}</commonRoad>'
        (tmp_path / "one.xml").write_text(text)
        return read_recording(tmp_path / "one.xml")

    return read


# The boxes in these two tests are the occupancies that commonroad-io 2026.1 gives.
@pytest.mark.parametrize(
    ("name", "box"), [("origin_shift", (21.5, 5, 2)), ("truck_shape", (22.05, 5.1, 2.55))]
)
def test_a_position_is_that_of_the_shape_s_origin(name, box):
    (track,) = read_recording(FAULTS / "commonroad" / f"{name}.xml").tracks
    assert (track.x[0], track.length, track.width) == pytest.approx(box)


def test_a_semi_trailer_is_the_box_round_both_parts(read):
    text = (FAULTS / "commonroad" / "truck_shape.xml").read_text()
    truck = text[text.index("<truckShape>") : text.index("</shape>")]
    shape = f"<semiTrailerTruckShape>{truck}{TRAILER}</semiTrailerTruckShape>"
    with pytest.warns(UserWarning, match=r"the box round them: 1 \(7\)"):
        (track,) = read(obstacle(7, shape=shape)).tracks
    assert track.x[0] + np.array([-0.5, 0.5]) * track.length == pytest.approx([-12.25, 4.6])


def test_a_point_mass_faces_the_way_that_it_moves(read):
    (track,) = read(obstacle(1, *(state("state", t, 0, min(t, 2)) for t in range(1, 5)))).tracks
    assert track.heading == pytest.approx([0, *[np.pi / 2] * 4])


def test_faulty_states_obstacles_and_goals_cost_only_themselves(read):
    states = [state("state", *x) for x in ((0, 0), (3, 6), (1, 2), (1, 50), (2, "far"))]
    missing, point = '<lanelet ref="8"/>', "<point><x>30</x><y>0</y></point>"
    with pytest.warns(UserWarning, match="one.xml") as caught:
        found = read(
            obstacle("good", *states),
            obstacle("good"),
            obstacle("flat", shape=BOX.replace(">2<", ">0<")),
            obstacle("blob", shape="<blob/>"),
            problem("kept", missing, point),
            problem("lost", missing),
        )
    (track,), (kept,) = found.tracks, found.problems
    assert (track.time.tolist(), track.x.tolist()) == ([0, 0.5, 1.5], [0, 2, 6])
    assert (kept.goal, len(kept.goal_states), len(caught)) == ((30, 0), 1, 1)
    counts = [line.rpartition(": ")[2] for line in found.warnings]
    assert counts == ["2 (kept, lost)", "2 (blob, flat)", "1 (lost)", "1 (good)", "1 (good)"]


@needs_public
def test_trajectories_that_repeat_their_initial_state():
    file = PUBLIC / "DEU_TrafficLightTest-1.xml"
    tracks = read_recording(file).tracks
    assert len(tracks) == 11
    assert np.concatenate([np.diff(track.time) for track in tracks]) == pytest.approx(0.1)
    assert [way.signal >= 0 for way in read_map(file).connections] == [True] * 12
