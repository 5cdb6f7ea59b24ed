import numpy as np
import pytest

from jaxsim import InputError, MultiCategorical
from jaxsim.actions import ActionSpec, FollowActions, Global, Select
from jaxsim.actions.entity_translation import BoundEntityActions
from jaxsim.ops import EntitySpec
from tests.support import KEY

FLOATS = ActionSpec(("a", "b"))


def four_draws():
    return MultiCategorical(np.zeros((4, 5)), (3, 2))


def laid_out(given):
    class Space(FollowActions):
        def heads(self, types):
            return given

    return BoundEntityActions.of(Space(), {"cone": EntitySpec(("x",), 4000)})


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda: ActionSpec("steering"), "names: .*tuple"),
        (lambda: ActionSpec(("a", "a")), "a name of its own"),
        (lambda: ActionSpec(("a",), 3), "branches: .*tuple"),
        (lambda: ActionSpec(("a",), (2.5,)), "branches: .*integer"),
        (lambda: ActionSpec(("a",), (10**9,)), "up to 1,048,576 choices"),
        (lambda: ActionSpec(("a",), limits=((0, np.nan),)), "limits: "),
        (lambda: ActionSpec(("a",), limits=((0, 1e300),)), "limits: "),
        (lambda: ActionSpec(("a",), limits=((1, 0),)), r"\(low, high\)"),
        (lambda: FLOATS.sample(0), "PRNG key"),
        (lambda: FLOATS.sample(KEY, 3), "batch: .*tuple"),
        (lambda: FLOATS.from_unit(np.zeros(3)), "has shape"),
        (lambda: FLOATS.check(np.array(["left", "on"]), ()), "must be numbers"),
        (lambda: FLOATS.check(np.array([1j, 0]), ()), "must be numbers"),
        (lambda: MultiCategorical(None, (2,)), "logits must be numbers"),
        (lambda: MultiCategorical(np.zeros(5), (2.5, 3.5)), "branches: .*integer"),
        (lambda: four_draws().sample(0), "PRNG key"),
        (lambda: four_draws().log_prob([0.5, 1.5]), "whole numbers"),
        (lambda: four_draws().log_prob(np.zeros((3, 2), int)), r"does not fit \(4, 2\)"),
        (lambda: laid_out(None), "dict from names to heads"),
        (lambda: laid_out({"gear": Global(5)}), "'gear': its labels"),
        (lambda: laid_out({"gear": Global(range(10**9))}), "'gear': .*choices in all"),
        (lambda: laid_out({"pair": Select()}), "'pair': .*choices in all"),
    ],
)
def test_a_mistake_is_named(mistake, cause):
    with pytest.raises(InputError, match=cause):
        mistake()


def test_a_spec_made_of_lists_is_that_of_tuples():
    listed = ActionSpec(["a", "b"], [np.int64(3)], [[0, 1]])
    assert {listed} == {ActionSpec(("a", "b"), (3,), ((0, 1),))}
