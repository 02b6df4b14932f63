from answers import slip, wrong

WRONG = {
    "6.1": [
        wrong("def best_tile(registers): return 6, registers // 8", "a tile beats 6 x 2"),
        slip("mr * v + v + 1 <=", "mr * v <=", "needs more than 16 registers"),
        slip(" / (tile[0] + tile[1])", "", "a tile beats"),
    ],
    "6.2": [
        slip("load(c + i * ldc) + ", "", "must add to c"),
        slip("p * ldb", "p * NR", "Rows are ldb apart"),
        slip(" = {0}", "", "uninitialised"),
    ],
    "6.3": [
        slip("if (p < depth)", "if (0)", "Mind the tail"),
        slip("(even[v] + odd[v])", "even[v]", "elements wrong"),
        slip("odd[v] +=", "even[v] +=", "separate sums"),
    ],
}
