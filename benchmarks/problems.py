"""Judges the worked solutions of lesson 13, and prints each one's share of the peak.

    python benchmarks/problems.py

``$CC`` may name the compiler. The exit status is 1 if one is wrong or misses its budget.
"""

import re
from pathlib import Path

from tiers.learn.problems import check
from tiers.learn.problems.catalogue import PROBLEMS

SOLUTIONS = Path(__file__).parents[1] / "notebooks/solutions/13_problems.md"

if __name__ == "__main__":
    codes = re.findall(r'(?s)"""(.*?)"""', SOLUTIONS.read_text("utf-8"))
    for name, code in zip(PROBLEMS, codes, strict=True):
        print(f"{name}: ", end="")
        check(name, code)
