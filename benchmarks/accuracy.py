"""AUPR, AUROC and time of every network method, beside Pearson and a GENIE3-style forest.

python -m benchmarks.accuracy [--forest FOLDER] [--no-times]

The forest takes about a quarter of an hour on one core, so it is run only with --forest, and kept in that folder.
Every time is for one thread.
"""

import argparse
from pathlib import Path

import dask
import numpy as np
import pandas as pd
import threadpoolctl
from sklearn.metrics import average_precision_score, roc_auc_score

import xshrink as xs
from benchmarks.accuracy_data import HELD_OUT, SEARCHED, TREES, case, kept_forest
from benchmarks.harness import at_least, best_of, faster

OURS, FOREST = "`regulatory_scores`", f"Forest, {TREES} trees"
METHODS = {
    "Pearson": lambda x, _: xs.shrink_covariance(x, shrinkage=0).correlation(),
    "Partial correlation": lambda x, _: xs.shrink_covariance(x).partial_correlation(),
    "Conditional test (network)": lambda x, r: xs.partial_correlation_network(x, regulators=r),
    "Empirical test (network)": lambda x, r: xs.partial_correlation_network(x, regulators=r, test="empirical"),
    "Mutual information": lambda x, _: xs.mutual_information(x),
    "CLR": lambda x, _: xs.mutual_information(x).clr(),
    "ARACNE (network)": lambda x, r: xs.aracne(x, regulators=r),
    OURS: lambda x, r: xs.regulatory_scores(x, regulators=r),
}


def method_row(method, data, timed):
    def compute():
        result = method(data.x, data.regulators)
        if isinstance(result, xs.GeneMatrix):
            result.sel(data.regulators or data.x["gene"], data.x["gene"])
        return result

    scores = compute().score(data.known, regulators=data.regulators)
    return scores["aupr"], scores["auroc"], best_of(compute, warm_up=False) if timed else np.nan, scores["chance"]


def forest_row(name, data, folder):
    scores, seconds = kept_forest(name, folder)
    genes = data.x.get_index("gene")
    rows, truth = pd.Index(data.regulators or genes), np.zeros(scores.shape, bool)
    truth[rows.get_indexer(data.known["regulator"]), genes.get_indexer(data.known["target"])] = True
    scored = np.not_equal.outer(rows.to_numpy(), genes.to_numpy())
    truth, scores = truth[scored], scores[scored]
    return average_precision_score(truth, scores), roc_auc_score(truth, scores), seconds, truth.mean()


def show(results, timed):
    columns = {
        "DREAM4 1-3": SEARCHED[:3],
        "E. coli": ["ecoli_m3d"],
        "DREAM4 4, held out": HELD_OUT[:1],
        "DREAM4 5, held out": HELD_OUT[1:2],
        "Kinetic, held out": HELD_OUT[2:],
        "DREAM4, all five": SEARCHED[:3] + HELD_OUT[:2],
    }
    means = {
        method: {title: np.mean([rows[name] for name in names], axis=0) for title, names in columns.items()}
        for method, rows in results.items()
    }
    table = [["Method", *columns] + ["E. coli, seconds"] * timed]
    table += [["---"] * len(table[0]), ["Chance", *(f"{row[3]:.3f} / 0.500" for row in means[OURS].values())]]
    for method, rows in means.items():
        table.append([method, *(f"{row[0]:.3f} / {row[1]:.3f}" for row in rows.values())])
        table[-1] += [f"{rows['E. coli'][2]:.3g}"] * timed
    print("\n".join(f"| {' | '.join(line)} |" for line in table))
    if FOREST in means:
        for title in "DREAM4, all five", "E. coli":
            at_least(f"AUPR on {title}, against the forest", means[OURS][title][0], round(means[FOREST][title][0], 4))
        if timed:
            faster("regulatory_scores on E. coli", means[OURS]["E. coli"][2], FOREST, means[FOREST]["E. coli"][2], 100)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--forest", type=Path)
    parser.add_argument("--no-times", dest="timed", action="store_false")
    options, cases = parser.parse_args(), {name: case(name) for name in SEARCHED + HELD_OUT}
    with xs.set_options(progress=False), dask.config.set(num_workers=1), threadpoolctl.threadpool_limits(1):
        results = {
            title: {
                name: method_row(method, data, options.timed and name == "ecoli_m3d") for name, data in cases.items()
            }
            for title, method in METHODS.items()
        }
        if options.forest:
            results[FOREST] = {name: forest_row(name, data, options.forest) for name, data in cases.items()}
    show(results, options.timed)


if __name__ == "__main__":
    main()
