"""`download --source` on folders that the real builders of tensorflow-datasets prepare."""

import contextlib
import json
import shutil
from pathlib import Path

import pytest
from episode_files import download, in_order, noise, publish
from helpers import PUBLIC, assert_same_episodes, overriding, truncate

from batch_rl.data import ReplayReader
from batch_rl.data.downloads import rl_unplugged

EPISODES = noise([(8 + i, i % 3 > 0) for i in range(8)])
OUTPUT = "data/Pong/1"


def prepare(name, bucket, data_dir, game="Pong", num_files=2, **options):
    from tensorflow_datasets.core.utils import gcs_utils

    gcs_utils._is_gcs_disabled = True  # Else it asks a public bucket for each dataset's metadata.
    import tensorflow_datasets as tfds

    def without_beam(builder, paths):
        files = paths["file_paths"]
        for path in [files] if isinstance(files, str) else files:
            yield from builder.generate_examples_one_file(path)

    with pytest.MonkeyPatch.context() as patch:
        kind = tfds.builder_cls(name)
        patch.setattr(kind, "_INPUT_FILE_PREFIX", str(bucket))
        patch.setattr(kind, "_SHARDS", num_files)
        patch.setattr(kind, "_generate_examples", without_beam)
        builder = kind(config=f"{game}_run_1", data_dir=data_dir)
        config = tfds.download.DownloadConfig(try_download_gcs=False, **options)
        builder.download_and_prepare(download_config=config)
    return Path(builder.data_dir)


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    """By dataset, the folder of its version, each in a data_dir of its own."""
    root = tmp_path_factory.mktemp("tfds")
    with contextlib.chdir(root):
        for number in range(2):
            records = in_order(EPISODES[4 * number : 4 * number + 4], number)
            publish(f"run_1-0000{number}-of-00002", records)
    names = ("rlu_atari_checkpoints_ordered", "rlu_atari_checkpoints", "rlu_atari")
    return {name: prepare(name, root / "bucket", root / name, num_shards=2) for name in names}


@pytest.mark.parametrize("levels_up", range(4))
def test_the_ordered_dataset_gives_the_episodes_in_order(as_json, prepared, levels_up):
    folder = prepared["rlu_atari_checkpoints_ordered"]
    assert as_json(*download([folder, *folder.parents][levels_up]))["shards"] == 2
    assert_same_episodes(ReplayReader(OUTPUT).episodes(), EPISODES)


@pytest.mark.parametrize("name", ["rlu_atari_checkpoints", "rlu_atari"])
def test_a_shuffled_dataset_gives_the_same_episodes(as_json, prepared, name):
    as_json(*download(prepared[name].parents[2]))
    found = sorted(ReplayReader(OUTPUT).episodes(), key=lambda episode: len(episode.actions))
    assert_same_episodes(found, EPISODES)


@pytest.mark.parametrize(
    ("name", "rule"), [("rlu_atari_checkpoints_ordered", "prefix"), ("rlu_atari", "file_order")]
)
def test_a_share_is_labelled_by_its_order(as_json, prepared, name, rule):
    written = as_json(*download(prepared[name], "--fraction=0.5"))
    assert (written["rule"], written["rows"]) == (rule, pytest.approx(116 / 2, abs=4))


def test_what_is_wrong_with_a_folder_is_named(failure, prepared):
    folder = Path(shutil.copytree(prepared["rlu_atari"], "copy"))
    assert "holds 'Pong_run_1', not Pong_run_2" in failure(*overriding(download(folder), "--run=2"))
    assert "no Pong_run_2" in failure(
        *overriding(download(prepared["rlu_atari"].parents[2]), "--run=2")
    )
    truncate(path := next(folder.glob("*.tfrecord-00000-*")))
    assert f"{path} is damaged: it ends too soon" in failure(*download(folder))
    info = folder / "dataset_info.json"
    info.write_text(json.dumps(json.loads(info.read_text()) | {"fileFormat": "array_record"}))
    assert "prepared as 'array_record'" in failure(*download(folder))
    info.write_text("{")
    assert "dataset_info.json is damaged" in failure(*download(folder))


def test_our_list_of_games_is_the_builders(prepared):
    from tensorflow_datasets.rl_unplugged import atari_utils

    assert {config.game for config in atari_utils.builder_configs()} == set(rl_unplugged.GAMES)


@pytest.mark.skipif(not PUBLIC.exists(), reason="needs excerpts of RL Unplugged")
def test_a_real_excerpt_comes_through_the_builder_aligned(as_json, tmp_path):
    bucket = PUBLIC / "rl_unplugged/ordered"
    prepare("rlu_atari_checkpoints_ordered", bucket, tmp_path / "tfds", "Asterix", num_files=1)
    as_json("download", "--game=Asterix", "--run=1", "--source=tfds")
    found = as_json("describe", "--replay_dir=data/Asterix/1", "--check_emulator")["emulator"]
    assert (found["verdict"], found["frames_matched"]) == ("matches", 554)
