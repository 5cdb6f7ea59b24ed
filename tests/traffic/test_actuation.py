"""Actuated signals, shown the cars of a SUMO run, against the signals of that run."""

from itertools import groupby
from pathlib import Path
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import libsumo
import numpy as np
import pytest

from jaxsim.maps import read_map
from jaxsim.road.compiler.signals import build_signal_tables
from jaxsim.road.tables import CLOCK
from jaxsim.signals import actuation, programs
from jaxsim.state import Signals
from tests.support import write

NET = Path(__file__).parents[1] / "maps" / "faults" / "sumo" / "nema.net.xml"
DT, TICKS, ROWS = 0.1, 6000, 64
# Each arm has five links: right, straight on twice, left, and back. The arms are N, E, S and W.
THROUGH, LEFT, BOTH, RED = "GGGrr", "rrrGG", "GGGgg", "rrrrr"


def state(n=RED, e=RED, s=RED, w=RED):
    return n + e + s + w


def amber(green):
    return green.lower().replace("g", "y")


def phase(shown, seconds=3, **more):
    rest = " ".join(f'{key}="{value}"' for key, value in more.items())
    return f'<phase duration="{seconds}" state="{shown}" {rest}/>'


def program(kind, *phases, **parameters):
    given = [f'<param key="{k.replace("_", "-")}" value="{x}"/>' for k, x in parameters.items()]
    return f'<tlLogic id="C" type="{kind}" programID="p">{"".join([*phases, *given])}</tlLogic>'


def nema(name, shown, most=30):
    return phase(shown, 99, name=name, minDur=5, maxDur=most, vehext=2, yellow=3, red=2)


NS, EW, N, S = state(n=BOTH, s=BOTH), state(e=BOTH, w=BOTH), state(n="GGGGG"), state(s="GGGGG")
GREEN = {"seconds": 20, "minDur": 6, "maxDur": 25}
SIX = [nema(2, state(n=BOTH)), nema(6, state(s=BOTH)), nema(4, state(e=BOTH), 20)]
SIX += [nema(8, state(w=BOTH), 20), nema(1, state(s=LEFT), 10), nema(5, state(n=LEFT), 15)]
RINGS = {"ring1": "1,2,0,4", "ring2": "5,6,0,8", "barrierPhases": "4,8", "barrier2Phases": "2,6"}
PROGRAMS = {
    "gaps": program(
        "actuated", phase(NS, **GREEN), phase(amber(NS)), phase(EW, **GREEN), phase(amber(EW))
    ),
    "short gaps": program(
        "actuated",
        *(phase(NS, **GREEN), phase(amber(NS)), phase(EW, **GREEN), phase(amber(EW))),
        max_gap=1.5,
        detector_gap=1,
    ),
    "choices": program(
        "actuated",
        phase(EW, **GREEN, next="0 1 2"),
        *(phase(amber(EW), next=3), phase(amber(EW), next=5)),
        *(phase(N, **GREEN), phase(amber(N), next=0), phase(S, **GREEN), phase(amber(S))),
    ),
    "two rings": program("NEMA", *SIX, **RINGS),
    "on call": program("NEMA", *SIX, **RINGS, minRecall="2,6"),
}
RATES = {("NC", "CS"): 0.2, ("SC", "CN"): 0.06, ("EC", "CW"): 0.12, ("WC", "CE"): 0.1}
RATES |= {("NC", "CE"): 0.02}
FLOWS = "".join(
    f'<flow id="{a}{b}" from="{a}" to="{b}" end="600" period="exp({rate})"/>'
    for (a, b), rate in RATES.items()
)


def beside_sumo(folder, name):
    """Returns our signal and its tables, SUMO's phase and state on each tick, and its cars."""
    additional = write(folder, f"<a>{PROGRAMS[name]}</a>", "p.add.xml")
    routes, graph = (
        write(folder, f"<r>{FLOWS}</r>", "r.rou.xml"),
        read_map(NET, additional=[additional]),
    )
    options = f"-W --no-step-log --step-length {DT} --seed 1".split()
    libsumo.start(["sumo", "-n", str(NET), "-a", str(additional), "-r", str(routes), *options])
    index = {lane.id: n for n, lane in enumerate(graph.lanes)}
    car, light, phases, shown = libsumo.vehicle, libsumo.trafficlight, [], []
    lane, s = np.full((TICKS, ROWS), -1, np.int32), np.zeros((TICKS, ROWS), np.float32)
    try:
        for tick in range(TICKS):
            libsumo.simulationStep()
            phases.append(light.getPhase("C"))
            shown.append(light.getRedYellowGreenState("C"))
            for row, x in enumerate(x for x in car.getIDList() if car.getLanePosition(x) > 140):
                lane[tick, row], s[tick, row] = (
                    index[car.getLaneID(x)],
                    car.getLanePosition(x) - 2.5,
                )
    finally:
        libsumo.close()
    return (
        graph.signals[0],
        actuation.tabulate([graph]),
        np.array(phases, np.int32),
        shown,
        (lane, s),
    )


@jax.jit
def respond(controllers, start, cars, forced=None):
    """Returns the phase after each tick. `forced` gives the phase and its time before each."""

    def tick(now, seen):
        number, (lane, s), given = seen
        if given is not None:
            detection = now.detection.replace(elapsed=given[1][None, None])
            now = now.replace(phase=given[0][None], detection=detection)
        cars = SimpleNamespace(lane=lane, s=s, length=5.0, speed=0.0, active=lane >= 0)
        now = actuation.respond(controllers, 0, now, now, cars, number, DT)
        return now, now.phase[0]

    return jax.lax.scan(tick, start, (jnp.arange(len(cars[0])), cars, forced))[1]


def begun(controllers, phase=0):
    return actuation.begin(controllers, Signals(jnp.array([phase]), jnp.array([1])))


def states(signal, controllers, cars, first):
    start = begun(controllers, [x.state for x in signal.phases].index(first))
    return [
        first,
        *(signal.phases[n].state for n in respond(controllers, start, cars)[:-1].tolist()),
    ]


def runs(shown):
    return [(letters, round(len(list(ticks)) * DT, 1)) for letters, ticks in groupby(shown)][:-1]


@pytest.mark.parametrize(("name", "agreement"), [("gaps", 1), ("short gaps", 0.98)])
def test_greens_end_when_sumos_do(tmp_path, name, agreement):
    signal, controllers, _, shown, cars = beside_sumo(tmp_path, name)
    ours = states(signal, controllers, cars, shown[0])
    assert np.mean(np.array(ours) == shown) >= agreement
    assert len({seconds for _, seconds in runs(ours)}) > 5


def test_of_several_next_phases_it_takes_the_one_that_sumo_does(tmp_path):
    _, controllers, theirs, _, cars = beside_sumo(tmp_path, "choices")
    elapsed = np.concatenate([np.arange(len(list(x))) for _, x in groupby(theirs)]) * round(
        DT / CLOCK
    )
    ours = np.asarray(
        respond(controllers, begun(controllers), cars, (theirs, elapsed.astype("i4")))
    )
    choice = np.flatnonzero((theirs[:-1] == 0) & (theirs[1:] != 0))
    assert len(choice) > 20
    assert set(theirs[choice + 1]) == {1, 2}
    print(
        ours[choice],
        theirs[choice + 1],
        elapsed[choice] // 10000,
        np.flatnonzero((theirs[:-1] == 0) & (theirs[1:] == 0) & (ours[:-1] != 0)),
    )
    assert (ours[choice] == theirs[choice + 1]).all()


def test_two_rings_end_their_turns_apart_and_cross_the_barriers_together(tmp_path):
    signal, controllers, _, shown, cars = beside_sumo(tmp_path, "two rings")
    ours = states(signal, controllers, cars, shown[0])
    for (letters, seconds), theirs in zip(runs(ours)[:15], runs(shown), strict=False):
        assert (letters, seconds) == (theirs[0], pytest.approx(theirs[1], abs=0.35))
    assert state(n="GGGGG") in ours  # one ring has gone on, and the other still turns left
    assert not any(set(x[:5] + x[10:15]) != {"r"} != set(x[5:10] + x[15:]) for x in ours)
    for link, least, most in ((5, 5, 20), (15, 5, 20)):
        lasted = [(x, seconds) for x, seconds in runs(x[link] for x in ours) if x != "r"]
        assert {seconds for x, seconds in lasted if x == "y"} == {3}
        assert all(least <= seconds <= most for x, seconds in lasted if x == "G")


def test_a_phase_runs_only_on_call_and_the_main_street_rests_in_green(tmp_path):
    graph = read_map(
        NET, additional=[write(tmp_path, f"<a>{PROGRAMS['on call']}</a>", "p.add.xml")]
    )
    signal, controllers = graph.signals[0], actuation.tabulate([graph])
    lane, s = np.full((1200, ROWS), -1, np.int32), np.full((1200, ROWS), 185, np.float32)
    lane[800:870, 0] = [x.id for x in graph.lanes].index("EC_0")
    all_red = state()
    assert runs([*states(signal, controllers, (lane, s), NS), None]) == [
        *((NS, 80.1), (amber(NS), 3), (all_red, 2)),
        *((EW, 5), (amber(EW), 3), (all_red, 2), (NS, 24.9)),
    ]


def test_a_phase_that_is_set_for_a_time_lasts_that_time(tmp_path):
    graph = read_map(NET, additional=[write(tmp_path, f"<a>{PROGRAMS['gaps']}</a>", "p.add.xml")])
    controllers = actuation.tabulate([graph])
    tables = SimpleNamespace(
        **build_signal_tables(graph), maps=SimpleNamespace(first_program=np.zeros(1, "i4"))
    )
    nobody = (np.full((TICKS, ROWS), -1, np.int32), np.zeros((TICKS, ROWS), np.float32))
    world = SimpleNamespace(signals=begun(controllers), map=0)
    for seconds, lasts in ((None, 6), (2.0, 2), (40.0, 40), (np.inf, TICKS * DT + DT)):
        given = None if seconds is None else jnp.float32(seconds)
        start = programs.set_phases(tables, world, jnp.array([2]), given)
        phases = np.append(respond(controllers, start, nobody), 3)
        assert ((phases != 2).argmax() + 1) * DT == pytest.approx(lasts)


def test_a_coordinated_program_keeps_its_splits_and_its_offset(tmp_path):
    given = program(
        "NEMA", *SIX[:4], **RINGS | {"ring1": "0,2,0,4", "ring2": "0,6,0,8"}, coordinate_mode="true"
    )
    given = given.replace("programID", 'offset="7" programID')
    with pytest.warns(UserWarning, match="coordinated NEMA programs, which run their full splits"):
        (signal,) = read_map(
            NET, additional=[write(tmp_path, f"<a>{given}</a>", "p.add.xml")]
        ).signals
    assert [x.duration for x in signal.phases] == [30, 3, 2, 20, 3, 2]
    assert (signal.offset, signal.actuation, signal.phases[0].state) == (7, None, NS)
