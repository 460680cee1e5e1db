"""`report`, on a stored run's record with returns that make the answers plain."""

import csv
import html.parser
import json
import os
import pickle
import re
import zlib
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT

from batch_rl import BatchRLError, analysis
from batch_rl.analysis.reports import charts, groups, runs, tables
from batch_rl.compat import dopamine_pickles
from batch_rl.runs import diagnoses

RECORD = (ROOT / "tests/samples/formats/run_v1/run.json").read_text()
WEIGHT = "FixedReplayQuantileAgent.minq_weight"


def ours(folder, returns, game="Pong", seed=0, bindings=(), every=100, **more):
    record = json.loads(RECORD) | {"game": game, "seed": seed} | more
    record["bindings"] |= {
        "atari_lib.create_atari_environment.game_name": game,
        "FixedReplayRunner.num_iterations": len(returns),
        "FixedReplayRunner.max_steps_per_episode": 27000,
        "FixedReplayQuantileAgent.epsilon_eval": 0.001,
        **dict(bindings),
    }
    Path(folder).mkdir(parents=True)
    Path(folder, "run.json").write_text(json.dumps(record))
    lines = [
        {"format_version": 1, "iteration": i, "updates": every * (i + 1)}
        | ({} if score is None else {"eval_average_return": score})
        for i, score in enumerate(returns)
    ]
    Path(folder, "metrics.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))


def originals(folder, returns, protocol=4):
    log = {
        f"iteration_{i}": {"eval_average_return": [np.float64(r)]} for i, r in enumerate(returns)
    }
    Path(folder, "logs").mkdir(parents=True, exist_ok=True)
    path = Path(folder, f"logs/log_{len(returns) - 1}")
    path.write_bytes(pickle.dumps(log, protocol))
    return path


def records(name):
    with open(f"out/tables/{name}.csv", newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def means(name):
    return {(r["game"], r["group"]): float(r["mean"]) for r in records(name) if r["runs"]}


def data_of(folder="data", contents=None, size=1000, **facts):
    """Its checksums are those of the folder's name, unless `contents` is given."""
    shard = {
        "rows": size,
        "transitions": size,
        "crc32": {"rewards": zlib.crc32((contents or folder).encode())},
    }
    own = {"folder": f"/{folder}/replay_logs", "transitions": size, "shards": {"0": shard}}
    return json.loads(RECORD)["data"] | own | facts


def notes(**options):
    return " ".join(analysis.report("runs", "out", **options).notes)


def test_a_whole_grid(command):
    for game, base in (("Pong", 0), ("Breakout", 10)):
        for seed in (0, 1):
            curve = np.array([0, 9, 1, 2, 3, 4, 5]) + base + 2 * seed
            # Neither a data run, nor a device, nor a setting newer than the run splits a group.
            same = {
                "FixedReplayQuantileAgent.tf_device": "/gpu:0",
                "FixedReplayQuantileAgent.dr3_weight": 0.0,
            }
            ours(f"runs/a/{game}/{seed}", curve.tolist(), game, seed, same if seed else {})
            ours(f"runs/b/{game}/{seed}", (curve - 5).tolist(), game, seed, {WEIGHT: 0.0})
    result = command("report", "runs/a", "runs", "--output_dir=out", "--measure=last5")
    assert "| Pong | 700 | 4.0 ± 1.4 (2) | -1.0 ± 1.4 (2) | -20.7 | 14.6 |" in result.out
    assert "Note:" not in result.out
    assert means("raw_last")["Breakout", "CQL"] == 16
    assert means("raw_best")["Breakout", "QR-DQN"] == 15
    assert means("normalized_last5")["Pong", "CQL"] == pytest.approx(24.7 / 35.3)
    (mean,) = [r for r in records("aggregates") if (r["group"], r["statistic"]) == ("CQL", "Mean")]
    assert float(mean["value"]) == pytest.approx((24.7 / 35.3 + 12.3 / 28.8) / 2)
    assert float(mean["low"]) == pytest.approx((23.7 / 35.3 + 11.3 / 28.8) / 2)
    assert [(r["x"], r["value"]) for r in records("improvement")] == [("CQL", "1.0")]
    for name in ("learning_curves", "aggregates", "profiles", "improvement"):
        assert Path(f"out/figures/{name}.png").read_bytes().startswith(b"\x89PNG")
        assert Path(f"out/figures/{name}.pdf").read_bytes().startswith(b"%PDF")
    links = re.findall(r'(?:src|href)="(.{0,5})', Path("out/report.html").read_text())
    assert links and all(link.startswith(("data:", "#")) for link in links)

    analysis.report("runs/a/Pong/0", "out")
    assert not Path("out/tables/improvement.csv").exists()
    assert records("aggregates")[0]["low"] == ""


def test_only_the_method_with_unusual_data_has_it_in_its_label():
    share = "WrappedFixedReplayBuffer.data_fraction"
    ours("runs/a", [1], bindings={share: 0.05})
    ours("runs/b", [2], bindings={share: 1.0, WEIGHT: 0.0})
    analysis.report("runs", "out")
    assert [group for _, group in means("raw_last")] == ["CQL, data_fraction=0.05", "QR-DQN"]


def test_a_game_without_published_scores_is_normalised_to_its_recorders(succeed):
    game = "MinAtar/Breakout-v1"
    for weight, score in ((0.0, 3), (0.5, 12), (2.0, 9)):
        for seed, recorder in enumerate((5, 7)):
            data = json.loads(RECORD)["data"] | {"folder": f"d{seed}", "recorder_return": recorder}
            returns = [0, score + 3 * seed]
            ours(f"runs/{weight}/{seed}", returns, game, seed, {WEIGHT: weight}, data=data)
    result = succeed("report", "runs", "--output_dir=out", "--measure=last")
    assert "Recorder" in result.out and "fewer than" not in result.out
    assert means("normalized_last")[game, "CQL, minq_weight=0.5"] == 13.5 / 6
    overall = {
        r["group"]: float(r["value"]) for r in records("aggregates") if r["statistic"] == "Mean"
    }
    assert overall["QR-DQN"] == 4.5 / 6
    assert Path("out/figures/weights.png").exists() and not Path("out/figures/values.png").exists()


def test_unequal_runs_are_compared_at_equal_updates():
    ours("runs/long", [1, 2, 3, 4, 50, 60])
    ours(
        "runs/short",
        [None, 5, None, 7],
        seed=1,
        bindings={WEIGHT: 4.0, "FixedReplayRunner.num_iterations": 9},
    )
    ours("runs/other_game", [1], "Carnival", rom_md5="stated")
    ours("runs/begun", [None])
    ours("runs/broken", [1])
    Path("runs/broken/run.json").write_text("{}")
    said = notes()
    assert means("raw_last5") == {
        ("Pong", "CQL, minq_weight=1"): 3,
        ("Pong", "CQL, minq_weight=4"): 6,
        ("Carnival", "CQL, minq_weight=1"): 1,
    }
    for expected in [
        "from 400 to 600 updates",
        "only the 2 evaluation(s)",
        "unfinished: runs/short",
        "runs/begun has no evaluation",
        "runs/broken/run.json is damaged",
        "no run of Carnival",
        "one run of Pong",
        "aggregates leave out Carnival",
    ]:
        assert expected in said
    assert "fewer than five evaluations to average: 1 in Carnival, 2 in Pong" in (
        Path("out/tables/raw_last5.tex").read_text()
    )
    assert "Over Pong at 400 updates" in Path("out/tables/aggregates.tex").read_text()
    assert "from 500 updates on: runs/other_game, runs/short" in notes(updates=500)
    assert means("raw_best") == {("Pong", "CQL"): 50}
    with pytest.raises(BatchRLError, match="no run to report"):
        notes(updates=601)


def test_code_sets_groups_apart_and_a_copy_is_no_replicate():
    for folder, digest in (("a", "1" * 64), ("b", "2" * 64), ("b_copy", "2" * 64)):
        ours(f"runs/{folder}", [1], code_sha256={"mine": digest})
    assert "not independent replicates: runs/b, runs/b_copy" in notes()
    assert [group for _, group in means("raw_last")] == ["CQL, code=11111111", "CQL, code=22222222"]


def test_the_originals_logs():
    originals("runs/alpha/4/Pong/1", [1, 2])
    originals("runs/alpha/4/Pong/2", [1, 4], protocol=2)
    originals("runs/alpha/4/Pong/2", [1, 4, 9]).write_bytes(b"\x80\x04cut")
    originals("runs/alpha/1/Pong/1", [1, 7])
    originals("runs/rem_ms_pacman_seed3", [4])
    originals("runs/rem_MsPacmanNoFrameskip-v4_2", [6])
    originals("runs/nameless", [5])
    said = notes()
    assert means("raw_last") == {
        ("Pong", "runs/alpha/4 (original)"): 3,
        ("Pong", "runs/alpha/1 (original)"): 7,
        ("MsPacman", "runs/rem (original)"): 5,
    }
    assert records("raw_last")[0]["updates"] == "62500"
    assert "The one before it is used" in said and "runs/nameless names no game" in said
    analysis.report(
        ["runs/alpha/4/Pong", "runs/alpha/1/Pong", "runs/nameless"], "out", game="qbert"
    )
    assert means("raw_last") == {
        ("Pong", "alpha/4 (original)"): 3,
        ("Pong", "alpha/1 (original)"): 7,
        ("Qbert", "nameless (original)"): 5,
    }


def test_the_originals_methods_stay_apart_wherever_their_folders_lie(tmp_path, monkeypatch):
    folders = tmp_path / "cql/Pong/1", tmp_path / "dqn/Pong/2"
    for score, folder in enumerate(folders):
        originals(folder, [score])
    Path("paper").mkdir()
    monkeypatch.chdir("paper")
    analysis.report(folders, "out")
    assert means("raw_last") == {("Pong", "cql (original)"): 0, ("Pong", "dqn (original)"): 1}


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("made",)


@pytest.mark.parametrize("value", [MakesAFolder(), np.array([{}]), np.str_("a"), "text"])
def test_a_log_holds_only_plain_numbers(value):
    path = originals("run", [1])
    path.write_bytes(pickle.dumps({"iteration_0": {"eval_average_return": [value]}}))
    with pytest.raises(BatchRLError, match="not a log of Dopamine's"):
        dopamine_pickles.returns(path)
    assert not Path("made").exists()


def test_names_stay_text():
    name = r"=<b>a|b & $x^$ 5%_\input{y}"
    originals(Path(name, "Pong"), [1])
    analysis.report(name, "out", title=name)

    class Page(html.parser.HTMLParser):
        text = ""

        def handle_starttag(self, tag, _):
            assert tag != "b"

        def handle_data(self, data):
            self.text += data

    (page := Page()).feed(Path("out/report.html").read_text())
    assert f"{name} (original)" in page.text
    assert records("raw_last")[0]["group"] == f"'{name} (original)"
    assert r"=\<b\>a\|b \& \$x^\$ 5%\_\\input{y}" in Path("out/tables/raw_last.md").read_text()
    latex = r"=\textless{}b\textgreater{}a\textbar{}b \& \$x"
    latex += r"\textasciicircum{}\$ 5\%\_\textbackslash{}input\{y\}"
    assert latex in Path("out/tables/raw_last.tex").read_text()
    assert tables.markdown_text("minq_weight\n_a_") == r"minq_weight \_a\_"


def test_nothing_to_report(failure):
    Path("empty").mkdir()
    assert "empty holds no run.json" in failure("report", "empty", "--output_dir=out")
    assert "none is not a folder" in failure("report", "none", "--output_dir=out")
    assert "Give RUNS" in failure("report", "--output_dir=out")


def test_a_method_has_the_given_name_or_its_heads_and_keeps_its_colour(succeed):
    def colours():
        return {
            n: c
            for c, n in re.findall(r'(#\w{6})"></span>([^<]*)', Path("out/report.html").read_text())
        }

    head = {"FixedReplayCustomAgent.head": "@heads.MunchausenHead()"}
    ours("runs/weight=4/mine", [1])
    ours("runs/other", [2], bindings=head, agent="FixedReplayCustomAgent")
    ours("runs/plain", [3], bindings={WEIGHT: 0.0})
    succeed("report", "runs", "Ours=runs/weight=4", "QR-DQN=runs/plain", "--output_dir=out")
    assert means("raw_last") == {
        ("Pong", "Ours"): 1,
        ("Pong", "Munchausen"): 2,
        ("Pong", "QR-DQN"): 3,
    }
    before = colours()
    analysis.report({"Ours": "runs/weight=4", "": ["runs/plain"]}, "out")
    assert colours() == {name: before[name] for name in ("Ours", "QR-DQN")}
    assert "CQL" in succeed("report", "runs/weight=4", "--output_dir=out").out


def test_the_datas_return_is_shown_where_it_is_a_score():
    for seed, (game, clipped) in enumerate([("Pong", True), ("Pong", True), ("Qbert", True)]):
        data = data_of(f"{game}/{seed}", mean_return=-3.0 - seed, returns_are_clipped=clipped)
        ours(f"runs/{seed}", [1], game, seed, data=data)
    assert "own return is not shown for Qbert" in notes()
    for table, expected in (("raw_last", -3.5), ("normalized_last", 17.2 / 35.3)):
        (record,) = [r for r in records(table) if r["group"] == "Data"]
        assert (record["game"], float(record["mean"])) == ("Pong", pytest.approx(expected))


def test_reference_scores_give_any_game_an_iqm_with_an_interval(succeed, failure):
    for seed, score in enumerate((120, 220, 320, 420)):
        ours(f"runs/{seed}", [score], "CartPole-v1", seed, data=data_of(mean_return=70.0))
    succeed("report", "runs", "--output_dir=out", "--reference=CartPole-v1=20:520")
    ours_, of_data = [r for r in records("aggregates") if r["statistic"] == "IQM"]
    assert float(ours_["low"]) < float(ours_["value"]) == pytest.approx(0.5)
    assert (of_data["group"], float(of_data["value"])) == ("Data", 0.1)
    assert "GAME=LOW:HIGH" in failure("report", "runs", "--output_dir=out", "--reference=500")
    assert "lower first" in failure("report", "runs", "--output_dir=out", "--reference=a=5:5")


@pytest.mark.parametrize(
    ("change", "is_alike"),
    [
        ({}, True),
        ({"every": 100}, False),
        ({"data": data_of(rule="episodes", fraction=0.01, rows=5000)}, False),
        ({"bindings": {"FixedReplayQuantileAgent.epsilon_eval": 0.2}}, False),
    ],
)
def test_published_scores_stand_only_beside_runs_like_theirs(change, is_alike):
    like_theirs = {
        "data": data_of(rule="episodes", fraction=0.01, rows=500_321),
        "every": 12_500_000,
    }
    ours("runs/a", [1], "Breakout", **like_theirs | change)
    said = notes()
    published = {r["group"]: r["mean"] for r in records("raw_best") if "d3rlpy" in r["group"]}
    assert published == ({"d3rlpy's CQL": "89.8", "d3rlpy's QR-DQN": "9.0"} if is_alike else {})
    assert ("epsilon_eval is 0.2, not 0.001" in said) == ("bindings" in change)


def test_datasets_are_replicates_only_if_they_are_runs_of_one_set_up():
    for seed, (folder, facts) in enumerate(
        [
            ("dqn/Pong/1", {}),
            ("dqn/Pong/2", {}),
            ("humans", {}),
            ("monday", {"set_up": "abc"}),
            ("tuesday", {"set_up": "abc"}),
            ("own/1", {"set_up": "def"}),
            ("own/2", {"set_up": "ghi"}),
        ]
    ):
        ours(f"runs/{seed}", [seed], seed=seed, data=data_of(folder, **facts))
    notes()
    found = {
        group.partition("data_name=")[2]: mean for (_, group), mean in means("raw_last").items()
    }
    assert found == {"dqn": 0.5, "humans": 2, "monday": 3.5, "1": 5, "2": 6}


def test_no_folder_is_skipped_in_silence():
    ours("runs/good", [1])
    Path("runs/lost/checkpoints").mkdir(parents=True)
    Path("nothing").mkdir()
    said = " ".join(analysis.report(["runs", "nothing", "runs/good"], "out").notes)
    assert "runs/lost looks like a run" in said and "nothing holds no run.json" in said
    assert "good" not in said


def test_latex_has_the_best_in_bold_a_label_and_no_advice():
    for seed in (0, 1):
        ours(f"runs/a{seed}", [-4 - seed], seed=seed)
        ours(f"runs/b{seed}", [-9], seed=seed, bindings={WEIGHT: 0.0})
    notes()
    scores, overall = (Path(f"out/tables/{n}.tex").read_text() for n in ("raw_last", "aggregates"))
    assert re.findall(r"boldmath (.*?)}", scores) == [r"$-$4.5 $\pm$ 0.7 (2)"]
    assert r"\label{tab:raw_last}" in scores
    assert [line.count("boldmath") for line in overall.splitlines() if "{[}" in line] == [4, 0]
    assert "too narrow" in Path("out/tables/aggregates.md").read_text() and "narrow" not in overall


@pytest.mark.parametrize(
    ("first", "second", "are_pooled"),
    [
        (data_of("a", "same"), data_of("moved", "same"), True),
        (data_of("a", "x", seed=0), data_of("a", "y", seed=1), True),
        (data_of("Pong/1"), data_of("Pong/2", size=1100), True),
        (data_of("a", "monday's"), data_of("a", "tuesday's"), False),
        (data_of("noise/10"), data_of("noise/50"), False),
        (data_of("Pong/1"), data_of("Pong/2", size=50), False),
        (data_of("a", set_up="x"), data_of("b", size=300, set_up="x"), False),
        (data_of(mixed_with=[data_of("b")]), data_of(mixed_with=[data_of("c")]), False),
        (data_of(), data_of(began_on_early_rewards=True), False),
        (
            {"folder": "/f", "transitions": 9, "crc32": {"a": 1}},
            {"folder": "/f", "transitions": 9, "crc32": {"a": 2}},
            False,
        ),
    ],
)
def test_runs_on_different_data_are_not_seeds_of_one_group(first, second, are_pooled):
    ours("runs/0", [1], seed=0, data=first)
    ours("runs/1", [3], seed=1, data=second)
    found = groups.of(runs.find([runs.Root(Path("runs"))], None, []))
    assert len({group.label for group in found}) == (1 if are_pooled else 2)


def test_by_default_a_short_run_is_judged_by_its_end_and_a_long_one_by_its_last_five():
    ours("runs/slow_but_better", [0, 0, 0, 10, 20])
    ours("runs/fast", [12] * 5, bindings={WEIGHT: 0.0})
    assert "| 20.0 (1) | 12.0 (1) |" in analysis.report("runs", "out").headline
    ours("long/run", list(range(1, 21)))
    assert "| 18.0 (1) |" in analysis.report("long", "out").headline


def test_a_name_makes_one_method_whose_differences_stand_under_the_table(succeed):
    for seed in (0, 1):
        for game, weight in (("Pong", 4.0), ("Qbert", 0.5), ("Asterix", 0.5)):
            ours(f"runs/z/{game}/{seed}", [seed], game, seed, {WEIGHT: weight})
            data = data_of(f"{game}{seed if game == 'Pong' else ''}")
            ours(f"runs/a/{game}/{seed}", [5], game, seed, {WEIGHT: 0.0}, data=data)
    result = succeed("report", "cql (λ=4/8)=runs/z", "qr_dqn=runs/a", "--output_dir=out")
    assert "| Game | Updates | cql (λ=4/8) | qr_dqn | Random |" in result.out
    assert [r["group"] for r in records("aggregates")][::4] == ["cql (λ=4/8)", "qr_dqn"]
    assert "no run of" not in result.out
    for file in ("tables/raw_last.md", "tables/aggregates.md", "report.html"):
        text = Path("out", file).read_text()
        assert "minq_weight is 0.5 in Asterix, Qbert; 4 in Pong." in text
        assert re.search(r"qr_dqn: data_name is .*Pong0 or Pong1 in Pong", text)
    assert r"\raggedright cql" in Path("out/tables/raw_last.tex").read_text()


@pytest.mark.parametrize(
    "text",
    [
        "method,game,seed,score\nTheirs,Pong,1,10.5\nTheirs,Pong,2,12.5\nTheirs,Krull,1,9\n",
        "﻿Score;Seed;Game;Method\r\n10,5;1;pong;Theirs\r\n12,5;2;ALE/Pong-v5;Theirs\r\n9;1;Krull;Theirs",
    ],
)
def test_external_scores_stand_beside_ours_and_are_marked(succeed, text):
    for seed in (0, 1):
        ours(f"runs/{seed}", [1, seed], seed=seed, data=data_of(mean_return=-3.0))
    Path("theirs.csv").write_text(text, newline="")
    said = succeed("report", "runs", "--scores=theirs.csv", "--output_dir=out").out
    assert "| CQL | Theirs (external) | Data |" in said and "| 11.5 ± 1.4 (2) | -3.0 |" in said
    assert "not measured here" in said and "external scores of Krull" in said
    assert [(r["x"], r["value"]) for r in records("improvement")] == [("Theirs (external)", "1.0")]
    assert {r["group"] for r in records("runs")} == {"CQL"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("method,game,score\nA,Pong,1\n", "no column 'seed'"),
        ("method,game,seed,score\nA,Pong,1,1\nA,pong,1,2\n", "second score for A in Pong"),
        ("method,game,seed,score\nA,Pong,1,1\nA,Pong,2,n/a\n", "It must be a number"),
    ],
)
def test_a_bad_table_of_scores_is_refused(failure, text, expected):
    ours("runs/0", [1])
    Path("theirs.csv").write_text(text)
    assert expected in failure("report", "runs", "--scores=theirs.csv", "--output_dir=out")
    assert not Path("out").exists()


def test_eight_methods_have_okabe_and_itos_eight_colours():
    labels = ["CQL", "CQL (demo)", "BC", *(f"Mine {i}" for i in range(5))]
    found = charts.styles([groups.Group(label, {}, []) for label in labels])
    okabe_ito = {"#E69F00", "#56B4E9", "#009E73", "#F0E442", "#0072B2", "#D55E00", "#CC79A7"}
    assert {style.color for style in found.values()} == okabe_ito | {"#333333"}
    assert found["CQL"] == ("#0072B2", "solid")


def test_a_report_names_no_path_outside_its_folders(tmp_path, monkeypatch):
    home = tmp_path / "home/alice"
    monkeypatch.setenv("HOME", str(home))
    folders = home / "my runs", tmp_path / "scratch/alice/my runs"
    origin = {"path": f"{home}/first/checkpoints/a.npz", "weights_sha256": "0"}
    for seed, folder in enumerate(folders):
        data = data_of(f"{home if seed else '/alice and bob/data'}/Pong/{seed}"[1:])
        weights = origin | {"path": f"{origin['path']}{seed}"}
        ours(
            folder / "cql",
            [1],
            seed=seed,
            data=data,
            initial_weights=weights,
            bindings={"Mine.file": f"{folder}/w.npy"},
        )
        (folder / "lost/checkpoints").mkdir(parents=True)
        (folder / "cql/train.log").write_text(
            f"warning: cannot cache in {home}/.cache/a.tiles.\n"
            "warning: /alice and bob/data/Pong/0 is short.\n"
        )
    originals(home / "old/Pong/1", [1])
    (home / "paper").mkdir()
    monkeypatch.chdir(home / "paper")
    analysis.report([*folders, "../old"], "out")
    written = [path for path in Path("out").rglob("*.*") if path.suffix not in (".png", ".pdf")]
    text = "".join(path.read_text() for path in written)
    assert "file=w.npy" in text and "alice" not in text and tmp_path.name not in text
    assert {(r["folder"], r["data"]) for r in records("runs")} >= {("home/my runs/cql", "Pong/0")}
    assert "scratch/my runs/lost looks like a run" in text and "cache in a.tiles" in text
    assert "warned: Pong/0 is short." in text and "bob" not in text


def test_without_evaluations_the_boldest_policy_stands_beside_the_safest(monkeypatch):
    def checkpoint(value, *doubts):
        fqe = {"value": value, "low": value - 1, "high": value + 1}
        return {"updates": 100, "score": value, "fqe": fqe, "doubts": doubts, "against_data": "?"}

    ranked = {"copy": [checkpoint(1)], "bold": [checkpoint(9, "it leaves the data"), checkpoint(0)]}
    for name in ranked:
        unevaluated = {"FixedReplayRunner.evaluation_steps": 0}
        ours(f"runs/{name}", [None], bindings=unevaluated, data=data_of(observation_shape=[3]))
    found = {"recommended": None, "data_return": {"value": 0.5}}
    monkeypatch.setattr(diagnoses, "read", lambda run: found | {"ranking": ranked[run.path.name]})
    monkeypatch.setattr(diagnoses, "is_current", lambda *_: True)
    assert "it leaves the data" in analysis.report("runs", "out").headline
    assert [(r["choice"], r["folder"], r["estimate"]) for r in records("choices")] == [
        ("Safest", "runs/copy", "1"),
        ("Highest estimate", "runs/bold", "9"),
    ]


def test_latex_spells_out_greek_and_tells_of_what_pdflatex_lacks():
    ours("runs/a", [1])
    assert not any("LaTeX" in note for note in analysis.report({"Zoë λ≥1": "runs"}, "out").notes)
    assert r"Zoë $\lambda$$\geq$1" in Path("out/tables/raw_last.tex").read_text()
    assert "has 随, which pdfLaTeX" in analysis.report({"随": "runs"}, "out").notes[-1]
