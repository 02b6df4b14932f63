from answers import slip

WRONG = {
    "5.1": [
        slip("i * lda + column", "column * lda + i", "Where does the column start?"),
        slip("i * lda", "i * rows", "How far apart"),
        slip("i < rows", "i <= rows", "one for each row"),
    ],
    "5.2": [
        slip("j + LANES <= n", "j < n", "it wrote y["),
        slip("for (; j < n; j++) y[j] += 2 * x[j];", "", "it left out y["),
        slip("for (; j < n; j++)", "for (j = 0; j < n; j++)", "did not grow by 2 * x"),
        slip("store(y + j, load(y + j) + 2 * load(x + j))", "break", "keep the vectors"),
    ],
    "5.3": [
        slip("load(c) + c0", "c0", "must add to c"),
        slip("p * ldb", "p * LANES", "Rows are ldb apart"),
        slip("c3 = {0}", "c3", "uninitialised"),
    ],
}
