"""The ten puzzles: their launches, test cases and budgets."""

from tiers.learn.puzzles.puzzle import Case, Puzzle

ONE_BLOCK, MANY_BLOCKS = "one block", "several blocks"
ONE_STEP, MANY_STEPS = "one step along k", "several steps along k"
ROWS_OVER = "the blocks overshoot the last row"
COLUMNS_OVER = "the blocks overshoot the last column"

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
        cases=(
            Case(96, 1, 64),
            Case(96, 1, 72, "k is no multiple of 32"),
            Case(8, 1, 128),
        ),
        budgets={"sectors": 2 * 8 * 128 // 8},
        panels=("one row",),
        b_transposed=True,
        timed=Case(8192, 1, 8192),
    ),
    "shared tile": Puzzle(
        block=(16, 16),
        tile=(16, 16),
        cases=(Case(16, 16, 16, ONE_BLOCK), Case(32, 48, 16, MANY_BLOCKS)),
        budgets={"loads": 2 * 32 * 48},
        panels=("abc", "timeline"),
        depth=16,
        timed=Case(4096, 4096, 16),
    ),
    "barriers": Puzzle(
        block=(16, 16),
        tile=(16, 16),
        cases=(Case(16, 16, 16, ONE_STEP), Case(32, 32, 48, MANY_STEPS)),
        budgets={"barriers": 2 * 3, "loads": 2 * 32 * 32 * 3},
        panels=("timeline",),
        depth=16,
    ),
    "tiles at the edges": Puzzle(
        block=(16, 16),
        tile=(16, 16),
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
        depth=16,
    ),
    "banks": Puzzle(
        block=(32, 32),
        tile=(32, 32),
        cases=(Case(32, 32, 32, ONE_STEP), Case(32, 64, 64, MANY_STEPS)),
        budgets={"sectors": 2 * 32 * 64 * 2 // 8, "conflicts": 0},
        panels=("banks",),
        depth=32,
        b_transposed=True,
    ),
    "register tile": Puzzle(
        block=(16, 16),
        tile=(64, 64),
        cases=(Case(64, 64, 16, ONE_STEP), Case(64, 128, 32, MANY_STEPS)),
        budgets={"shared loads": 64 * 128 * 32 // 2, "loads": 2 * 2 * 64 * 32},
        panels=("one thread",),
        depth=16,
    ),
    "double buffering": Puzzle(
        block=(16, 16),
        tile=(16, 16),
        cases=(Case(16, 16, 16, ONE_STEP), Case(32, 32, 64, MANY_STEPS)),
        budgets={"barriers": 4 + 1, "waits": 1, "loads": 2 * 32 * 32 * 4},
        panels=("timeline",),
        depth=16,
    ),
    "fragment": Puzzle(
        block=(32, 1),
        tile=(16, 8),
        cases=(Case(16, 8, 16, ONE_BLOCK), Case(32, 16, 32, "several blocks and steps")),
        budgets={"loads": 4 * 2 * 32 * 6},
        panels=("abc",),
        b_transposed=True,
        dtype="float16",
    ),
}
