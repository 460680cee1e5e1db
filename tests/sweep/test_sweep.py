"""`sweep`, with real processes and a real Ray cluster on loopback."""

import contextlib
import json
import os
import re
import secrets
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import gin
import psutil
import pytest
from helpers import PONG, ROOT, TINY, assert_same_run, metrics_of, overriding

from batch_rl import analysis
from batch_rl.sweep import grid, planning, pools, reporting, running, worker

SWEEP = ["sweep", "sweep.toml", "--base_dir=runs", "--data_dir=data", "--noestimate"]
WEIGHT = "FixedReplayQuantileAgent.minq_weight"
EVALUATED = {"FixedReplayRunner.evaluation_steps": 2}


def sweep_file(text, bindings=EVALUATED):
    lines = [f"{name} = {value!r}" for name, value in (TINY | bindings).items()]
    head = f'gin_files = ["configs/quantile_base.gin"]\ngin_bindings = {json.dumps(lines)}\n'
    Path("sweep.toml").write_text(f'games = ["Pong"]\n{head}{text}')


@pytest.fixture
def data():
    for number in "12":
        shutil.copytree(PONG, f"data/Pong/{number}")


def test_axes_cross_or_zip_and_a_dry_run_starts_nothing(command):
    text = f"""data_runs = [1, 2]
seeds = [7, 8]
zip = [["seeds", "data_runs"]]
[bindings]
{WEIGHT} = [1, 4.0]
"FixedReplayQuantileAgent.tf_device" = ["None"]
"""
    sweep_file(text)
    Path("sweep.toml").write_text(Path("sweep.toml").read_text(), "utf-8-sig", newline="\r\n")
    assert command("sweep", "sweep.toml", "--count").out == "4\n"
    gin.parse_config(f"{WEIGHT} = 9")
    planned = analysis.sweep("sweep.toml", "runs", data_dir="data", dry_run=True, estimate=False)
    assert gin.query_parameter(WEIGHT) == 9
    assert [str(folder.relative_to(Path("runs").absolute())) for folder in planned.run_folders] == [
        f"minq_weight={weight},tf_device=None/Pong/{replicate}"
        for weight in (1, 4.0)
        for replicate in ("data_1_seed_7", "data_2_seed_8")
    ]
    result = command(*SWEEP, "--dry_run")
    last = shlex.split(result.out.splitlines()[-1])
    assert {
        "--seed=8",
        f"--replay_dir={Path('data/Pong/2').absolute()}",
        f"--gin_bindings={WEIGHT} = 4.0",
    } < set(last)
    assert "2 data folder(s) cannot be used" in result.err
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("seed = [1]", "Did you mean seeds"),
        ("seeds = 3", "seeds must be a list"),
        ("seeds = [1, 1]", "repeated"),
        ("seeds = [1,", "not TOML"),
        ("seeds = [1, 2]\ndata_runs = [1]\nzip = [['seeds', 'data_runs']]", "data_runs has 1"),
        ("zip = [['sedes']]", "not an axis"),
        (f"[bindings]\n{WEIGHT} = [1]\nseeds = [1]", "before any [table]"),
        (f"[bindings]\n{WEIGHT} = [1, -1]", "minq_weight=-1/Pong/seed_0: FixedReplayQuantileAgent"),
        ("[bindings]\nFixedReplayQuantileAgent.gama = [1]", "Did you mean gamma"),
        (f"seeds = {list(range(200))}\ndata_runs = {list(range(200))}", "more than 10,000"),
        ("data_runs = [3]", "data/Pong/3"),
        ("report_by = 'gamma'", "not every job binds"),
        ("report_measure = 'first'", "report_measure must be"),
        ("[variants.a]\ntrain_on = 'all_games'", "needs several Atari games"),
        ("[variants.a]\ninit_from = 'a'", "has no init_from itself"),
        ("[record]\ngin_files = ['configs/baselines/random.gin']", "needs games and data_runs"),
        ("data_runs = [1]\n[record]\ngin_bindings = ['PQNAgent.gama = 1']", "Did you mean gamma"),
        ("report_at_updates = [2]", "an iteration has 5"),
        (f"bindings.{WEIGHT} = [1]\n[variants.a]\ngin_bindings = ['{WEIGHT}=0']", "would override"),
    ],
)
def test_a_mistake_stops_it_before_any_job(failure, text, expected):
    sweep_file(text)
    assert expected in failure(*SWEEP)
    assert not Path("runs").exists()


@pytest.mark.slow
def test_a_variant_that_cannot_update_stops_it_before_any_job(failure, data):
    Path("flipping.py").write_text(
        "import dataclasses, gin\nfrom batch_rl.extensions import Transform\n"
        "@gin.configurable\n@dataclasses.dataclass(frozen=True)\nclass Flip(Transform):\n"
        "    def __call__(self, batch, noise): return batch.observaton\n"
    )
    bindings = ["import flipping", "FixedReplayQuantileAgent.transforms = [@Flip()]"]
    sweep_file(f"data_runs = [1]\n[variants.mine]\ngin_bindings = {json.dumps(bindings)}")
    said = failure(*SWEEP)
    assert "fails in its first update" in said and 'flipping.py", line 6' in said
    assert not Path("runs").exists()


@pytest.mark.slow
def test_a_local_sweep_retries_reports_and_continues(command, failure, data):
    sweep_file("data_runs = [1, 2]")
    Path("data/Pong/2/replay_logs/add_count_ckpt.0.gz").write_bytes(b"?")
    result = command(*SWEEP, "--retries=1", "--cpus_per_job=1", "--estimate")
    assert re.match(r"2 job\(s\): 2 waiting.\nTime: about 0\.\d+ hours", result.out)
    assert result.code == 1 and "1 job(s) failed" in result.err
    assert result.err.count("data_2_seed_0 failed: ") == 2 and "add_count_ckpt.0.gz" in result.err
    assert Path("runs/report/report.html").exists()

    shutil.copytree(PONG, "data/Pong/2", dirs_exist_ok=True)
    assert command(*SWEEP, "--index=1").code == 0
    for path in Path("data").rename("other").glob("Pong/2/replay_logs/*.3.gz"):
        path.unlink()
    assert "data_2_seed_0 was trained with other data" in failure(
        *overriding(SWEEP, "--data_dir=other")
    )
    result = command(*SWEEP)
    assert result.code == 0 and "2 finished" in result.out and "(2) |" in result.out
    assert "from 0 to 1" in failure(*SWEEP, "--index=2")

    sweep_file("data_runs = [1, 2]", EVALUATED | {"FixedReplayRunner.num_iterations": 3})
    assert "2 waiting" in command(*SWEEP, "--dry_run").out
    sweep_file("data_runs = [1, 2]", EVALUATED | {WEIGHT: 2})
    assert "minq_weight was 1.0" in failure(*SWEEP)


@pytest.mark.slow
def test_seeds_that_share_a_process_give_the_runs_that_they_give_alone(succeed):
    shutil.copytree(PONG, "data/Pong")
    sweep_file("seeds = [1, 2, 3]")
    succeed(*SWEEP, "--seeds_per_job=2")
    commands = [
        json.loads(Path(f"runs/Pong/seed_{seed}/run.json").read_text())["starts"][0]["command"]
        for seed in (1, 2, 3)
    ]
    assert commands[0] == commands[1] and "--seeds=1,2" in commands[0]
    assert "--seed=3" in commands[2]
    assert "Seed 2: Iteration" in Path("runs/Pong/seed_2/train.log").read_text()
    succeed(*overriding(SWEEP, "--base_dir=alone"), "--index=1")
    assert_same_run(Path("runs/Pong/seed_2"), Path("alone/Pong/seed_2"))


def test_only_seeds_of_one_setting_and_dataset_can_share_a_process(data):
    def partners(text):
        sweep_file(text)
        first, *rest = planning.plan(grid.read("sweep.toml").cells, Path("runs"), "data")
        return [task.name for task in rest if first.can_train_with(task)]

    assert partners(f"seeds = [1, 2]\nbindings.{WEIGHT} = [1, 4]") == ["minq_weight=1/Pong/seed_2"]
    assert partners("seeds = [1, 2]\ndata_runs = [1, 2]") == []


def test_a_stored_sweeps_jobs_and_progress_open():
    failed, waiting = analysis.status(ROOT / "tests/samples/formats/sweep_v1")
    assert (failed["fraction"], failed["failure"]) == (0.25, "killed by signal 9")
    assert (waiting["state"], waiting["num_iterations"]) == ("waiting", 3)


def test_an_arrays_job_keeps_the_other_jobs_planned_iterations(data):
    sweep_file("data_runs = [1, 2]")
    for index in (0, 1):
        running.job_at(index, "sweep.toml", "runs", "data")
    assert [run["num_iterations"] for run in analysis.status("runs")] == [2, 2]


@pytest.mark.slow
@pytest.mark.parametrize(("variable", "expected"), [("", "jax"), ("tensorflow", "tensorflow")])
def test_importing_a_users_head_does_not_choose_the_back_end(variable, expected):
    """The import starts the back end, so this needs a process in which it has not started."""
    Path("own.gin").write_text("import batch_rl.extensions\ninclude 'configs/quantile_base.gin'")
    Path("sweep.toml").write_text('games = ["Pong"]\ngin_files = ["own.gin"]\nbackend = "jax"')
    printed = subprocess.check_output(
        [sys.executable, "-m", "batch_rl", *SWEEP, "--dry_run"],
        env=os.environ | {"KERAS_BACKEND": variable},
        text=True,
    )
    assert printed.splitlines()[-1].startswith(f"KERAS_BACKEND={expected} batch-rl train")


@pytest.mark.slow
def test_a_sweep_records_what_it_lacks_and_reports_each_share_apart(succeed, failure):
    Path("small.toml").write_text("""
        games = ["MinAtar/Breakout-v1"]
        data_runs = [4]
        gin_files = ["configs/minatar/cql.gin"]
        gin_bindings = [
            "FixedReplayRunner.num_iterations = 1",
            "FixedReplayRunner.training_steps = 40",
            "FixedReplayRunner.evaluation_steps = 100",
        ]
        bindings.WrappedFixedReplayBuffer.data_fraction = [0.5, 1.0]
        backend = "jax"
        cpus_per_job = 1
        report_by = "WrappedFixedReplayBuffer.data_fraction"
        report_measure = "last"

        [record]
        agent_name = "random"
        gin_bindings = [
            "LoggedRunner.num_iterations = 1",
            "LoggedRunner.training_steps = 1000",
            "LoggedRunner.evaluation_steps = 500",
        ]
    """)
    assert "First run: " in failure("sweep", "small.toml", "--index=0")
    assert "First, 1 online run(s)" in succeed("sweep", "small.toml", "--noestimate").out
    recording = Path("runs/small/data/MinAtar/Breakout-v1/4")
    assert json.loads((recording / "run.json").read_text())["seed"] == 4
    recorder = metrics_of(recording)[-1]["eval_average_return"]
    for share in ("data_fraction=0.5", "data_fraction=1.0"):
        (run,) = Path("runs/small", share).glob("*/*")
        score = metrics_of(run)[-1]["eval_average_return"]
        report = Path("runs/small/report", share)
        assert f"{score / recorder:.3f}" in (report / "tables/normalized_last.md").read_text()
        assert (report / "figures/values.png").exists()
    again = succeed("sweep", "small.toml").out
    assert "2 finished" in again and "online run" not in again


@pytest.mark.parametrize(
    ("cpus", "gpus", "expected"),
    [
        (None, None, ["3 with 4", "5 with 4"]),
        (None, 0.5, ["3 with 2", "5 with 2"] * 2),
        (8, 0.5, ["3 with 8"]),
        (None, 0, [" with 8"]),
        (3, 0, [" with 3"] * 2),
    ],
)
def test_jobs_share_the_cards_and_the_cores(monkeypatch, cpus, gpus, expected):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,4,5")
    monkeypatch.setattr(worker, "finds_gpu", lambda job: job["CUDA_VISIBLE_DEVICES"] != "4")
    monkeypatch.setattr("batch_rl.util.allocation.cores", lambda: 8)
    slots = pools.LocalPool(pools.Resources(cpus, gpus))._free
    shares = [f"{slot['CUDA_VISIBLE_DEVICES']} with {slot['OMP_NUM_THREADS']}" for slot in slots]
    assert shares == expected


@pytest.mark.slow
def test_a_card_that_the_back_end_cannot_use_leaves_all_cores_to_the_jobs(monkeypatch, capsys):
    Path("nvidia-smi").write_text("#!/bin/sh\necho GPU-0\n")
    Path("nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(Path().absolute()), prepend=os.pathsep)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    monkeypatch.setattr("batch_rl.util.allocation.cores", lambda: 8)
    assert pools.LocalPool(pools.Resources(cpus=1, gpus=None)).width == 8
    assert "cannot use 1 of this machine's 1 GPU(s)" in capsys.readouterr().err


FAULTY_PENALTY = """import dataclasses, gin, sys
from batch_rl.extensions import Penalty
@gin.configurable
@dataclasses.dataclass(frozen=True)
class Faulty(Penalty):
    def loss(self, context):
        if "worker" not in sys.argv[0]:  # It passes the sweep's trial.
            return context.step
        return context.step * float(context.step)  # It fails only when it is traced.
"""


@pytest.mark.slow
def test_a_jobs_warnings_and_its_exception_reach_the_screen(command, data, monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "jax")
    Path("faulty.py").write_text(FAULTY_PENALTY)
    penalties = "FixedReplayQuantileAgent.penalties = [@Faulty()]"
    Path("faulty.gin").write_text(f"import faulty\n{penalties}\n")
    variants = 'data_runs = [1]\n[variants.sound]\n[variants.faulty]\ngin_files = ["faulty.gin"]\n'
    sweep_file(variants, EVALUATED | {"FixedReplayQuantileAgent.tf_device": "/gpu:0"})
    result = command(*SWEEP, "--retries=0")
    assert result.err.count("which is not there. Using the CPU") == 1
    assert "Using the CPU" in Path("runs/report/notes.md").read_text()
    assert "failed: jax.errors.ConcretizationTypeError" in result.err


def test_a_shipped_sweep_file_is_found_unless_the_user_has_one_of_its_name(succeed, failure):
    name = "reproductions/cql_1pct.toml"
    assert succeed("sweep", name, "--count").out == "75\n"
    assert f"Did you mean {name}?" in failure("sweep", "reproductions/cql_1pc.toml", "--count")
    Path("reproductions").mkdir()
    Path(name).write_text("seeds = [1, 2]")
    assert succeed("sweep", name, "--count").out == "2\n"


@pytest.mark.parametrize(
    ("name", "fraction", "rule", "weight"),
    [
        ("1pct", 0.01, None, 4),
        ("1pct_authors_readme", 1000 / 1_000_000, None, 4),
        ("10pct", 0.1, None, 1),
        ("first_20pct", 0.2, "first", 0.5),
    ],
)
def test_the_reproductions(name, fraction, rule, weight):
    plan = grid.read(ROOT / f"reproductions/cql_{name}.toml")
    jobs = planning.plan(plan.cells, Path("runs"), "data")
    assert len(jobs) == 3 * 5 * 5
    trainings = [job.job for job in jobs]
    assert {(t.buffer.data_fraction, t.buffer.data_rule) for t in trainings} == {(fraction, rule)}
    assert [t.agent.minq_weight for t in trainings[::25]] == [0, 0, weight]
    assert plan.file.report_at_updates == [
        trainings[0].end_of_iteration(n - 1) for n in (200, 1000)
    ]
    assert all(job.datasets == (f"data/{job.job.game.name}/{job.cell.seed}",) for job in jobs)


@pytest.fixture
def cluster(monkeypatch):
    """Gives its address. It and its clients keep to loopback."""
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(32))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory(dir="/tmp") as home:  # Its sockets need short paths.
        # Without this file, Ray asks the clouds' metadata services where it runs.
        Path(home, "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
        monkeypatch.setenv("HOME", home)
        options = [f"--port={port}", f"--temp-dir={home}", "--num-cpus=1", "--num-gpus=0"]
        options += [
            "--include-dashboard=false",
            "--disable-usage-stats",
            "--node-ip-address=127.0.0.1",
        ]
        command = [Path(sys.executable).with_name("ray"), "start", "--head", "--block", *options]
        with open("ray.log", "w") as log:
            head = psutil.Popen(
                [*command, "--object-store-memory=100000000"],
                stdout=log,
                stderr=log,
                env=os.environ | {"PYTHONUNBUFFERED": "1"},
            )
        try:
            wait_for(lambda: "runtime started" in Path("ray.log").read_text(), head)
            yield f"127.0.0.1:{port}", head
        finally:
            for process in [*head.children(recursive=True), head] if head.poll() is None else []:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
            head.wait()


def wait_for(condition, process):
    deadline = time.monotonic() + 300
    while not (found := condition()):
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.05)
    return found


@pytest.mark.slow
def test_a_job_whose_ray_worker_is_killed_resumes(cluster, data):
    (address, head), run = cluster, Path("runs/Pong/data_1_seed_0")
    longer = {"FixedReplayRunner.num_iterations": 40}
    sweep_file("data_runs = [1]", EVALUATED | longer | {"FixedReplayRunner.evaluation_interval": 8})
    command = [sys.executable, "-m", "batch_rl", *SWEEP, f"--ray_address={address}"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as driver:
        try:
            wait_for(lambda: any(run.glob("checkpoints/*.npz")), driver)
            (job,) = (
                p
                for p in head.children(recursive=True)
                if "batch_rl.cli._sweep_worker" in p.cmdline()
            )
            job.parent().kill()
            out, err = driver.communicate(timeout=300)
        finally:
            driver.kill()
    assert driver.returncode == 0, err
    assert "WorkerCrashedError" in err and "finished, try 2" in out
    assert "Resuming from update" in (run / "train.log").read_text()
    assert len(metrics_of(run)) == 40 and Path("runs/report/report.html").exists()


def test_the_commands_bindings_outrank_the_files_but_no_axis(succeed, failure, data):
    sweep_file(f"data_runs = [1]\nbindings.{WEIGHT} = [4.0]")
    succeed(*SWEEP, "--index=0", "--gin_bindings=FixedReplayRunner.num_iterations=1")
    assert len(metrics_of(Path("runs/minq_weight=4.0/Pong/data_1_seed_0"))) == 1
    for axis in ("FixedReplayAgent.minq_weight", "create_atari_environment.game_name"):
        assert f"{axis}, which is an axis" in failure(*SWEEP, f"--gin_bindings={axis}=1")


def test_require_gpu_reaches_each_job_and_the_slurm_example_has_it(failure, data):
    sweep_file("data_runs = [1]")
    last_line = (ROOT / "examples/sweep.sbatch").read_text().splitlines()[-1]
    assert "--require_gpu" in shlex.split(last_line)
    assert "finds no /gpu:0" in failure(*SWEEP, "--require_gpu", "--index=0")
    assert "shows no GPU" in failure(*SWEEP, "--require_gpu")
    assert "contradicts" in failure(*SWEEP, "--require_gpu", "--gpus_per_job=0")
    assert not list(Path().glob("runs/**/metrics.jsonl"))


def test_a_variant_whose_settings_follow_the_game_is_one_method_in_the_report():
    Path("sweep.toml").write_text(f"""games = ["Pong", "Qbert"]
zip = [["games", "{WEIGHT}"]]
[variants.cql]
bindings.{WEIGHT} = [1, 4]
bindings.FixedReplayQuantileAgent.gamma = [0.9, 0.99]""")
    plan = grid.read("sweep.toml")
    names = {reporting._method(cell, plan.cells, plan) for cell in plan.cells}
    assert names == {("cql, gamma=0.9", True), ("cql, gamma=0.99", True)}
