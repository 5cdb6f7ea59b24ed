import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxsim
from jaxsim import ops as arrays
from jaxsim.ops import where_needed


def test_cos_sin_match_numpy():
    angle = np.linspace(-2 * np.pi, 2 * np.pi, 100_001, dtype=np.float32)
    cos, sin = arrays.cos_sin(angle)
    np.testing.assert_allclose(cos, np.cos(np.float64(angle)), rtol=0, atol=4e-7)
    np.testing.assert_allclose(sin, np.sin(np.float64(angle)), rtol=0, atol=4e-7)


def test_materialise_keeps_every_bit_and_passes_gradients():
    values = np.float32([0, -0.0, 1e-42, -3.5, np.inf, np.nan])
    for given in (values, values.view(np.int32), values.view(np.uint32), values > 0):
        assert np.asarray(jax.jit(arrays.materialise)(given)).tobytes() == given.tobytes()
    slope = jax.jit(jax.vmap(jax.grad(lambda x: arrays.materialise(x**2) * x)))(jnp.arange(3.0))
    np.testing.assert_array_equal(slope, [0, 3, 12])


def test_materialise_stops_the_cpu_from_repeating_work_even_in_a_loop():
    def copies(pin):
        def step(x, _):
            shared = pin(jnp.floor(x[0] * 3))
            return (shared + 1, shared * x[1], shared - x[2]), None

        with jax.default_device(jax.devices("cpu")[0]):
            start = (jnp.ones(64),) * 3
            program = jax.jit(lambda x: jax.lax.scan(step, x, length=9)).lower(start).compile()
        return program.as_text().count(" floor(")

    assert copies(arrays.materialise) == 1 < copies(lambda x: x)


@pytest.mark.parametrize("options", [1, 5, 32, 100])
def test_smallest_matches_a_sort(options):
    random = np.random.default_rng(options)
    cost, allowed = random.permutation(options).astype(np.float32), random.random(options) < 0.7
    position, found = arrays.find_smallest(jnp.asarray(cost), jnp.asarray(allowed), 8)
    expected = [i for i in np.argsort(cost) if allowed[i]][:8]
    assert np.asarray(position)[np.asarray(found)].tolist() == expected


def test_flatten_keeps_order_and_batch_axes():
    named = arrays.NamedArrays(
        {"b": jnp.ones((4, 3, 2)), "a": jnp.zeros((4, 3, 5), bool)}, {"b": 1, "a": 1}
    )
    flat = jax.jit(jaxsim.flatten)(named)
    assert flat.dtype == np.float32
    np.testing.assert_array_equal(flat, np.broadcast_to([1, 1, 0, 0, 0, 0, 0], (4, 3, 7)))
    assert jaxsim.flatten({"x": jnp.ones(4), "y": jnp.ones((4, 2, 3))}).shape == (4, 7)


@pytest.mark.parametrize("share", [0.0, 0.1, 1.0])
def test_where_needed_equals_where_however_many_rows_need_it(share):
    values = np.arange(60, dtype=np.float32).reshape(3, 20)
    needed = np.random.default_rng(0).random(values.shape) < share
    found = jax.vmap(lambda flags, x: where_needed(flags, jax.numpy.square, x, -x, 3))(
        needed, values
    )
    np.testing.assert_array_equal(found, np.where(needed, values**2, -values))
