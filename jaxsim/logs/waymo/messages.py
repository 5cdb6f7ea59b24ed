"""The protobuf messages of Waymo's formats, with only the fields that are used here."""

from functools import cache
from typing import Any

from jaxsim.errors import needing_extra

# Each field is "number name type", where * marks a repeated one and ** one that is packed too.
# An enum is read as the int32 that it is on the wire.
MESSAGES = {
    "Point": ("1 x double", "2 y double", "3 z double"),
    "State": (
        *("2 x double", "3 y double", "4 z double"),
        *("5 length float", "6 width float", "7 height float", "8 heading float", "11 valid bool"),
    ),
    "Track": ("1 id int32", "2 type int32", "3 states *State"),
    "Boundary": ("1 first int32", "2 last int32", "3 feature int64", "4 type int32"),
    "Neighbour": (
        *("1 lane int64", "2 own_first int32", "3 own_last int32"),
        *("4 other_first int32", "5 other_last int32", "6 boundaries *Boundary"),
    ),
    "Lane": (
        *("1 limit_mph double", "2 type int32", "3 interpolating bool", "8 points *Point"),
        *("9 entries **int64", "10 exits **int64", "11 left *Neighbour", "12 right *Neighbour"),
    ),
    "Polyline": ("1 type int32", "2 points *Point"),
    "Polygon": ("1 points *Point",),
    "StopSign": ("1 lanes *int64", "2 position Point"),
    "Feature": (
        *("1 id int64", "3 lane Lane", "4 road_line Polyline", "5 road_edge Polyline"),
        *("7 stop_sign StopSign", "8 crosswalk Polygon", "10 driveway Polygon"),
    ),
    "Light": ("1 lane int64", "2 state int32", "3 stop_point Point"),
    "Lights": ("1 lights *Light",),
    "Prediction": ("1 track_index int32",),
    "Scenario": (
        *("1 times *double", "2 tracks *Track", "5 id string", "6 sdc_index int32"),
        *("7 frames *Lights", "8 features *Feature", "10 current_index int32"),
        "11 to_predict *Prediction",
    ),
    "Trajectory": (
        *("2 x **float", "3 y **float", "4 z **float", "5 heading **float", "6 id int32"),
    ),
    "JointScene": ("1 trajectories *Trajectory",),
    "Rollouts": ("1 id string", "2 joint_scenes *JointScene"),
    "Submission": (
        *("1 rollouts *Rollouts", "2 submission_type int32", "3 account_name string"),
        *("4 unique_method_name string", "5 authors *string", "6 affiliation string"),
        *("7 description string", "8 method_link string", "9 uses_lidar_data bool"),
        *("10 uses_camera_data bool", "11 uses_public_model_pretraining bool"),
        *("12 num_model_parameters string", "13 public_model_names *string"),
        "14 acknowledge_complies_with_closed_loop_requirement bool",
    ),
}


@cache
def load_messages() -> dict[str, Any]:
    """Returns the class of each of `MESSAGES`, by its name."""
    with needing_extra("logs"):
        from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    kinds: Any = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="motion.proto", syntax="proto2")
    for message, fields in MESSAGES.items():
        own = file.message_type.add(name=message)
        for number, name, written in map(str.split, fields):
            kind = written.lstrip("*")
            label = kinds.LABEL_OPTIONAL if kind == written else kinds.LABEL_REPEATED
            field = own.field.add(name=name, number=int(number), label=label)
            if kind in MESSAGES:
                field.type, field.type_name = kinds.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(kinds, f"TYPE_{kind.upper()}")
            if written.startswith("**"):
                field.options.packed = True
    return message_factory.GetMessages([file], descriptor_pool.DescriptorPool())
