from answers import slip

WRONG = {
    "19.1": [
        slip("(8 * (line % 8))", "(line % 8)", "move together"),
        slip("(line % 8)", "line", "the pattern repeats"),
        slip("column ^ (8 * (line % 8))", "(column + 8 * line) % 64", "Column 8 of line 1"),
        slip("column ^", "64 * line + column ^", "stays in its own line"),
    ],
    "19.2": [
        slip("step % 2", "0", "Is the parity wrong?"),
        slip("__syncthreads();  // Every", "//", "may still be reading"),
        slip("{64 * step, 0, 0}", "{0, 64 * step, 0}", "each box's corner"),
    ],
    "19.3": [
        slip("False", "True", "which way B's lines run"),
        slip("16 * 128 // 16", "2", "in other lines"),
        slip("16 * 128 // 16", "16 * 128", "In what unit"),
        slip("16 * 128 // 16", "16 * 64 // 16", "how long is each"),
    ],
}
