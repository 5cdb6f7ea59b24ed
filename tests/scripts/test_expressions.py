"""The parser, against Python's own reading of the same text."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxsim import InputError
from jaxsim.scripts import expressions
from jaxsim.scripts.expressions import refer_to


def work_out(text, xp=np, **values):
    def resolve(tree):
        return refer_to(tree.arguments[0]) if tree.name == "name" else None

    tree = expressions.bind(expressions.parse(text), resolve)
    return float(expressions.evaluate(tree, lambda call: values[call.arguments[0]], xp))


SUMS = st.recursive(
    st.sampled_from(["a", "b", "3", "0.5", "2e1", ".25"]),
    lambda inner: st.one_of(
        st.tuples(inner, st.sampled_from(["+", "-", "*", " - -"]), inner).map("".join),
        inner.map("({})".format),
        inner.map("-{}".format),
        inner.map("{} / 4".format),
        st.tuples(st.sampled_from(["min", "max"]), inner, inner).map(
            lambda x: "{}({}, {})".format(*x)
        ),
    ),
    max_leaves=8,
)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(SUMS)
def test_arithmetic_binds_as_pythons_does(text):
    assert work_out(text, a=1.5, b=-7.0) == pytest.approx(eval(text, {"a": 1.5, "b": -7.0}))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1 < 2 or 1 > 2 and 0", 1),
        ("not 1 < 2 or 3 >= 3", 1),
        ("not (a > 1) and a != 2", 0),
        ("round(2.5) + round(-0.5)", 2),
        ("-7 % 3", -1),
        ("pow(a, 2) + sqrt(4) + sign(-a)", 3.25),
        ("acos(0)", math.pi / 2),
        ("0.1 + 0.2 == 0.3", 1),
        ("0.1 * 3 > 0.3", 0),
    ],
)
@pytest.mark.parametrize("xp", [np, expressions.jnp], ids=["numpy", "jax"])
def test_conditions_and_functions(text, value, xp):
    assert work_out(text, xp, a=1.5) == pytest.approx(value)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("__import__('os').system('true')", "needs a number or a name"),
        ("a.real", "needs an operator"),
        ("open(1)", "unknown function 'open'"),
        ("2 ** 3", "needs a number or a name"),
        ("1 < a < 3", 'needs an "and"'),
        ("(1, 2)", "comma"),
        ("min(1)", "takes 2 arguments"),
        ("(1", r'needs a "\)"'),
        ("", "before its end"),
        ("1 / 0", "no finite number"),
        ("pow(9, pow(9, 9))", "no finite number"),
        ("1e999", "no finite number"),
        ("(" * 50 + "1" + ")" * 50, "nested deeper"),
        ("-" * 50 + "1", "nested deeper"),
        ("1" + "+1" * 10**6, "at most"),
    ],
    ids=lambda x: x[:20],
)
def test_what_is_no_expression_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        work_out(text, a=1.0)


def test_the_longest_chain_is_within_pythons_stack():
    assert work_out("a" + "+a" * 199, a=1.0) == 200
