from answers import slip

WRONG = {
    "7.1": [
        slip("-b.shape[1] % nr", "nr - b.shape[1] % nr", "the shape is (4, 3, 2)"),
        slip(".copy()", "", "That is a view"),
        slip("(len(b), -1, nr).swapaxes(0, 1)", "(-1, len(b), nr)", "are not the block"),
        slip("% nr)])", '% nr)], mode="edge")', "with zeros"),
        slip(".copy()", '.astype(float, order="C")', "Keep the dtype"),
    ],
    "7.2": [
        slip("+= panel", "= panel", "second cache block"),
        slip("np.zeros", "np.ones", "failed"),
        slip("kc=64", "kc=10**6", "keep the three block sizes"),
    ],
    "7.3": [
        slip(" * (m // mc)", "", "pack_b is inside"),
        slip("m * k,", "m * k * (n // nc),", "pack_a is outside"),
        slip("(m // mc)", "(n // nc)", "pack_b is inside"),
    ],
}
