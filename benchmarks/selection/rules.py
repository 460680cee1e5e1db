"""How well each rule chooses, from the rows that tables.py and checkpoints.py write.

python benchmarks/selection/rules.py docs/results/selection_*.csv
"""

import sys

import pandas as pd

RULES = {
    "last checkpoint": "updates",
    "peak of dataset_q": "dataset_q",
    "fitted Q": "fqe_value",
    "doubly robust": "doubly_robust_value",
}
_OF_INTERVALS = [f"{a}_{b}" for a in ("fqe", "doubly_robust") for b in ("value", "low", "high")]


def regret(rows: pd.DataFrame, key: str) -> float:
    """What the rule's choice scores below the best. A tie takes the mean, as a coin would."""
    chosen = rows if rows[key].isna().all() else rows[rows[key] == rows[key].max()]
    return float(rows["score"].max() - chosen["score"].mean())


def measure(rows: pd.DataFrame, key: str) -> dict[str, float]:
    """Of one dataset. Regrets are shares of the range of its checkpoints' scores."""
    span = rows["score"].max() - rows["score"].min()
    in_runs = [regret(run, key) for _, run in rows.groupby("method")]
    return {
        "rank correlation": rows[key].corr(rows["score"], method="spearman"),
        "regret in the grid": regret(rows, key) / span,
        "regret in a run": sum(in_runs) / len(in_runs) / span,
    }


def first_in_a_report(rows: pd.DataFrame) -> pd.Series:
    """The checkpoint that heads the ranking, by the rule of `report`."""
    rows = rows.assign(is_judged=rows["against_data"] != "unknown")
    by_merit = rows.sort_values(["is_recommended", "is_judged", "fqe_value"], ascending=False)
    one_of_each_run = by_merit.drop_duplicates("method")
    return one_of_each_run.sort_values(["is_judged", "fqe_value"], ascending=False).iloc[0]


def trust(rows: pd.DataFrame) -> dict[str, object]:
    found: dict[str, object] = {"checkpoints": len(rows)}
    for name in ("fqe", "doubly_robust"):
        known = rows.dropna(subset=["discounted", f"{name}_low"])
        is_covered = known["discounted"].between(known[f"{name}_low"], known[f"{name}_high"])
        found[f"{name} covers"] = f"{is_covered.sum()} of {len(known)}"
    for verdict in ("better", "worse", "unclear", "unknown"):
        given = rows[rows["against_data"] == verdict]
        found[verdict] = f"{len(given)} ({(given['score'] > given['data_score']).sum()} are better)"
    runs = [run for _, run in rows.groupby("method") if run["is_recommended"].any()]
    span = rows["score"].max() - rows["score"].min()
    regrets = pd.Series([regret(run, "is_recommended") / span for run in runs])
    found["recommends"] = f"{len(runs)} of {rows['method'].nunique()}, regret {regrets.mean():.2f}"
    first = first_in_a_report(rows)
    found["report's first"] = (
        f"{first['method']}, regret {(rows['score'].max() - first['score']) / span:.2f}"
    )
    return found


def main(*files: str) -> None:
    found = pd.concat(map(pd.read_csv, files))
    # Rows on images have no intervals.
    found = found.reindex(columns=found.columns.union(_OF_INTERVALS))
    datasets = dict(list(found.groupby("dataset")))
    for rule, key in RULES.items():
        table = pd.DataFrame({name: measure(rows, key) for name, rows in datasets.items()}).T
        print(f"{rule}\n{table.round(2).to_string()}\n")
    print(pd.DataFrame({name: trust(rows) for name, rows in datasets.items()}).T.to_string())


if __name__ == "__main__":
    main(*sys.argv[1:])
