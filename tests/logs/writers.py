"""Writes a `Scene` in each data set's own format, sharing no code or table with the readers.

Its tracks must lie on frames of 0.1 s from time 0, and the ids of its tracks and lanes must be
whole numbers, as those of a made-up scene are.
"""

import json
import pickle
import struct
from collections import defaultdict

import google_crc32c
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import shapely

MPH = 0.44704
WAYMO_TYPES = {"pedestrian": 2, "bicycle": 3}
WAYMO_LANES = {"motorway": 1, "bicycle": 3}
WAYMO_STATES = {"o": 0, "r": 4, "y": 5, "G": 6, "s": 7}
ARGOVERSE_TYPES = {
    "bus": "bus",
    "motorcycle": "motorcyclist",
    "bicycle": "cyclist",
    "pedestrian": "pedestrian",
}
STATE_NAMES = {
    "waymo": {
        "o": None,
        "r": "LANE_STATE_STOP",
        "y": "LANE_STATE_CAUTION",
        "G": "LANE_STATE_GO",
        "s": "LANE_STATE_FLASHING_STOP",
    },
    "nuplan": {
        "o": "TRAFFIC_LIGHT_UNKNOWN",
        "r": "TRAFFIC_LIGHT_RED",
        "y": "TRAFFIC_LIGHT_YELLOW",
        "G": "TRAFFIC_LIGHT_GREEN",
    },
}


def frames_of(track):
    return np.round(track.time * 10).astype(int)


def count_frames(scene):
    return max((frames_of(x)[-1] + 1 for x in scene.recording.tracks), default=1)


def current_frame(scene):
    return round((scene.recording.history_ends or 0) * 10)


def sides_of(lane):
    """The lane's own boundaries, or those of a lane that is 3.6 m wide."""
    if lane.bounds:
        return lane.bounds
    dx, dy, _ = np.gradient(lane.centre, axis=0).T
    left = 1.8 * np.c_[-dy, dx, 0 * dx] / np.hypot(dx, dy)[:, None]
    return lane.centre + left, lane.centre - left


def outline_of(lane):
    left, right = sides_of(lane)
    return np.r_[left, right[::-1], left[:1]][:, :2]


def surface_of(vector_map):
    """The drivable areas, or else the lanes with wide shoulders."""
    if vector_map.drivable_areas:
        return shapely.union_all([shapely.Polygon(x[:, :2]) for x in vector_map.drivable_areas])
    lines = [shapely.LineString(x.centre[:, :2]).simplify(0.05) for x in vector_map.lanes]
    return shapely.union_all(shapely.buffer(lines, 4.5, quad_segs=2))


# Waymo


def varint(value):
    value, content = int(value) % 2**64, b""
    while value > 127:
        value, content = value >> 7, content + bytes([value & 127 | 128])
    return content + bytes([value])


def whole(number, value):
    return varint(number << 3) + varint(value)


def double(number, value):
    return varint(number << 3 | 1) + struct.pack("<d", value)


def single(number, value):
    return varint(number << 3 | 5) + struct.pack("<f", value)


def nested(number, *fields):
    content = b"".join(fields)
    return varint(number << 3 | 2) + varint(len(content)) + content


def points(number, line):
    return b"".join(nested(number, *map(double, (1, 2, 3), point)) for point in line)


def encode_track(track, frames):
    states = [nested(3, whole(11, False))] * frames
    z = np.zeros(len(track.x)) if track.z is None else track.z
    size = b"".join(map(single, (5, 6, 7), (track.length, track.width, track.height or 1.5)))
    for frame, *at, heading in zip(
        frames_of(track), track.x, track.y, z, track.heading, strict=True
    ):
        states[frame] = nested(
            3, *map(double, (2, 3, 4), at), size, single(8, heading), whole(11, 1)
        )
    return nested(2, whole(1, track.id), whole(2, WAYMO_TYPES.get(track.kind, 1)), *states)


def encode_lane(lane, lanes):
    def encode_neighbour(number, given):
        own = given.own_span or (0, len(lane.centre) - 1)
        other = given.other_span or (0, len(lanes[given.lane].centre) - 1)
        marking = nested(6, *map(whole, (1, 2), own), whole(4, 1 if given.may_change else 3))
        return nested(number, *map(whole, range(1, 6), (given.lane, *own, *other)), marking)

    return nested(
        3,
        double(1, (lane.speed_limit or 0) / MPH),
        whole(2, WAYMO_LANES.get(lane.use, 2)),
        whole(3, bool(lane.in_junction)),
        points(8, lane.centre),
        nested(9, *(varint(x.id) for x in lanes.values() if lane.id in (x.successors or ()))),
        nested(10, *map(varint, lane.successors or ())),
        *(encode_neighbour(11, x) for x in lane.left or ()),
        *(encode_neighbour(12, x) for x in lane.right or ()),
    )


def encode_scenario(scene):
    """The bytes of a `Scenario` message."""
    road, recording, frames = scene.map, scene.recording, count_frames(scene)
    ids, lanes = [x.id for x in recording.tracks], {x.id: x for x in road.lanes}
    others = [
        *(nested(4, whole(1, 1), points(2, x)) for x in road.road_lines),
        *(nested(5, whole(1, 1), points(2, x)) for x in road.road_edges),
        *(
            nested(7, *(whole(1, lane) for lane in x.lanes), points(2, [x.position]))
            for x in road.stop_signs
        ),
        *(nested(8, points(1, x)) for x in road.crosswalks),
        *(nested(10, points(1, x)) for x in road.driveways),
    ]

    def encode_light(light, frame):
        stop = points(3, [light.stop_point] if light.stop_point else [])
        return nested(1, whole(1, light.lane), whole(2, WAYMO_STATES[light.letters[frame]]), stop)

    return b"".join(
        [
            *(double(1, frame / 10) for frame in range(frames)),
            *(encode_track(x, frames) for x in recording.tracks),
            nested(5, scene.id.encode()),
            whole(6, ids.index(recording.ego) if recording.ego else 0),
            *(nested(7, *(encode_light(x, frame) for x in road.lights)) for frame in range(frames)),
            *(nested(8, whole(1, x.id), encode_lane(x, lanes)) for x in road.lanes),
            *(nested(8, whole(1, 10**6 + index), x) for index, x in enumerate(others)),
            whole(10, current_frame(scene)),
            *(nested(11, whole(1, ids.index(x))) for x in recording.to_predict),
        ]
    )


def frame_record(content):
    """One record of a TFRecord file."""

    def check(part):
        crc = google_crc32c.value(part)
        return struct.pack("<I", (crc // 2**15 + crc % 2**15 * 2**17 + 0xA282EAD8) % 2**32)

    length = struct.pack("<Q", len(content))
    return length + check(length) + content + check(content)


def write_waymo(path, scenes):
    path.write_bytes(b"".join(frame_record(encode_scenario(x)) for x in scenes))
    return path


# Argoverse 2


def make_argoverse_rows(scene):
    recording, rows = scene.recording, []
    categories = dict.fromkeys(recording.to_predict, 2) | dict.fromkeys(recording.to_predict[:1], 3)
    common = {
        "scenario_id": scene.id,
        "start_timestamp": 3e17,
        "end_timestamp": 3e17 + 1e8 * (count_frames(scene) - 1),
        "num_timestamps": int(count_frames(scene)),
        "focal_track_id": "".join(recording.to_predict[:1]),
        "city": "austin",
    }
    for track in recording.tracks:
        moves = np.diff([track.x, track.y, track.time], prepend=np.nan)
        velocity = np.nan_to_num(moves[:2] / moves[2])
        rows += [
            {
                "observed": frame <= current_frame(scene),
                "track_id": "AV" if track.id == recording.ego else track.id,
                "object_type": ARGOVERSE_TYPES.get(track.kind, "vehicle"),
                "object_category": categories.get(track.id, 1),
                "timestep": frame,
                "position_x": track.x[index],
                "position_y": track.y[index],
                "heading": track.heading[index],
                "velocity_x": velocity[0, index],
                "velocity_y": velocity[1, index],
                **common,
            }
            for index, frame in enumerate(frames_of(track).tolist())
        ]
    return rows


def make_argoverse_map(road):
    def listed(line):
        return [dict(zip("xyz", (*point, 0.0), strict=False)) for point in line.tolist()]

    def make_segment(lane):
        segment = {
            "id": int(lane.id),
            "centerline": listed(lane.centre[:, :2]),
            "is_intersection": bool(lane.in_junction),
            "lane_type": {"bus": "BUS", "bicycle": "BIKE"}.get(lane.use, "VEHICLE"),
            "successors": [int(x) for x in lane.successors or ()],
            "predecessors": [int(x.id) for x in road.lanes if lane.id in (x.successors or ())],
        }
        for side, line in zip(("left", "right"), sides_of(lane), strict=True):
            beside = (getattr(lane, side) or [None])[0]
            mark = beside and ("DASHED_WHITE" if beside.may_change else "DOUBLE_SOLID_WHITE")
            segment[f"{side}_lane_boundary"] = listed(line)
            segment[f"{side}_lane_mark_type"] = mark or "NONE"
            segment[f"{side}_neighbor_id"] = beside and int(beside.lane)
        return segment

    # An area has no holes, so the road is cut into tiles that are smaller than a block.
    west, south, east, north = (surface := surface_of(road)).bounds
    x, y = np.meshgrid(np.arange(west, east, 20), np.arange(south, north, 20))
    tiles = shapely.get_parts(
        shapely.intersection(shapely.box(x, y, x + 20, y + 20), surface).ravel()
    )
    return {
        "lane_segments": {x.id: make_segment(x) for x in road.lanes},
        "drivable_areas": {
            str(id): {"id": id, "area_boundary": listed(np.array(x.exterior.coords)[:-1])}
            for id, x in enumerate(tiles[shapely.area(tiles) > 0])
        },
        "pedestrian_crossings": {
            str(id): {"id": id, "edge1": listed(x[:2]), "edge2": listed(x[[3, 2]])}
            for id, x in enumerate(road.crosswalks)
        },
    }


def write_argoverse(folder, scene, rows=None):
    """Writes the tracks, or these `rows`, and the map. Returns the path of the tracks."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"scenario_{scene.id}.parquet"
    pq.write_table(pa.Table.from_pylist(rows or make_argoverse_rows(scene)), path)
    text = json.dumps(make_argoverse_map(scene.map))
    (folder / f"log_map_archive_{scene.id}.json").write_text(text)
    return path


# ScenarioNet


def make_object(track, frames, source):
    def spread(values, *shape):
        table = np.zeros((frames, *shape))
        table[frames_of(track)] = values
        return table

    has_heights = source == "waymo" and track.z is not None
    column = () if source == "waymo" else (1,)
    kind = {"pedestrian": "PEDESTRIAN", "bicycle": "CYCLIST"}.get(track.kind, "VEHICLE")
    state = {
        "position": spread(np.c_[track.x, track.y, track.z if has_heights else 0 * track.x], 3),
        "heading": spread(track.heading),
        "valid": spread(1).astype(bool if source == "waymo" else float),
        **{x: spread(getattr(track, x) or 1.5, *column) for x in ("length", "width", "height")},
    }
    return {"type": kind, "state": state, "metadata": {"type": kind, "object_id": track.id}}


def make_lane_feature(lane, lanes, source):
    def list_stretches(side):
        return [
            {
                "feature_id": x.lane,
                "self_start_index": str((x.own_span or (0, 0))[0]),
                "self_end_index": str((x.own_span or (0, len(lane.centre) - 1))[1]),
                "neighbor_start_index": str((x.other_span or (0, 0))[0]),
                "neighbor_end_index": str((x.other_span or (0, len(lanes[x.lane].centre) - 1))[1]),
                "boundaries": [{"boundary_type": "ROAD_LINE_SOLID_DOUBLE_WHITE"}]
                * (not x.may_change),
            }
            for x in getattr(lane, side) or ()
        ]

    def list_beyond(own, side):
        return [
            id
            for x in getattr(own, side) or ()
            for id in (*list_beyond(lanes[x.lane], side), x.lane)
        ]

    if source == "waymo":
        return {
            "type": "LANE_SURFACE_STREET",
            "polyline": lane.centre,
            "speed_limit_kmh": (lane.speed_limit or 0) * 3.6,
            "interpolating": bool(lane.in_junction),
            "exit_lanes": [int(x) for x in lane.successors or ()],
            **{f"{side}_neighbor": list_stretches(side) for side in ("left", "right")},
        }
    feature = {
        "type": "LANE_SURFACE_UNSTRUCTURE" if lane.in_junction else "LANE_SURFACE_STREET",
        "exit_lanes": list(lane.successors or ()),
    }
    if source == "nuplan":
        return feature | {
            "polyline": lane.centre[:, :2],
            "polygon": outline_of(lane),
            "speed_limit_mps": lane.speed_limit and np.float64(lane.speed_limit),
            **{f"{side}_neighbor": list_beyond(lane, side) for side in ("left", "right")},
        }
    dx, dy, _ = np.gradient(lane.centre, axis=0).T
    feature["polyline"] = np.c_[lane.centre[:, :2], np.arctan2(dy, dx)]
    if lane.in_junction:
        return feature | {"speed_limit_kmh": 100}
    return feature | {"polygon": outline_of(lane), "left_neighbor": [], "right_neighbor": []}


def make_scenarionet(scene, source="waymo"):
    """What ScenarioNet's converter for "waymo", "nuplan" or "nuscenes" would pickle."""
    road, recording, frames = scene.map, scene.recording, count_frames(scene)
    lanes = {x.id: x for x in road.lanes}
    features = {x.id: make_lane_feature(x, lanes, source) for x in road.lanes}
    columns = 3 if source == "waymo" else 2
    others = [
        *(
            {"type": "ROAD_LINE_BROKEN_SINGLE_WHITE", "polyline": x[:, :columns]}
            for x in road.road_lines
        ),
        *({"type": "CROSSWALK", "polygon": x[:, :columns]} for x in road.crosswalks),
    ]
    if source == "waymo":
        others += [{"type": "ROAD_EDGE_BOUNDARY", "polyline": x} for x in road.road_edges]
        others += [{"type": "DRIVEWAY", "polygon": x} for x in road.driveways]
        others += [
            {"type": "STOP_SIGN", "lane": list(map(int, x.lanes)), "position": np.r_[x.position, 0]}
            for x in road.stop_signs
        ]
    else:
        for index, ring in enumerate(shapely.get_rings(shapely.get_parts(surface_of(road)))):
            features[f"boundary_{index}"] = {
                "type": "ROAD_LINE_SOLID_SINGLE_WHITE",
                "polyline": shapely.get_coordinates(ring),
            }
    features |= {str(10**6 + index): x for index, x in enumerate(others)}
    lights = {
        x.lane: {
            "type": "TRAFFIC_LIGHT",
            "state": {"object_state": [STATE_NAMES[source][letter] for letter in x.letters]},
            "lane": int(x.lane) if source == "waymo" else x.lane,
            "stop_point": np.r_[x.stop_point or lanes[x.lane].centre[0, :2], 0]
            if source == "waymo"
            else lanes[x.lane].centre[:17][-1, :2].tolist(),
        }
        for x in (road.lights if source != "nuscenes" else ())
    }
    metadata = {
        "dataset": source,
        "coordinate": "waymo" if source == "waymo" else "right-handed",
        "metadrive_processed": False,
        "ts": np.arange(frames) / 10,
        "sdc_id": recording.ego,
        "number_summary": {"types": {"VEHICLE"}, "counts": defaultdict(int, VEHICLE=1)},
    }
    if source == "waymo":
        metadata["current_time_index"] = current_frame(scene)
        metadata["tracks_to_predict"] = {x: {"track_id": x} for x in recording.to_predict}
    else:
        singapore = "sg-one-north" if source == "nuplan" else "singapore-onenorth"
        metadata["map"] = singapore if road.left_hand else "boston"
    return {
        "id": scene.id,
        "length": int(frames),
        "metadata": metadata,
        "tracks": {x.id: make_object(x, frames, source) for x in recording.tracks},
        "map_features": features,
        "dynamic_map_states": lights,
    }


def write_scenarionet(path, scene, source="waymo"):
    path.write_bytes(pickle.dumps(make_scenarionet(scene, source)))
    return path
