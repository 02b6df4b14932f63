from answers import slip

WRONG = {
    "21.1": [
        slip(', activation="relu"', "", "is the activation 'relu'"),
        slip("beta=-1", "beta=1", "Use alpha, c, beta and bias"),
        slip(" alpha=0.125,", "", "Use alpha, c, beta and bias"),
    ],
    "21.2": [
        slip("max(axis=0)", "max()", "each column has 15 values"),
        slip("2 ** (bits - 1) - 1", "2**bits - 1", "each column has 15 values"),
        slip("scale) * scale", "scale)", "keep them as floats"),
    ],
}
