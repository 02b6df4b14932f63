from answers import slip

GUARD = "if (row >= m || col >= n) return;"
LOOP = "for (int l = lane; l < k; l += 32)"
FULL = "__syncthreads();  // The tiles are full."
FINISHED = "__syncthreads();  // Every thread has finished with them."

WRONG = {
    "12.1": [
        slip("blockIdx.y * blockDim.y", "blockIdx.y", "threads share a place in c"),
        slip("blockDim.y", "blockDim.x", "rows past the end of c"),
        slip("c[row * n + col] =", "c[row * n + col] +=", "adds to what c held"),
    ],
    "12.2": [
        slip(">=", ">", "off by one"),
        slip("||", "&&", "writes 3 rows past the end of c"),
        slip(GUARD, "if (row >= m) return;", "writes 5 elements past the end of c"),
        slip(GUARD, "if (row >= n || col >= m) return;", "No thread stores columns 16 to 31"),
    ],
    "12.3": [
        slip("l += 32", "++l", "more than once"),
        slip("l = lane", "l = 0", "No thread loads columns 1 to 31, 33 to 63 of a"),
        slip(LOOP, "for (int l = lane; l < k / 32 * 32; l += 32)", "columns 64 to 71 of a"),
    ],
    "12.4": [
        slip("__syncthreads();", "", "before the others have filled it"),
        slip("b_tile[l][x];", "b_tile[x][l];", "each tile of b were transposed"),
        slip("b_tile[l][x];", "b[l * n + col];", "of b, a block does 17"),
        slip("a_tile[y][x] =", "a_tile[row][x] =", "indexed within the block"),
    ],
    "12.5": [
        slip(FULL, "", "before the others have filled it"),
        slip(FINISHED, "", "while others still use it"),
        slip("b_tile[y][x] =", "__syncthreads(); b_tile[y][x] =", "9 barriers in 3 steps"),
    ],
    "12.6": [
        slip("float sum = 0;", f"{GUARD} float sum = 0;", "never reaches the barrier"),
        slip("row < m && k0 + x < k ?", "row < m ?", "reads 8 elements past the end of a"),
        slip("row < m && k0 + x < k ?", "row < m && col < n && k0 + x < k ?", "never loads them"),
        slip(
            "b_tile[y][x] = k0 + y < k && col < n ? b[(k0 + y) * n + col] : 0;",
            "if (k0 + y < k && col < n) b_tile[y][x] = b[(k0 + y) * n + col];",
            "no thread has written",
        ),
    ],
    "12.7": [
        slip("[32][33]", "[33][32]", "load from b_tile takes 32 passes"),
        slip("[32][33]", "[32][36]", "load from b_tile takes 4 passes"),
        slip("b_tile[x][l]", "b_tile[l][x]", "each tile of b were transposed"),
        slip(
            "b_tile[y][x] = b[(left + y) * k + k0 + x]",
            "b_tile[x][y] = b[(left + x) * k + k0 + y]",
            "load from b touches 32 sectors",
        ),
    ],
    "12.8": [
        slip("sums[i][j] += column", "sums[i][j] = column", "lack the terms for l = 0 to 14"),
        slip("column[i] * row[j]", "column[j] * row[i]", "in the wrong places"),
        slip("column[i] * row[j]", "column[i] * b_tile[l][x + 16 * j]", "one word of b_tile"),
    ],
    "12.9": [
        slip("next < k ?", "next <= k ?", "past the end of"),
        slip("now = 1 - now;", "", "A race"),
        slip("now = 1 - now;", "__syncthreads();", "8 barriers in 4 steps"),
        slip("float b_next =", "float b_next = b_tile[1 - now][y][x] =", "straight after loading"),
    ],
    "12.10": [
        slip("a[lower], a[upper + 4]", "a[upper + 4], a[lower]", "two quarters exchanged"),
        slip("b[column + 4]", "0", "No thread loads columns 8 to 15 of b"),
        slip("+ 4]", "+ 8]", "past the end of a"),
    ],
}
