"""Against Dopamine's `OutOfGraphReplayBuffer`."""

import tempfile
from pathlib import Path

import numpy as np
import pytest
from dopamine.tf.replay_memory import circular_replay_buffer as dopamine
from helpers import PONG, read_array
from hypothesis import given, settings
from hypothesis import strategies as st

from batch_rl import BatchRLError
from batch_rl.data import selection, writer
from batch_rl.data.dataset import ReplayDataset
from batch_rl.experiment.trainer import OfflineTrainer

GAMMA = 0.9
FRAME = (2, 3)
EPISODES = st.lists(st.tuples(st.integers(1, 12), st.booleans()), min_size=1, max_size=8)


def empty_buffer(frame_shape, capacity, horizon):
    return dopamine.OutOfGraphReplayBuffer(frame_shape, 4, capacity, 1, horizon, GAMMA)


def loaded_by_dopamine(folder, number, frame_shape, horizon):
    capacity = len(read_array(folder / f"$store$_action_ckpt.{number}.gz"))
    buffer = empty_buffer(frame_shape, max(capacity, 4 + horizon), horizon)
    buffer._replay_capacity = capacity
    buffer.load(str(folder), str(number))
    # The stored range is that of the writer's horizon.
    buffer.invalid_range = dopamine.invalid_range(buffer.cursor(), capacity, 4, horizon)
    return buffer


def valid_rows(buffer):
    """Oldest first."""
    capacity = buffer._replay_capacity
    oldest = buffer.cursor() if buffer.is_full() else 0
    rows = ((oldest + np.arange(capacity)) % capacity).tolist()
    return [row for row in rows if buffer.is_valid_transition(row)]


def assert_same_transitions(ours, buffer, rows, horizon):
    theirs = buffer.sample_transition_batch(len(rows), rows)
    state, action, reward, next_state, _, _, terminal, _ = theirs
    np.testing.assert_array_equal(ours.observation, state)
    np.testing.assert_array_equal(ours.action, action)
    np.testing.assert_allclose(ours.reward, reward, atol=1e-6)
    np.testing.assert_allclose(ours.discount, GAMMA**horizon * (1 - terminal), rtol=1e-6)
    np.testing.assert_array_equal(ours.next_observation, next_state)


def assert_same_shard(folder, buffer, rows, horizon):
    if not rows:
        with pytest.raises(BatchRLError, match="hold no transition"):
            selection.select(folder, horizon=horizon)
        return
    dataset = ReplayDataset(selection.select(folder, horizon=horizon), GAMMA)
    assert len(dataset) == len(rows)
    assert_same_transitions(dataset.gather(np.arange(len(rows))), buffer, rows, horizon)


def random_episodes(lengths_and_endings):
    """No frame is black, so that padding can be told by its frame."""
    rng = np.random.default_rng(0)
    return [
        writer.Episode(
            rng.integers(1, 256, (length, *FRAME), np.uint8),
            rng.integers(6, size=length),
            rng.uniform(-1, 1, length),
            game_over,
        )
        for length, game_over in lengths_and_endings
    ]


def test_the_recorded_shards_hold_the_documented_transitions():
    parts = selection.select(PONG).parts
    assert [part.num_transitions for part in parts] == [3992, 3992, 3992, 3008]


@pytest.mark.parametrize("horizon", [1, 3])
def test_every_recorded_transition(horizon):
    dataset = ReplayDataset(selection.select(PONG, horizon=horizon), GAMMA)
    compared = 0
    for number in range(4):
        buffer = loaded_by_dopamine(PONG / "replay_logs", number, (84, 84), horizon)
        for rows in np.array_split(valid_rows(buffer), 16):
            batch = dataset.gather(compared + np.arange(len(rows)))
            assert_same_transitions(batch, buffer, rows.tolist(), horizon)
            compared += len(rows)
    assert compared == len(dataset)


@settings(max_examples=200)
@given(episodes=EPISODES, capacity=st.integers(12, 70), horizon=st.integers(1, 7))
def test_shards_that_dopamine_wrote_with_cuts_and_wraps(episodes, capacity, horizon):
    buffer = empty_buffer(FRAME, capacity, horizon)
    for episode in random_episodes(episodes):
        for t, step in enumerate(
            zip(episode.frames, episode.actions, episode.rewards, strict=True)
        ):
            is_last = t == len(episode.actions) - 1
            buffer.add(*step, is_last and episode.game_over, episode_end=is_last)
    # Dopamine accepts the padding after a cut, which is a fault.
    rows = [row for row in valid_rows(buffer) if buffer._store["observation"][row].any()]
    with tempfile.TemporaryDirectory() as folder:
        buffer.save(folder, 0)
        assert_same_shard(Path(folder), buffer, rows, horizon)


@settings(max_examples=60)
@given(episodes=EPISODES, horizon=st.integers(1, 7))
def test_dopamine_reads_our_shards_as_we_do(episodes, horizon):
    with tempfile.TemporaryDirectory() as folder:
        writer.write_shard(Path(folder), 0, random_episodes(episodes))
        buffer = loaded_by_dopamine(Path(folder), 0, FRAME, horizon)
        assert_same_shard(Path(folder), buffer, valid_rows(buffer), horizon)


def test_written_episodes_come_back_without_the_steps_that_have_no_successor(tmp_path):
    ended, cut, last = episodes = random_episodes([(5, True), (4, False), (3, False)])
    writer.write_shard(tmp_path, 0, episodes)
    batch = ReplayDataset(selection.select(tmp_path), GAMMA).gather(np.arange(10))
    expected = np.concatenate([ended.frames, cut.frames[:-1], last.frames[:-1]])
    np.testing.assert_array_equal(batch.observation[..., -1], expected)
    assert np.flatnonzero(batch.discount == 0).tolist() == [4]


@pytest.mark.parametrize(
    ("limits", "rows"),
    [
        ({"fraction": 0.1}, [400, 400, 400, 302]),
        ({"max_rows_per_shard": 3500}, [3500, 3500, 3500, 3015]),
        ({"fraction": 0.1, "max_rows_per_shard": 350}, [350, 350, 350, 302]),
        ({"only_shard": 0}, [3999]),
    ],
)
def test_limits_keep_the_first_rows_of_each_shard(limits, rows):
    assert [part.num_rows for part in selection.select(PONG, **limits).parts] == rows


def test_no_transition_reaches_past_a_prefix():
    dataset = ReplayDataset(selection.select(PONG, fraction=0.1, horizon=2, only_shard=3), GAMMA)
    buffer = loaded_by_dopamine(PONG / "replay_logs", 3, (84, 84), horizon=2)
    rows = [row for row in valid_rows(buffer) if row + 2 < 302]
    assert_same_transitions(dataset.gather(np.arange(len(dataset))), buffer, rows, horizon=2)


def test_batches_are_uniform_and_depend_only_on_the_seed_and_the_update():
    class Indices:
        def __init__(self):
            self.drawn = []

        def __len__(self):
            return 10

        def gather(self, indices):
            self.drawn.append(indices.tolist())
            return indices

    class Idle:
        def init(self, seed):
            return {}

        def update(self, state, batch):
            return state, {}

    def drawn(seed, start, stop):
        OfflineTrainer(Idle(), dataset := Indices(), 100, seed).advance(start, stop)
        return dataset.drawn

    batches = drawn(1, 0, 100)
    assert np.bincount(np.ravel(batches)) == pytest.approx([1000] * 10, abs=120)  # Four sigma.
    assert drawn(1, 40, 42) == batches[40:42]
    assert drawn(2, 0, 1)[0] not in batches
