from answers import slip, wrong

WRONG = {
    "22.1": [
        slip(" * 2 * ", " * ", "a key and also a value"),
        slip(" * 4", "", "Count bytes"),
        slip(" * layers", "", "Every layer"),
    ],
    "22.2": [
        slip(".astype(np.float32)", "", "wraps round"),
        slip(" - 8", " - 7", "The code 8 stands for 0"),
        slip("data & 15, data >> 4", "data >> 4, data & 15", "The low four bits come first"),
        slip(
            "np.hstack([data & 15, data >> 4])",
            "np.dstack([data & 15, data >> 4]).reshape(-1, 32)",
            "16 places apart",
        ),
    ],
    "22.3": [
        slip("right + 1]", "right]", "keep the model's own choice"),
        slip("< len(guesses)", "< len(guesses) - 1", "the last choice is valid too"),
        wrong(
            """
            def accepted(guesses, choices):
                return choices[: 1 + sum(x == y for x, y in zip(guesses, choices))]
            """,
            "continue the wrong text",
        ),
    ],
}
