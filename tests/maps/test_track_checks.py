"""A CSV file of tracks is checked against its own positions."""

import re
from math import pi
from pathlib import Path

import numpy as np
import pytest

from jaxsim import InputError
from jaxsim.logs.csv import read_tracks
from jaxsim.maps import read_recording
from tests.maps.lanelet_checks import SHARED, needs_shared

pytestmark = pytest.mark.filterwarnings("error")

FAULTS = Path(__file__).parent / "faults" / "tracks"
TIME = np.arange(200) / 10


def drive(speed=15.0, turning=0.0, heading=0.0, start=0j, time=TIME, **columns):
    """Integrates a speed and a rate of turn into the columns of one track."""
    steps, speed = np.diff(time, prepend=time[0]), np.broadcast_to(speed, time.shape)
    heading = heading + np.cumsum(turning * steps)
    points = start + np.cumsum(speed * steps * np.exp(1j * (heading - turning * steps / 2)))
    pose = {"time": time, "x": points.real, "y": points.imag, "heading": heading}
    given = {"id": 1, **pose, "length": 4.5, "width": 1.8} | columns
    return {key: np.broadcast_to(x, time.shape) for key, x in given.items()}


def read(*tracks, **titles):
    rows = [row for track in tracks for row in zip(*track.values(), strict=True)]
    lines = [[titles.get(key, key) for key in tracks[0]], *rows]
    return read_tracks("\n".join(",".join(map(str, line)) for line in lines).encode())


def scaled(track, **factors):
    return track | {key: track[key] * factor for key, factor in factors.items()}


def noisy(track, **spreads):
    random = np.random.default_rng(0)
    return track | {key: random.normal(track[key], x) for key, x in spreads.items()}


def only(track, kept):
    return {key: x[kept] for key, x in track.items()}


BEND = drive(turning=0.1, heading=-1.0)
WITH_SPEED = BEND | {"speed": np.full(200, 15.0)}
LANE_CHANGE = drive(25, turning=0.06 * np.sin(TIME * pi / 2) * np.sign(4 - TIME) * (TIME < 8))
FRAMES = {"time": np.arange(200)}


@pytest.mark.parametrize(
    ("name", "remark"),
    [
        ("degrees", "'heading' is read as degrees anticlockwise"),
        ("millis", "'timestamp' .* is read as milliseconds"),
        ("compass", "'heading' is read as radians clockwise from north"),
        ("reused_id", r"ids that 'id' uses again.*: 1 \(1\)"),
    ],
)
def test_each_sample_is_a_lane_change_at_25_metres_a_second(name, remark):
    with pytest.warns(UserWarning, match=f"{name}.csv: .*{remark}") as caught:
        tracks = read_recording(FAULTS / f"{name}.csv").tracks
    assert len(caught) == 1
    assert [track.id for track in tracks] == ["1", "1#2"][: 1 + (name == "reused_id")]
    for track in tracks:
        np.testing.assert_allclose(np.diff(track.x) / np.diff(track.time), 25)
        np.testing.assert_allclose(track.heading, np.gradient(track.y, track.x), atol=0.002)
        assert np.degrees(track.heading.max()) == pytest.approx(4, abs=0.05)


MISREAD = {
    "degrees": (scaled(BEND, heading=180 / pi), {}, "degrees anti"),
    "from 0 to 360": (BEND | {"heading": np.degrees(BEND["heading"]) % 360}, {}, "degrees anti"),
    "compass": (
        BEND | {"heading": (90 - np.degrees(BEND["heading"])) % 360},
        {},
        "clockwise from n",
    ),
    "from north": (BEND | {"heading": BEND["heading"] - pi / 2}, {}, "anticlockwise from north"),
    "named degrees": (BEND, {"heading": "yaw (deg)"}, r"'yaw \(deg\)' is read as radians"),
    "ms from 1970": (BEND | {"time": 1.7e12 + 1e3 * TIME}, {}, "milliseconds"),
    "µs": (scaled(BEND, time=1e6), {}, "microseconds"),
    "ns from 1970": (BEND | {"time": 1.7e18 + 1e9 * TIME}, {}, "nanoseconds"),
    "named ms": (BEND, {"time": "time_ms"}, "'time_ms' .* read as seconds"),
    "frames": (WITH_SPEED | FRAMES, {}, "'time' is read as frames at 10 a second"),
    "km/h": (scaled(WITH_SPEED, speed=3.6), {}, "'speed' is read as km/h"),
    "mph": (scaled(WITH_SPEED, speed=2.23694), {}, "'speed' is read as mph"),
    "feet": (scaled(WITH_SPEED, x=1 / 0.3048, y=1 / 0.3048), {}, "'x', 'y' is read as ft"),
    "cm": (scaled(WITH_SPEED, x=100, y=100), {}, "is read as cm"),
    "two at once": (scaled(BEND, time=1e3, heading=180 / pi), {}, "milliseconds.*degrees"),
}


@pytest.mark.parametrize("name", MISREAD)
def test_a_wrong_unit_is_mended_where_the_positions_leave_no_doubt(name):
    track, titles, remark = MISREAD[name]
    found = read(track, **titles)
    (track,) = found.tracks
    np.testing.assert_allclose(track.time - track.time[0], TIME, atol=1e-5)
    np.testing.assert_allclose([track.x, track.y], [BEND["x"], BEND["y"]], atol=1e-6)
    np.testing.assert_allclose(np.exp(1j * track.heading), np.exp(1j * BEND["heading"]), atol=1e-6)
    assert re.search(remark, "; ".join(found.warnings))


def test_noise_and_a_slow_pace_do_not_hide_a_wrong_heading():
    (track,) = read(scaled(noisy(LANE_CHANGE, x=0.03, y=0.03), heading=180 / pi)).tracks
    np.testing.assert_allclose(track.heading, LANE_CHANGE["heading"], atol=1e-9)
    (track,) = read(drive(3, heading=pi) | {"heading": np.full(200, 270)}).tracks
    np.testing.assert_allclose(np.cos(track.heading), -1)


def interleaved():
    return drive(time=TIME), drive(start=60 + 3j, time=TIME[50:70] + 0.05)


REFUSED = {
    "frames": ([drive(25) | FRAMES], "'time' counts in ones"),
    "feet": ([scaled(drive(25), x=1 / 0.3048)], "'x', 'y', 'time' give a usual speed of 82 m/s"),
    "cm": ([scaled(BEND, x=100, y=100)], "'x', 'y', 'time' give a usual speed of 1.5e"),
    "all in feet": ([scaled(BEND, x=3.28, y=3.28, length=3.28, width=3.28)], "'width' makes"),
    "degrees of latitude": ([scaled(BEND, x=1e-5, y=1e-5)], "'x', 'y' .* latitude"),
    "y down": ([scaled(BEND, y=-1)], "'heading' turns clockwise"),
    "backwards": ([BEND | {"heading": BEND["heading"] + pi}], "'heading' points away"),
    "no headings": ([scaled(drive(turning=0.3), heading=0)], "'heading' points away"),
    "frames and km/h": ([scaled(WITH_SPEED, speed=3.6) | FRAMES], "'speed' is 36 times"),
    "one id at once": (interleaved(), "'id' gives one id to two road users"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_otherwise_the_error_names_the_column_and_the_cause(name):
    tracks, cause = REFUSED[name]
    with pytest.raises(InputError, match=cause):
        read(*tracks)


@pytest.mark.parametrize(
    "second",
    [
        drive(time=TIME + 20),  # at once, from the same start
        drive(time=TIME + 80, start=150 + 150j, heading=-pi / 2),  # from a side road
        drive(time=TIME + 200, start=900 + 0j),  # far ahead, but too late
        drive(time=TIME + 25, start=375 + 0j, length=12.0),  # in the right place, but a bus
    ],
)
def test_an_id_that_is_used_again_becomes_two_tracks(second):
    first, other, taken = read(drive(), second, drive(id="1#2", start=9j)).tracks
    assert (first.id, other.id, taken.id) == ("1", "1#2#2", "1#2")
    np.testing.assert_allclose([first.time, other.time], [TIME, second["time"]])
    assert other.length == second["length"][0]


def test_a_stray_position_and_a_sideways_track_are_named():
    stray = BEND | {"x": np.where(TIME == 5, 900, BEND["x"])}
    sideways = only(drive(id=2, heading=1.2) | {"heading": 0 * TIME}, TIME < 3)
    found = read(stray, sideways)
    np.testing.assert_allclose(found.tracks[0].time, TIME[TIME != 5])
    assert [line[-5:] for line in found.warnings] == ["1 (2)", "1 (1)"]


SECONDS = np.arange(120.0)
WALK = {"length": 0.5, "width": 0.5}
HONEST = {
    "parked": noisy(drive(0, heading=2.0), x=0.05, y=0.05),
    "parked, by GPS each minute": noisy(drive(0, time=60 * SECONDS), x=2.0, y=2.0),
    "reversing": drive(-2, turning=0.1, heading=pi / 2),
    "reversing south": drive(-2, heading=pi / 2),
    "a three-point turn": drive(2 * np.sign(np.sin(TIME / 2)), turning=0.17),
    "noisy headings on a straight": noisy(drive(), heading=0.2),
    "noisy headings in a lane change": noisy(LANE_CHANGE, heading=0.1),
    "noisy positions": noisy(drive(3, turning=0.05), x=0.5, y=0.5, heading=0.1),
    "boxes that flip": drive(5) | {"heading": pi * (np.arange(200) % 20 == 0)},
    "unwrapped": drive(8, turning=0.5),
    "north-east": drive(heading=pi / 4),
    "a gap in a turn": only(drive(8, turning=0.3), (TIME < 5) | (TIME > 14)),
    "hidden at a red light": only(
        drive(np.clip(abs(SECONDS - 60) * 2 - 40, 0, 12), time=SECONDS), abs(SECONDS - 60) > 25
    ),
    "a long gap at speed": only(drive(25, time=SECONDS), abs(SECONDS - 60) > 40),
    "a jam, each second": drive(np.maximum(3 * np.sin(SECONDS / 4), 0), time=SECONDS),
    "creeping": drive(0.05, time=np.arange(3000) / 10),
    "sparse": only(drive(10, turning=0.3 * np.sin(SECONDS / 3), time=SECONDS), slice(0, None, 15)),
    "held between fixes": drive(25) | {"x": 25 * np.floor(TIME)},
    "a lane change in one step": drive() | {"y": 3.5 * (TIME > 9)},
    "walking, each second": drive(1.3, time=SECONDS, **WALK),
    "walking with no heading": drive(1.3, turning=0.3, **WALK) | {"heading": 0 * TIME},
    "fast": drive(68),
    "racing, with speeds": drive(85) | {"speed": np.full(200, 85)},
    "speeds that are not numbers": BEND | {"speed": np.full(200, "n/a")},
    "speeds of zero": BEND | {"speed": 0 * TIME},
}


@pytest.mark.parametrize("name", HONEST)
def test_honest_tracks_are_read_as_they_are(name):
    found = read(given := HONEST[name])
    (track,) = found.tracks
    assert found.warnings == ()
    for key in ("time", "x", "y", "heading"):
        np.testing.assert_array_equal(getattr(track, key), given[key])


def test_a_named_unit_settles_a_doubt():
    assert read(drive(25) | FRAMES, time="time (s)").tracks[0].time[-1] == 199
    assert read(drive(85), x="x (m)").warnings == ()


@needs_shared
def test_the_shared_recordings_raise_no_alarm():
    files = [
        *SHARED.parent.glob("openscenario/expected/*.csv"),
        *SHARED.parent.glob("logs/i*/*.csv"),
    ]
    assert len(files) > 20
    assert [read_recording(file).warnings for file in files] == [()] * len(files)
