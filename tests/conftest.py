import json
import os
import shutil
import signal
import tarfile
from typing import NamedTuple

import gin
import hypothesis
import pytest
from helpers import PONG, RECORDED
from web_server import WebServer

from batch_rl import backend, cli
from batch_rl.util import remote

ON_GPU = bool(os.environ.get("BATCH_RL_TEST_ON_GPU"))  # For the tests marked `each_backend`.
if not ON_GPU:
    os.environ["CUDA_VISIBLE_DEVICES"] = ""  # Runs repeat exactly only on a CPU.
backend.start()  # Before Dopamine imports TensorFlow, noisily.

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


class Result(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test has its own working folder, cache and gin state."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("D4RL_DATASET_DIR", str(tmp_path / "d4rl"))
    monkeypatch.setenv("PIP_NO_INDEX", "1")  # `download` may ask pip for ROMs.
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(remote, "SECONDS_BEFORE_RETRIES", (0, 0, 0))
    gin.clear_config()


@pytest.fixture
def device():
    selected = backend.select_device(0 if ON_GPU else None)
    assert selected.is_gpu == ON_GPU
    with selected.as_default():
        yield selected


@pytest.fixture
def command(capfd):
    """Runs `batch-rl` in this process, which spares each test TensorFlow's import."""
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

    def run(*arguments):
        gin.clear_config()
        capfd.readouterr()
        try:
            return Result(cli.main(arguments), *capfd.readouterr())
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)

    return run


@pytest.fixture
def succeed(command):
    def run(*arguments):
        result = command(*arguments)
        assert result.code == 0, result.err
        return result

    return run


@pytest.fixture
def train(succeed):
    return lambda *flags: succeed("train", *flags)


@pytest.fixture
def record(succeed):
    return lambda *flags: succeed("record", *flags)


@pytest.fixture
def as_json(command):
    """Gives what a data command prints with --json."""

    def run(*arguments):
        result = command(*arguments, "--json")
        assert result.code == 0, result.err
        return json.loads(result.out)

    return run


@pytest.fixture
def failure(command):
    """Gives the short message with which a command refuses."""

    def run(*arguments):
        result = command(*arguments)
        assert result.code != 0
        message = result.err[result.err.index("error: ") :]
        assert len(message) < 800
        return message

    return run


@pytest.fixture
def refusal(failure):
    return lambda *flags: failure("train", *flags)


@pytest.fixture
def server(tmp_path):
    """Serves the test's folder on loopback."""
    with WebServer(tmp_path) as running:
        yield running


@pytest.fixture
def pong_logs(tmp_path):
    """A copy of the recorded `replay_logs`, free to damage."""
    return shutil.copytree(PONG / "replay_logs", tmp_path / "data/replay_logs")


@pytest.fixture(scope="session")
def original(tmp_path_factory):
    """A run folder of the original quantile agent."""
    folder = tmp_path_factory.mktemp("rate=[1]")
    with tarfile.open(RECORDED / "tf1_run.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return shutil.move(folder / "tf1_run", folder / "rate=[1]")
