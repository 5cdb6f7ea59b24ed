"""Writes made-up traffic in the formats of the data sets that are tables."""

import numpy as np
import shapely

from jaxsim.logs.formats import read_scenes

FOOT = 0.3048
NGSIM_HEADER = (
    "Vehicle_ID,Frame_ID,Total_Frames,Global_Time,Local_X,Local_Y,Global_X,Global_Y,v_length,"
    "v_Width,v_Class,v_Vel,v_Acc,Lane_ID,O_Zone,D_Zone,Int_ID,Section_ID,Direction,Movement,"
    "Preceding,Following,Space_Headway,Time_Headway,Location"
)


def write(path, header, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = [header, *(",".join(map(str, row)) for row in rows)]
    path.write_text("\n".join(lines) + "\n")
    return path


def read_scene(path):
    (scene,) = read_scenes(path)
    return scene


def share_on_lanes(graph, tracks):
    strips = [
        shapely.LineString(lane.centreline).buffer(lane.widths.min() / 2) for lane in graph.lanes
    ]
    points = np.concatenate([np.c_[track.x, track.y] for track in tracks])
    return shapely.contains_xy(shapely.union_all(strips), *points.T).mean()


def write_lanelet(path, corners):
    """Writes one lanelet. Its corners are (lon, lat): the left bound's two, then the right's."""
    nodes = "".join(f'<node id="{n}" lon="{x}" lat="{y}"/>' for n, (x, y) in enumerate(corners, 1))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"""<osm>{nodes}
      <way id="5"><nd ref="1"/><nd ref="2"/></way><way id="6"><nd ref="3"/><nd ref="4"/></way>
      <relation id="7"><member type="way" ref="5" role="left"/>
        <member type="way" ref="6" role="right"/>
        <tag k="type" v="lanelet"/><tag k="subtype" v="road"/></relation></osm>""")
    return path


def write_interaction(folder, number="000"):
    """A car at 10 m/s along y = 2, a walker who waits, goes north and waits, and a cyclist."""
    header, frames = "track_id,frame_id,timestamp_ms,agent_type,x,y,vx,vy", range(5, 35)
    both = "pedestrian/bicycle"
    walker = [
        ("P1", n, 100 * n, both, 9, np.clip(n - 10, 0, 10) / 10, 0, int(10 <= n < 20))
        for n in frames
        if n != 30
    ]
    cyclist = [("P2", n, 100 * n, both, 50 - n / 2, 6, -5, 0) for n in frames]
    write(folder / f"pedestrian_tracks_{number}.csv", header, walker + cyclist)
    car = [(1, n, 100 * n, "car", n, 2, 10, 0, 0, 4.5, 1.8) for n in frames]
    return write(folder / f"vehicle_tracks_{number}.csv", header + ",psi_rad,length,width", car)


def write_cases(path, count, frames=12):
    """In case n, car 1 drives along y = n. Car 2 is the ego, and 3 is on foot."""
    header = (
        "case_id,track_id,frame_id,timestamp_ms,agent_type,x,y,vx,vy,psi_rad,length,width,"
        "track_to_predict,interesting_agent"
    )
    rows = []
    for case in np.arange(1.0, count + 1):
        for n in range(1, frames + 1):
            rows += [
                (case, 1, n, 100 * n, "car", n, case, 10, 0, 0, 4.5, 1.8, 1.0, 0.0),
                (case, 2, n, 100 * n, "car", n + 9, 2, 10, 0, 0, 4.0, 1.7, 1.0, 1.0),
                (case, 3, n, 100 * n, "pedestrian/bicycle", 5, -n / 10, 0, -1, "", "", "", 0, 0),
            ]
    return write(path, header, rows)


def write_highd(folder, limit=33.33):
    """A car drives right and drifts down the image, and a truck drives left and then stands."""
    write(
        folder / "07_recordingMeta.csv",
        "id,frameRate,locationId,speedLimit,upperLaneMarkings,lowerLaneMarkings",
        [(7, 25, 2, limit, "8.5;12.5;16.5", "21.0;25.0;28.5;32.0")],
    )
    write(
        folder / "07_tracksMeta.csv",
        "id,width,height,initialFrame,finalFrame,numFrames,class,drivingDirection",
        [(1, 4, 2, 25, 74, 50, "Car", 2), (2, 16, 2.5, 25, 74, 50, "Truck", 1)],
    )
    car = [(25 + n, 1, 100 + n, 22 + n / 25, 4, 2, 25, 1, 5) for n in range(50)]
    truck = [
        (25 + n, 2, 300 - min(n, 25) / 5, 9.25, 16, 2.5, -5 if n < 25 else 0.01, 0, 2)
        for n in range(50)
    ]
    header = "frame,id,x,y,width,height,xVelocity,yVelocity,laneId"
    return write(folder / "07_tracks.csv", header, car + truck)


def write_levelx(folder, origin, location=1, number=3, start=20 - 30j):
    """A van drives south from `start` at 10 m/s, and someone of no size stands beside it."""
    write(
        folder / f"{number:02}_recordingMeta.csv",
        "recordingId,locationId,frameRate,speedLimit,xUtmOrigin,yUtmOrigin",
        [(number, location, 25, 13.9, *origin)],
    )
    write(
        folder / f"{number:02}_tracksMeta.csv",
        "recordingId,trackId,initialFrame,finalFrame,numFrames,width,length,class",
        [(number, 0, 50, 99, 50, 2.0, 5.5, "van"), (number, 1, 50, 99, 50, 0, 0, "pedestrian")],
    )
    x, y = start.real, start.imag
    van = [(number, 0, 50 + n, n, x, y - 0.4 * n, 270, 2.0, 5.5) for n in range(50)]
    person = [(number, 1, 50 + n, n, x + 5, y, 3, 0, 0) for n in range(50)]
    header = "recordingId,trackId,frame,trackLifetime,xCenter,yCenter,heading,width,length"
    return write(folder / f"{number:02}_tracks.csv", header, van + person)


def get_lane_y(lane, x):
    """Lanes 1 and 2 run through. Beside them, the ramp 7 leads by lane 6 to the ramp 8."""
    outside = np.maximum(np.maximum(100 - x, x - 200), 0)
    return -3.6 * (min(lane, 3) - 0.5) - (lane > 2) * 0.1 * outside


def drive_freeway(zero, each=3, noise=0.0, speed=20.0):
    """Returns NGSIM's 18 columns for vehicles of 15 × 6 feet, whose frame 0 is at `zero` ms."""
    random, rows = np.random.default_rng(0), []
    for id in range(1, 3 * each + 1):
        lane = id % 3 + 1
        x = np.arange(*((50, 250) if lane == 3 else (5, 300)), speed / 10) + id % 2
        y = random.normal(get_lane_y(lane, x), noise)
        ids = np.select([x < 100, x < 200], [7, 6], 8) if lane == 3 else np.full(len(x), lane)
        for n, place in enumerate(zip(np.round(-y / FOOT, 3), np.round(x / FOOT, 3), strict=True)):
            frame = 20 * id + n
            time = (frame, len(x), zero + 100 * frame)
            rows.append([id, *time, *place, 6451137.641, 0, 15.0, 6.0, 2, 0, 0, ids[n], 0, 0, 0, 0])
    return rows


def write_ngsim_text(path, rows):
    path.write_text("".join("".join(f"  {cell:>6}" for cell in row) + " \r\n" for row in rows))
    return path


def write_ngsim_combined(path, periods):
    """Mixes the rows of (location, rows) pairs, with thousands separators and some repeated."""
    rows = [
        [*(f'"{x:,}"' if x >= 1000 else x for x in row[:14]), *[""] * 6, *row[14:], location]
        for location, own in periods
        for row in own + own[:50]
    ]
    return write(path, NGSIM_HEADER, map(rows.__getitem__, _shuffle(len(rows))))


def _shuffle(count):
    return np.random.default_rng(0).permutation(count)
