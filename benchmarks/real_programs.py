"""Times other packages' own functions as whole programs, under `python` and `gemm-tiers run`.

It needs scikit-learn, statsmodels, networkx and pandas. Each program prints a number, which must
agree. The times are the best of several, with start-up and the report.
"""

import argparse
import math
import subprocess
import sys
import time

from tiers.bench.tables import columns, duration, figure

PROGRAMS = {
    "start-up": "import numpy; print(1)",
    "scikit-learn": """
from sklearn import datasets, decomposition
pixels = datasets.load_sample_image("china.jpg").reshape(427, -1) / 255
model = decomposition.NMF(10, init="nndsvda", solver="mu", max_iter=1000, tol=0, random_state=0)
print(model.fit(pixels).reconstruction_err_)
""",
    "SciPy": """
import numpy as np
from scipy.spatial.transform import Rotation
turns, points = Rotation.random(100_000, 0), np.ones((100_000, 3))
for _ in range(1200):
    points = turns.apply(points)
print(points.sum())
""",
    "statsmodels": """
import numpy as np, statsmodels.api as sm
data = sm.datasets.macrodata.load_pandas().data[["realgdp", "realcons", "realinv"]]
model = sm.tsa.VAR(data.pct_change().dropna().to_numpy()).fit(2)
low, high = model.irf_errband_mc(repl=1500, steps=10, rng=np.random.default_rng(0))
print((high - low).sum())
""",
    "networkx": """
import networkx as nx
graphs = [nx.random_geometric_graph(450, 0.1, seed=seed) for seed in range(30)]
layouts = [nx.spring_layout(graph, iterations=10, seed=0) for graph in graphs]
print(sum(abs(x).sum() for layout in layouts for x in layout.values()))
""",
    "pandas": """
import numpy as np, pandas as pd
items = np.random.default_rng(0).integers(0, 400, 200_000)
baskets = pd.crosstab(np.arange(200_000) // 20, items)
print(baskets.T.dot(baskets).to_numpy().sum())
""",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(PROGRAMS), help="(default: all)")
    parser.add_argument("--rounds", type=int, default=5, help="(default: 5)")
    args = parser.parse_args()
    rows = [["program", "python", "gemm-tiers run", "speed-up"]]
    for name in args.names:
        best, answers = [math.inf, math.inf], []
        for turn in range(2 * args.rounds):
            is_ours = turn % 4 in (1, 2)  # Each goes first in half of the rounds.
            command = [sys.executable, *["-m", "tiers", "run"] * is_ours, "-c", PROGRAMS[name]]
            start = time.perf_counter()
            answers.append(float(subprocess.run(command, capture_output=True, check=True).stdout))
            best[is_ours] = min(best[is_ours], time.perf_counter() - start)
        if not math.isclose(min(answers), max(answers), rel_tol=1e-6):
            raise AssertionError(f"the results of {name} differ: {answers}")
        rows.append([name, *map(duration, best), figure(best[0] / best[1])])
    print(columns(rows))


if __name__ == "__main__":
    main()
