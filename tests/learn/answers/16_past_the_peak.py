from answers import slip, wrong

WRONG = {
    "16.1": [
        slip("((x - low) >> 8)", "(x >> 8)", "negative as an int8"),
        slip("low = x.astype(np.int8)", "low = x & 255", "takes only int8"),
        slip(" + multiply(a_low, b_low)", "", "Multiply out"),
        wrong("def int16_product(a, b, _): return a.astype(np.int64) @ b", "let the unit"),
    ],
    "16.2": [
        slip("return reals - imaginaries", "return reals + imaginaries", "i times i"),
        slip(") - reals - imaginaries", ") - reals", "a term too many"),
        slip(") - reals - imaginaries", ") - multiply(ar, br) - imaginaries", "4 calls"),
    ],
    "16.3": [
        slip(" * rows * columns", "", "Undo in the result"),
        slip("abs(a).max(axis=1, keepdims=True)", "abs(a).max()", "small rows of a"),
        slip("abs(b).max(axis=0)", "1", "small columns of b"),
        slip("multiply(a / rows, b / columns) * rows * columns", "a @ b", "one call"),
    ],
}
