from answers import slip

BUSIEST = "max(banks.count(bank) for bank in banks)"

WRONG = {
    "11.1": [
        slip("set(words)", "words", "the same word"),
        slip(BUSIEST, f"{BUSIEST} - 1", "no conflict takes a pass"),
        slip(BUSIEST, "1 + len(banks) - len(set(banks))", "only the busiest"),
    ],
    "11.2": [
        slip("[32][33]", "[32][32]", "In which banks"),
        slip("__syncthreads();", "", "a race"),
        slip("(left + y) * n + top + x", "(top + y) * n + left + x", "the other tiles"),
        slip(
            "y) * n + top + x] = tile[x][y]", "x) * n + top + y] = tile[y][x]", "The stores touch"
        ),
    ],
    "11.3": [
        slip("65_536 // ", "65_536 / ", "whole blocks"),
        slip("[32, ", "[", "How many may there be"),
        slip("64 // warps, ", "", "not the only limits"),
        slip("if shared_kib:", "if False:", "divide the shared memory"),
    ],
}
