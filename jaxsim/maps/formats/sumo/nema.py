"""Reads a NEMA program: two rings of phases, which cross each of two barriers together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from xml.etree.ElementTree import Element

from jaxsim.errors import InputError
from jaxsim.maps.formats.sumo.detectors import GREEN, Approaches
from jaxsim.maps.formats.sumo.values import TRUE, Parameters, read_time
from jaxsim.maps.rules import LONGEST_PHASE, Actuation, Choice, Detector, Interval, Phase, Signal
from jaxsim.reading.report import Report
from jaxsim.reading.xml_values import get_attr

# Where both rings speak of a link, the later letter shows. R is a protected turn's all-red.
STRENGTH = "rusoOgRyYG"
MOST_IN_A_RING = 16
Pair = tuple[int, ...]  # an interval of each ring


@dataclass(frozen=True)
class _Step:
    """Holds the green, the amber or the all-red of one NEMA phase."""

    phase: str
    side: int  # 0 or 1: which side of the barriers it is on
    kind: str
    state: str
    interval: Interval


def read_nema(logic: Element, written: Signal, approaches: Approaches, report: Report) -> Signal:
    """Returns a signal with a phase for each pair of intervals that the rings can be in."""
    given = Parameters(logic)
    phases = {get_attr(phase, "name").strip(): phase for phase in logic.findall("phase")}
    lanes = approaches.get_lanes(written)
    detectors: list[Detector] = []
    sensing = {}
    for name, phase in phases.items():
        own = []
        for lane, ways in lanes.items():
            if _is_called(get_attr(phase, "state"), list(ways.values()), phases):
                turns_left = all(way.element.get("dir") in ("l", "L", "t") for way in ways)
                metres = given.get_number("detector-length" + "-leftTurnLane" * turns_left, 20.0)
                own.append(len(detectors))
                detectors.append(approaches.place_zone(lane, metres, read_time(phase, "vehext", 2)))
        sensing[name] = tuple(own)

    coordinated = given.get("coordinate-mode").lower() in TRUE
    in_full = set(phases) if coordinated else set(given.get_list("maxRecall"))
    recalled = in_full | set(given.get_list("minRecall", ",".join(phases)))
    recalled |= {name for name, own in sensing.items() if not own}
    sides = (_split_ring(given, ring, phases) for ring in (0, 1))
    rings = [_lay_out(own, phases, sensing, recalled, in_full) for own in sides]
    cycle = _run_in_full(rings)
    pairs = list(cycle)
    if coordinated:
        report.warnings["coordinated NEMA programs, which run their full splits"].add(written.id)
    else:
        pairs += [x for x in product(*(range(len(x)) for x in rings)) if _can_meet(rings, x)]
    numbers = {pair: n for n, pair in enumerate(dict.fromkeys(pairs))}

    def phase_of(pair: Pair) -> Phase:
        steps = [ring[n] for ring, n in zip(rings, pair, strict=True)]
        letters = zip(*(step.state for step in steps), strict=True)
        seconds = min(step.interval.most for step in steps)
        following = numbers[_advance(rings, pair, [x.interval.most for x in steps])[0]]
        seconds, following = cycle.get(pair, (seconds, following))
        state = "".join(max(x, key=STRENGTH.index) for x in letters).replace("R", "r")
        return Phase(seconds, state, following)

    shown = tuple(map(phase_of, numbers))
    if coordinated:  # the offset is to the start of the coordinated green
        main = given.get_list("barrier2Phases", given.get("coordinatePhases"))
        starts = [
            any(ring[n].phase in main for ring, n in zip(rings, x, strict=True)) for x in cycle
        ]
        before = sum(phase.duration for phase in shown[: starts.index(True)])
        return Signal(written.id, shown, (written.offset or 0.0) - before)
    intervals = tuple(tuple(step.interval for step in ring) for ring in rings)
    control = Actuation(
        detectors=tuple(detectors), rings=intervals, intervals=tuple(numbers), decision_time=0.0
    )
    return Signal(written.id, shown, None, control)


def _is_called(state: str, links: Sequence[int], phases: dict[str, Element]) -> bool:
    """Says whether a lane calls a phase: one that protects it, or with none, that permits it."""
    protected = any(get_attr(x, "state")[link] == "G" for x in phases.values() for link in links)
    return any(state[link] in ("G" if protected else GREEN) for link in links)


def _split_ring(given: Parameters, ring: int, phases: dict[str, Element]) -> list[list[str]]:
    """Returns a ring's phases on each side of the barriers, that of the main street first."""
    key = f"ring{ring + 1}"
    order = [name for name in given.get_list(key) if name != "0"]
    barriers = (
        given.get_list("barrier2Phases", given.get("coordinatePhases")),
        given.get_list("barrierPhases"),
    )
    if any(len(names) != 2 or names[ring] not in order for names in barriers):
        raise InputError(f"barrierPhases and barrier2Phases must each name a phase of {key}")
    if set(order) - set(phases) or len(order) > MOST_IN_A_RING:
        raise InputError(f"{key} must list up to {MOST_IN_A_RING} names of its phases")
    start = order.index(barriers[1][ring]) + 1
    order = order[start:] + order[:start]
    middle = order.index(barriers[0][ring]) + 1
    return [order[:middle], order[middle:] or order[-1:]]


def _lay_out(
    sides: list[list[str]],
    phases: dict[str, Element],
    sensing: dict[str, tuple[int, ...]],
    recalled: set[str],
    in_full: set[str],
) -> list[_Step]:
    steps: list[_Step] = []
    for side, names in enumerate(sides):
        for name in names:
            phase, green = phases[name], get_attr(phases[name], "state")
            most = read_time(phase, "maxDur", read_time(phase, "duration", LONGEST_PHASE))
            least = most if name in in_full else min(read_time(phase, "minDur", most), most)
            amber, red = (green.translate(str.maketrans(GREEN, x)) for x in ("yy", "Rr"))
            for kind, state, times in (
                ("green", green, (least, most)),
                ("amber", amber, (read_time(phase, "yellow", 3),) * 2),
                ("red", red, (read_time(phase, "red", 0),) * 2),
            ):
                if times[1] > 0 or kind == "green":
                    own = sensing[name] if kind == "green" else ()
                    interval = Interval(least=times[0], most=times[1], detectors=own, choices=())
                    steps.append(_Step(name, side, kind, state, interval))

    greens = [n for n, step in enumerate(steps) if step.kind == "green"]
    last_on_side = {steps[n].side: n for n in greens}
    linked = []
    for n, step in enumerate(steps):
        following = (n + 1) % len(steps)
        at_barrier, choices = n >= last_on_side[step.side], [Choice(following)]
        across = [name for name in phases if name not in sides[step.side][-1:]]
        if following in greens:  # phases that nobody calls are skipped, up to the barrier's
            ahead = range(following, last_on_side[steps[following].side] + 1)
            open_to = [x for x in greens if x in ahead]
            sure = next((x for x in open_to if steps[x].phase in recalled), open_to[-1])
            calls = [Choice(x, sensing[steps[x].phase]) for x in open_to if x < sure]
            choices = [Choice(sure), *calls]
        elif step.kind == "green" and at_barrier and recalled.isdisjoint(sides[1 - step.side]):
            # With no call from any other phase, it rests in green.
            choices = [Choice(n), Choice(following, tuple(x for y in across for x in sensing[y]))]
        barrier = at_barrier and (step.kind == "green" or following in greens)
        interval = replace(step.interval, choices=tuple(choices), barrier=barrier)
        linked.append(replace(step, interval=interval))
    return linked


def _advance(
    rings: list[list[_Step]], pair: Pair, left: list[float]
) -> tuple[Pair, list[float], float]:
    """Returns the pair after the next change, the seconds then left, and the seconds until then."""
    waits = [ring[n].interval.barrier for ring, n in zip(rings, pair, strict=True)]
    free = [x for x, barrier in zip(left, waits, strict=True) if not barrier]
    seconds = min(free) if free else max(left)
    after, remaining = [], []
    for ring, n, own, barrier in zip(rings, pair, left, waits, strict=True):
        ends = not free or (not barrier and own <= seconds + 1e-6)
        after.append((n + 1) % len(ring) if ends else n)
        remaining.append(ring[after[-1]].interval.most if ends else max(own - seconds, 0))
    return tuple(after), remaining, seconds


def _run_in_full(rings: list[list[_Step]]) -> dict[Pair, tuple[float, int]]:
    """Returns the cycle with every green at its longest: each pair's seconds and successor."""
    pair: Pair = (0, 0)
    left, seconds = [ring[0].interval.most for ring in rings], {}
    while pair not in seconds:
        following, left, lasts = _advance(rings, pair, left)
        seconds[pair], pair = max(lasts, 0.001), following
    return {pair: (x, (n + 1) % len(seconds)) for n, (pair, x) in enumerate(seconds.items())}


def _can_meet(rings: list[list[_Step]], pair: Pair) -> bool:
    """Says whether the rings are on one side of the barriers and leave its last greens together."""
    steps = [ring[n] for ring, n in zip(rings, pair, strict=True)]
    leaving = [
        any(x.side == step.side and x.interval.barrier for x in ring[:n])
        for ring, n, step in zip(rings, pair, steps, strict=True)
    ]
    alike = [
        [x.interval.most for x in ring if x.phase == step.phase and x.kind != "green"]
        for ring, step in zip(rings, steps, strict=True)
    ]
    in_step = not leaving[0] or alike[0] != alike[1] or steps[0].kind == steps[1].kind
    return steps[0].side == steps[1].side and leaving[0] == leaving[1] and in_step
