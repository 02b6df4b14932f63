from answers import slip, wrong

WRONG = {
    "23.1": [
        slip('out_dtype="float32"', 'out_dtype="float32", activation="relu"', "When does relu"),
        slip("np.float32)", "np.float16)", "What should hold the sums?"),
        slip(', out_dtype="float32"', "", "can overflow float16"),
        slip(".astype(np.float16)", "", "Round the result"),
    ],
    "23.2": [
        wrong("def best_grid(m, n, k, p): return p, 1", "rows of A"),
        wrong("def best_grid(m, n, k, p): return (round(p**0.5),) * 2", "Which shape"),
        slip("range(1, p + 1)", "range(2, p)", "every divisor"),
    ],
    "23.3": [
        slip("6 *", "4 *", "result must travel"),
        slip("6 *", "1.5 *", "a float is four"),
        slip("6 *", "12 *", "time at home"),
    ],
}
