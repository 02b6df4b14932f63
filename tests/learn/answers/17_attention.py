from answers import slip

FINISHED = "__syncthreads();  // Every thread has finished with them."

WRONG = {
    "17.1": [
        slip("by = 16", "by = 8", "only once"),
        slip("__syncthreads();", "", "before the others have filled it"),
        slip("j = x; j < n; j += 256", "j = 0; j < n && x == 0; ++j", "an equal part"),
    ],
    "17.2": [
        slip("total *= expf(mine - largest);", "", "right but for a factor"),
        slip("largest = -1e30f", "largest = 0", "is 0 below -104"),
        slip("total * expf(largest - next)", "total", "right but for a factor"),
    ],
    "17.3": [
        slip("sums[l] * shrink", "sums[l]", "Is every sum rescaled"),
        slip("total * shrink", "total", "right but for a factor"),
        slip("next = fmaxf(largest, score)", "next = 0", "expf overflows"),
    ],
    "17.4": [
        slip(FINISHED, "", "may refill keys"),
        slip("min(64, n - first)", "64", "past the end of b"),
        slip("values[j * 16 + l]", "v[(first + j) * 16 + l]", "one element of v, a block does 6"),
    ],
}
