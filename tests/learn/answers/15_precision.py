from answers import slip, wrong

WRONG = {
    "15.1": [
        slip("2**8", "2**7", "bfloat16 can still count on"),
        slip("2**24", "2**23", "float32 can still count on"),
        slip("2**8", "2**9", "bfloat16 stalls before"),
    ],
    "15.2": [
        slip("2**31", "2**32", "That overflows"),
        slip("127**2", "128**2", "so is a longer one"),
        slip("127**2", "127", "That overflows"),
    ],
    "15.3": [
        slip("axis=0", "axis=1", "What does the second term depend on?"),
        slip("raw - zero", "raw + zero", "Multiply out"),
        wrong("def with_zero_point(qa, z, qb): return (qa.astype(int) - z) @ qb", "the raw bytes"),
    ],
}
