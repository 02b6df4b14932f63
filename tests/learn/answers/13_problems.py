from answers import slip

CENTRE = "sliver[p][i] -= mean[i];"
MIRROR = "c[(left + j) * m + top + i] = square[i][j];"

WRONG = {
    "13.1": [
        slip(CENTRE, "", "For m = 3, k = 5, c[0][1] is"),
        slip(MIRROR, ";", "c[0][48] still holds what it did before"),
        slip("sqrtf(squares[i])", "sqrtf(squares[i] + 1e-9f)", "on many scales"),
    ],
    "13.2": [
        slip("(vec){0} + INFINITY", "(vec){0} + 1e30f", "is 1e+30, and should be inf"),
        slip("tile[i][j] < old ? tile[i][j] : old", "tile[i][j]", "k = 4507"),
        slip("i < m * n", "i <= m * n", "it writes outside c"),
    ],
    "13.3": [
        slip("KC = 512, NC = 192", "KC = 2048, NC = 32", "numbers near -128 and 127"),
        slip("= a[(top", "= (uint8_t)a[(top", "and should be"),
        slip("c[i] = 0;", ";", "c[0][0] has its sum added to the rubbish"),
    ],
}
