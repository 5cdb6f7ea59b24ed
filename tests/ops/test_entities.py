import jax
import numpy as np
import pytest

import jaxsim
from jaxsim import EntitySet


def test_plain_lists_become_a_padded_set():
    cones = EntitySet.from_lists(["x", "y"], [[1, 2], [3.5, 4]], [7, 0], visible=[0, 1], count=3)
    assert cones.ids.tolist() == [7, 0, -1]
    assert cones.mask.tolist() == [True, True, False]
    assert cones.feature("x").tolist() == [1, 3.5, 0]
    assert cones.by_id() == {7: {"x": 1, "y": 2}, 0: {"x": 3.5, "y": 4}}
    assert jax.jit(EntitySet.seen)(cones).by_id() == {0: {"x": 3.5, "y": 4}}
    assert str(cones).splitlines() == ["id    x  y", " 7    1  2  hidden", " 0  3.5  4"]
    assert jaxsim.flatten({"cone": cones}).tolist() == [1, 2, 3.5, 4, 0, 0, 1, 1, 0]
    assert EntitySet.from_lists(["x"], []).features.shape == (0, 1)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"features": [[1, 2], [3]]}, "entity 1 has 1 features, not a list of 2"),
        ({"features": [[1, 2], [3, np.nan]]}, "not a finite"),
        ({"features": [[1, 2], [3, "far"]]}, "must be numbers"),
        ({"ids": [4]}, "1 ids for 2 entities"),
        ({"ids": [4, 4]}, "two entities have the id 4"),
        ({"ids": [4, -1]}, "not -1"),
        ({"ids": [4, 2**31]}, "whole number from 0"),
        ({"ids": [4, 1.5]}, "not 1.5"),
        ({"names": ["x", "x"]}, "no repeats"),
        ({"count": 1}, "2 entities do not fit in 1"),
        ({"visible": [True]}, "1 visible flags"),
    ],
)
def test_bad_lists_are_refused(changes, cause):
    with pytest.raises(jaxsim.InputError, match=cause):
        EntitySet.from_lists(**{"names": ["x", "y"], "features": [[1, 2], [3, 4]]} | changes)
