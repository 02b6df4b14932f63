from answers import slip

WRONG = {
    "9.1": [
        slip("ir * k + pc", "ir * m + pc", "your piece of A starts at"),
        slip("pc * n + jr", "jr * k + pc", "your piece of B starts at"),
        slip("ir * n + jr", "4 * (ir * n + jr)", "is outside C"),
    ],
    "9.2": [
        slip("p * nr", "p * depth", "How long is a row of a sliver?"),
        slip("j // nr * depth * nr", "j // nr * depth", "the slivers before its own"),
        slip("j % nr", "j", "the slivers before its own"),
    ],
}
