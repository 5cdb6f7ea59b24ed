import numpy as np
import pytest

from jaxsim import InputError, actions, sensors
from jaxsim.config import Settings
from jaxsim.sensors import CameraSensor, Feature

PUBLIC = [getattr(package, name) for package in (sensors, actions) for name in package.__all__]
SETTINGS = [(x, key) for x in PUBLIC if issubclass(x, Settings) for key in x.model_fields]
# For these -1 is valid, so each has a value just under its lowest.
SIGNED = {"boldness": -1.01, "x": -31, "y": -31, "yaw": -6.3, "sun": -6.3, "pitch": -1.6}


@pytest.mark.parametrize(("kind", "key"), SETTINGS)
def test_no_setting_of_a_sensor_or_an_action_space_takes_an_absurd_value(kind, key):
    for value in ("many", np.nan, SIGNED.get(key, -1), 10**9, 1e300):
        with pytest.raises(InputError, match=f"^{key}: "):
            kind(**{key: value})


def test_a_size_may_come_from_numpy_or_a_list():
    assert CameraSensor(size=np.int64(32)).size == (32, 32)
    assert Feature([np.int64(2), 3]) == Feature((2, 3))


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"shape": 3}, "shape: .*tuple"),
        ({"shape": (-1,)}, "shape: .*greater"),
        ({"shape": (10**6, 10**6)}, "holds up to"),
        ({"dtype": "flaot"}, "dtype"),
        ({"dtype": str}, "dtype"),
        ({"low": np.nan}, "low ≤ high"),
        ({"low": 2, "high": 1}, "low ≤ high"),
        ({"high": "top"}, "high: .*number"),
    ],
)
def test_a_feature_that_cannot_be_is_refused(fields, cause):
    with pytest.raises(InputError, match=cause):
        Feature(**fields)
