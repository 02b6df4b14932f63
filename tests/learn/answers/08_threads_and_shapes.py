from answers import slip, wrong

WRONG = {
    "8.1": [
        slip("-(-m // mr)", "m // mr", "is not all rows"),
        wrong("def cuts(m, mr, t): return [i * m // t for i in range(t + 1)]", "through a tile"),
        wrong(
            "def cuts(m, mr, t): return [m // t // mr * mr * i for i in range(t)] + [m]",
            "gives out",
        ),
    ],
    "8.2": [
        wrong("def best_grid(m, n, threads): return 4, threads // 4", "For 6400 x 400"),
        slip("m / grid[0] + n / grid[1]", "m / grid[1] + n / grid[0]", "For 6400 x 400"),
        slip(" if threads % down == 0", " if down % 2", "is not 16 threads"),
    ],
    "8.3": [
        slip("stack.reshape(-1, stack.shape[-1])", "stack", "Stack the rows"),
        slip("stack.reshape(-1, stack.shape[-1])", "np.concatenate(stack)", "needs no copy"),
        slip("), w", "), w.T", "Not the same product"),
    ],
}
