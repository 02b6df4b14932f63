"""What only the lessons need. It changes with them, and is no part of the library's stable API.

The names below serve every lesson. The modules `draw`, `cache`, `lab`, `assembly`, `track`,
`problems`, `puzzles`, `minilm` and `smollm` each serve a few.
"""

from tiers.learn.charts import bars, compare, curves, mark_caches, share, table, use_style
from tiers.learn.compiler import compile_c
from tiers.learn.exercises import exercise, fingerprint, products_in
from tiers.learn.source import show_source
from tiers.learn.timing import best_time, best_times, gflops, operands

__all__ = [
    "bars",
    "best_time",
    "best_times",
    "compare",
    "compile_c",
    "curves",
    "exercise",
    "fingerprint",
    "gflops",
    "mark_caches",
    "operands",
    "products_in",
    "share",
    "show_source",
    "table",
    "use_style",
]
