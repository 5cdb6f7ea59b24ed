import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxsim
from jaxsim.training import SampleBatch
from tests.support import KEY, assert_trees_close


def numbered(rows, **more):
    n = np.arange(rows, dtype=np.int32)
    return SampleBatch({"obs": {"a": n, "deep": {"b": np.c_[n, -n]}}, "rewards": n * 2, **more})


def holds_together(batch):
    a = np.asarray(batch["obs"]["a"])
    return (batch["obs"]["deep"]["b"][..., 1] == -a).all() and (batch["rewards"] == 2 * a).all()


def test_making_and_counting_read_only_shapes():
    shapes = {"obs": {"x": jax.ShapeDtypeStruct((10**9, 4, 7), jnp.float32)}}
    batch = SampleBatch(shapes, agents=4)
    assert (len(batch), batch.env_steps(), batch.agent_steps()) == (10**9, 10**9, 4 * 10**9)
    column = np.zeros(3)
    assert SampleBatch({"rewards": column})["rewards"] is column


@pytest.mark.parametrize(
    ("columns", "agents", "cause"),
    [
        ({"a": np.zeros(3), "obs": {"x": np.zeros(4)}}, None, "'obs/x' has 4 rows; 'a' has 3"),
        ({"a": [1, 2]}, None, "'a' is a list"),
        ({"a": np.float32(1)}, None, "single value"),
        ({"a": np.zeros((3, 2))}, 5, "for 5 agents"),
        ({}, None, "at least one column"),
    ],
)
def test_uneven_columns_are_refused(columns, agents, cause):
    with pytest.raises(jaxsim.InputError, match=cause):
        SampleBatch(columns, agents=agents)


def test_rows_stay_together_through_every_operation_under_jit():
    @jax.jit
    def worked(batch, key):
        return SampleBatch.concat([batch[:4], batch[6:]]).shuffle(key).minibatches(2)

    parts = worked(numbered(10), KEY)
    seen = np.asarray(parts["obs"]["a"])
    assert seen.shape == (2, 4)
    assert holds_together(parts)
    assert sorted(seen.ravel()) == [0, 1, 2, 3, 6, 7, 8, 9] != seen.ravel().tolist()
    with pytest.raises(jaxsim.InputError, match="10 rows do not split evenly into 3"):
        numbered(10).minibatches(3)
    with pytest.raises(jaxsim.InputError, match="differ in the column 'extra'"):
        SampleBatch.concat([numbered(2), numbered(2, extra=np.zeros(2))])


def test_episodes_and_sequences_match_a_plain_loop():
    random, shape = np.random.default_rng(0), (12, 3, 2)
    ends, kept = random.random(shape) < 0.2, random.random(shape) < 0.85
    ids = np.arange(1, 73, dtype=np.int32).reshape(shape)
    batch = SampleBatch.from_rollout({"id": ids, "terminateds": ends, "loss_mask": kept})
    assert (batch.env_steps(), batch.agent_steps(), batch.by_agent().env_steps()) == (36, 72, 36)
    wanted = []
    for agent, env in np.ndindex(2, 3):
        episode = []
        for at in ((time, env, agent) for time in range(12)):
            episode += [ids[at]] * int(kept[at])
            if episode and (ends[at] or not kept[at] or at[0] == 11):
                wanted, episode = [*wanted, episode], []
    assert [x["id"].tolist() for x in batch.split_by_episode()] == wanted

    pieces = [x[at : at + 3] for x in wanted for at in range(0, len(x), 3)]
    cut = jax.jit(lambda batch: batch.sequences(3, len(pieces) + 1))(batch)
    assert cut["id"].tolist() == [(x + [0] * 3)[:3] for x in [*pieces, []]]
    assert cut["seq_lens"].tolist() == [*map(len, pieces), 0]
    with pytest.raises(jaxsim.InputError, match=f"need {len(pieces)} sequences"):
        batch.sequences(3, 2)


def test_a_batch_of_real_observations_survives_its_file(tmp_path):
    _, ts = jax.eval_shape(jaxsim.make("loop", num_agents=3, entities=True).reset, KEY)
    random = np.random.default_rng(0)
    columns = {"obs": ts.obs, "entities": ts.all_entities, "rewards": ts.reward}
    batch = SampleBatch(
        jax.tree.map(lambda x: random.normal(size=x.shape).astype(x.dtype), columns)
    )
    batch.save(tmp_path / "batch.npz")
    assert_trees_close(SampleBatch.load(tmp_path / "batch.npz"), batch)
    (tmp_path / "cut.npz").write_bytes((tmp_path / "batch.npz").read_bytes()[:-40])
    with pytest.raises(jaxsim.InputError, match=r"cut\.npz: damaged"):
        SampleBatch.load(tmp_path / "cut.npz")
