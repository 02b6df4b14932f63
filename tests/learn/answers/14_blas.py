from answers import slip, wrong

WRONG = {
    "14.1": [
        slip('"T", "N"', '"N", "N"', "That is x @ w"),
        slip(
            '"T", "N", n, m, k, 1, memory(w), k', '"N", "N", n, m, k, 1, w.T.ravel(), n', "no copy"
        ),
        wrong("def times_transpose(x, w): return x @ w.T", "Call sgemm"),
    ],
    "14.2": [
        wrong("start, leading = 3 * 10 + 2, 12", "2 rows and 3 elements in"),
        wrong("start, leading = 27, 5", "How far apart"),
        wrong("start, leading = 27, 10", "How far apart"),
    ],
    "14.3": [
        slip('"x.T[::3]": "copy"', '"x.T[::3]": "direct"', "x.T[::3] has shape"),
        slip('"direct"', '"copy"', "x.T[:, ::3] has shape"),
        slip('"windows": "copy"', '"windows": "direct"', "windows has shape"),
    ],
}
