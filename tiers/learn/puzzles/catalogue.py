"""The puzzles: their launches, test cases and budgets."""

from dataclasses import replace
from functools import partial

from scipy.special import softmax

from tiers.learn.puzzles.puzzle import B_TRANSPOSED, Case, Puzzle, Task

ONE_BLOCK, MANY_BLOCKS = "one block", "several blocks"
ONE_STEP, MANY_STEPS = "one step along k", "several steps along k"
ROWS_OVER = "the blocks overshoot the last row"
COLUMNS_OVER = "the blocks overshoot the last column"

ROW_SUMS = Task({"a": "mn", "c": "m1"}, lambda a: a.sum(axis=1, keepdims=True))
SOFTMAX = Task({"a": "mn", "c": "mn"}, lambda a: softmax(a, axis=1), 1e-4)
ATTENTION = Task(
    {"a": "mk", "b": "nk", "v": "nk", "c": "mk"}, lambda a, b, v: softmax(a @ b.T, axis=1) @ v, 1e-3
)
ATTENTION_CASES = (
    Case(64, 64, 16, ONE_BLOCK, scale=1 / 16),
    Case(64, 128, 16, "several tiles of keys", scale=1 / 16),
    Case(64, 67, 16, "the last tile overshoots n", scale=1 / 16),
    Case(64, 2, 16, "scores in the hundreds, of either sign", scale=8),
    Case(64, 128, 16, "scores in the hundreds", scale=8),
    Case(128, 96, 16, MANY_BLOCKS, scale=1 / 16),
)
#: One pass over a and c, and one over b and v, in the last of those.
QUERY_BYTES, KEY_BYTES = 2 * 128 * 16 * 4, 2 * 96 * 16 * 4

#: A puzzle whose blocks of 16 x 16 threads keep tiles of that size in shared memory.
in_tiles = partial(Puzzle, block=(16, 16), tile=(16, 16), depth=16)

PUZZLES = {
    "indexing": Puzzle(
        block=(32, 8),
        tile=(8, 32),
        cases=(Case(8, 32, 1, ONE_BLOCK), Case(24, 64, 1, MANY_BLOCKS)),
        budgets={"stores": 1, "loads": 2 * 24 * 64},
        panels=("c",),
        timed=Case(4096, 4096, 1),
    ),
    "edges": Puzzle(
        block=(32, 8),
        tile=(8, 32),
        cases=(
            Case(16, 32, 8),
            Case(13, 32, 8, ROWS_OVER),
            Case(16, 27, 8, COLUMNS_OVER),
            Case(13, 43, 8, "the blocks overshoot both edges"),
        ),
        budgets={"loads": 2 * 13 * 43 * 8},
        panels=("abc",),
    ),
    "coalescing": Puzzle(
        block=(32, 4),
        tile=(4, 1),
        cases=(Case(96, 1, 64), Case(96, 1, 72, "k is no multiple of 32"), Case(8, 1, 128)),
        budgets={"sectors": 2 * 8 * 128 // 8},
        panels=("one row",),
        task=B_TRANSPOSED,
        timed=Case(8192, 1, 8192),
    ),
    "shared tile": in_tiles(
        cases=(Case(16, 16, 16, ONE_BLOCK), Case(32, 48, 16, MANY_BLOCKS)),
        budgets={"loads": 2 * 32 * 48},
        panels=("abc", "timeline"),
        timed=Case(4096, 4096, 16),
    ),
    "barriers": in_tiles(
        cases=(Case(16, 16, 16, ONE_STEP), Case(32, 32, 48, MANY_STEPS)),
        budgets={"barriers": 2 * 3, "loads": 2 * 32 * 32 * 3},
        panels=("timeline",),
    ),
    "tiles at the edges": in_tiles(
        cases=(
            Case(32, 32, 32),
            Case(27, 32, 32, ROWS_OVER),
            Case(32, 27, 32, COLUMNS_OVER),
            Case(32, 32, 24, "the last tile overshoots k"),
            Case(32, 32, 8, "k is less than one tile"),
            Case(27, 43, 24, "the tiles overshoot every edge"),
        ),
        budgets={"loads": 2 * 32 * 48 * 2},
        panels=("abc",),
    ),
    "banks": Puzzle(
        block=(32, 32),
        tile=(32, 32),
        cases=(Case(32, 32, 32, ONE_STEP), Case(32, 64, 64, MANY_STEPS)),
        budgets={"sectors": 2 * 32 * 64 * 2 // 8, "conflicts": 0},
        panels=("banks",),
        depth=32,
        task=B_TRANSPOSED,
    ),
    "register tile": in_tiles(
        tile=(64, 64),
        cases=(Case(64, 64, 16, ONE_STEP), Case(64, 128, 32, MANY_STEPS)),
        budgets={"shared loads": 64 * 128 * 32 // 2, "loads": 2 * 2 * 64 * 32},
        panels=("one thread",),
    ),
    "double buffering": in_tiles(
        cases=(Case(16, 16, 16, ONE_STEP), Case(32, 32, 64, MANY_STEPS)),
        budgets={"barriers": 4 + 1, "waits": 1, "loads": 2 * 32 * 32 * 4},
        panels=("timeline",),
    ),
    "fragment": Puzzle(
        block=(32, 1),
        tile=(16, 8),
        cases=(Case(16, 8, 16, ONE_BLOCK), Case(32, 16, 32, "several blocks and steps")),
        budgets={"loads": 4 * 2 * 32 * 6},
        panels=("abc",),
        task=B_TRANSPOSED,
        dtype="float16",
    ),
    "reduction": Puzzle(
        block=(256, 1),
        tile=(1, 0),
        cases=(Case(2, 256), Case(2, 100, note="some threads have nothing to add"), Case(4, 2048)),
        budgets={"own loads": 2048 // 256, "sectors": 4 * 2048 // 8, "shared": 4 * 40},
        panels=("traffic",),
        task=ROW_SUMS,
        timed=Case(8192, 8192),
    ),
    "online softmax": Puzzle(
        block=(32, 4),
        tile=(4, 0),
        cases=(
            Case(4, 32, note="one score for each lane"),
            Case(4, 200, note="several scores for each lane"),
            Case(4, 5, note="some lanes have no score"),
            Case(4, 200, note="scores in the hundreds", scale=100),
            Case(4, 200, note="scores far below 0", shift=-1000),
            Case(8, 1024),
        ),
        budgets={"bytes": 3 * 8 * 1024 * 4, "sectors": 2 * 8 * 1024 // 8},
        panels=("traffic",),
        task=SOFTMAX,
        timed=Case(4096, 4096),
    ),
    "one pass": Puzzle(
        block=(64, 1),
        tile=(64, 0),
        cases=ATTENTION_CASES,
        budgets={"bytes": QUERY_BYTES + 128 * KEY_BYTES},
        panels=("traffic",),
        task=ATTENTION,
        timed=Case(16384, 1024, 16, scale=1 / 16),
    ),
}
PUZZLES["fused attention"] = replace(
    PUZZLES["one pass"],
    budgets={"bytes": QUERY_BYTES + 2 * KEY_BYTES, "conflicts": 0},
    panels=("traffic", "timeline"),
    depth=64,
)
