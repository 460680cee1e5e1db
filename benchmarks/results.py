"""Takes the docs' tables and figures from a sweep's reports, and prints the tables of its page.

python benchmarks/results.py runs/minatar
python benchmarks/results.py runs/atari_small
python benchmarks/results.py runs/atari_small_tuning

Of any other sweep it takes only the scores, since its report has the tables.
"""

import shutil
import sys
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"
FRACTIONS = {0.01: "1%", 0.1: "10%", 1.0: "all"}
METHODS = {  # By a report's label: the name here, and the colour there.
    "CQL": ("CQL", "#0072B2"),
    "BC": ("Cloning", "#CC79A7"),
    "QR-DQN": ("QR-DQN", "#D55E00"),
    "REM": ("REM", "#009E73"),
}


def table(reports: Path, name: str) -> pd.DataFrame:
    """One table of each subset's report, end to end."""
    paths = {each: reports / f"data_fraction={each}/tables/{name}.csv" for each in FRACTIONS}
    found = {fraction: path for fraction, path in paths.items() if path.exists()}
    return pd.concat(pd.read_csv(path).assign(data_fraction=each) for each, path in found.items())


def draw(iqm: pd.DataFrame, path: Path) -> None:
    figure = Figure(figsize=(7, 3.2), dpi=150, layout="constrained")
    axes, fractions = figure.subplots(), iqm["data_fraction"].unique()
    for i, (label, (name, color)) in enumerate(METHODS.items()):
        rows = iqm[iqm["group"] == label]
        places = [place + 0.2 * (i - 1.5) for place in range(len(fractions))]
        errors = [rows["value"] - rows["low"], rows["high"] - rows["value"]]
        axes.bar(places, rows["value"], 0.18, yerr=errors, color=color, label=name)
    axes.axhline(1, color="gray", linestyle="dashed", linewidth=1)
    axes.text(-0.4, 1.03, "the DQN that made the data", color="gray", fontsize=9)
    axes.set_xticks(range(len(fractions)), [f"{FRACTIONS[each]} of the data" for each in fractions])
    axes.set(ylabel="score on MinAtar (IQM)")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, ncols=2, loc="upper left")
    figure.savefig(path)


def print_tables(runs: pd.DataFrame, iqm: pd.DataFrame) -> None:
    for fraction, of_fraction in runs.groupby("data_fraction"):
        print(f"\n| {FRACTIONS[fraction]} | {' | '.join(name for name, _ in METHODS.values())} |")
        for game, of_game in of_fraction.groupby("game"):
            scores = [of_game[of_game["method"] == label]["last"] for label in METHODS]
            digits = int(of_game["last"].abs().max() < 100)
            cells = [f"{each.mean():,.{digits}f} ± {each.std():,.{digits}f}" for each in scores]
            print(f"| {game} | {' | '.join(cells)} |")
        rows = iqm[iqm["data_fraction"] == fraction].set_index("group").loc[list(METHODS)]
        cells = [f"{row.value:.2f} [{row.low:.2f}, {row.high:.2f}]" for row in rows.itertuples()]
        print(f"| IQM | {' | '.join(cells)} |")


def main(sweep: Path) -> None:
    reports, scores = sweep / "report", DOCS / f"results/{sweep.name}.csv"
    if sweep.name not in ("minatar", "atari_small"):
        found = pd.concat(map(pd.read_csv, sorted(reports.rglob("tables/runs.csv"))))
        variants = found["folder"].str.partition("/")[0]
        found["method"] = found["group"] if sweep.name.endswith("_tuning") else variants
        found[["method", "game", "seed", "last"]].to_csv(scores, index=False, float_format="%.4g")
        return
    runs, aggregates = table(reports, "runs"), table(reports, "aggregates")
    runs["method"], iqm = runs["group"], aggregates[aggregates["statistic"] == "IQM"]
    columns = ["method", "data_fraction", "game", "seed", "last", "best"]
    runs[columns].to_csv(scores, index=False, float_format="%.4g")
    print_tables(runs, iqm)
    if sweep.name == "minatar":
        draw(iqm, DOCS / "images/minatar.png")
        curves = reports / "data_fraction=0.1/figures/learning_curves.png"
        shutil.copy(curves, DOCS / "images/minatar_learning_curves.png")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
