"""Times `tiers.einsum` beside both forms of `numpy.einsum`: plain, and with `optimize=True`.

The speed-up is over the faster form. The plain one is not timed where it would take seconds.
"""

import argparse
import math
from collections.abc import Iterator
from functools import partial
from statistics import geometric_mean

import numpy as np

import tiers
from tiers.bench.tables import columns, count, duration, figure
from tiers.bench.timing import Effort, at_most, race

#: Subscripts, a dtype's character code, and the size of each label in the order of first use.
Case = tuple[str, str, list[int]]

CONTRACTIONS: dict[str, Case] = {
    "attention scores": ("bqhd,bkhd->bhqk", "f", [4, 128, 12, 64, 128]),
    "attention output": ("bhqk,bkhd,hde->bqe", "f", [4, 12, 128, 128, 64, 768]),
    "1 x 1 convolution": ("nchw,oc->nohw", "f", [8, 64, 56, 56, 128]),
    "stack of products": ("bij,bjk->bik", "f", [64, 128, 128, 128]),
    "stack of 3 x 3": ("bij,bjk->bik", "d", [20_000, 3, 3, 3]),
    "stack by vectors": ("bij,bj->bi", "d", [1000, 20, 20]),
    "skinning a mesh": ("vj,jab,vb->va", "f", [20_000, 24, 4, 4]),
    "Mahalanobis distances": ("ni,ij,nj->n", "d", [20_000, 32, 32]),
    "finite-element stiffness": ("eqia,eqab,eqjb->eij", "d", [2000, 8, 8, 3, 3, 8]),
    "four-index transform": ("pqrs,pi,qj,rk,sl->ijkl", "d", [32] * 8),
    "Tucker core": ("ijk,ia,jb,kc->abc", "d", [128, 128, 128, 16, 16, 16]),
    "CP factor": ("ijk,ir,kr->jr", "d", [100, 100, 100, 20]),
    "matrix product state": ("ab,apx,bpy->xy", "d", [200, 200, 4, 200, 200]),
    "two-qubit gate": ("xiyjz,klij->xkylz", "D", [32, 2, 32, 2, 64, 2, 2]),
    "exchange matrix": ("prqs,rs->pq", "d", [40] * 4),
    "Coulomb matrix": ("pqrs,rs->pq", "d", [40] * 4),
    "channel variances": ("bhwc,bhwc->c", "f", [32, 56, 56, 64]),
    "column norms": ("ij,ij->j", "d", [1000, 1000]),
    "row norms": ("ij,ij->i", "f", [2000, 500]),
    "norms of points": ("ij,ij->i", "d", [100_000, 3]),
    "trace of a product": ("ij,ji->", "d", [500, 500]),
    "weighted row sums": ("ij,ij,j->i", "d", [1000, 500]),
    "sums of one operand": ("ijk->j", "f", [100, 100, 100]),
    "scaled rows": ("ij,i->ij", "d", [1000, 500]),
    "outer products": ("bi,bj->bij", "f", [1000, 32, 32]),
    "tiny product": ("ij,jk->ik", "d", [3, 3, 3]),
    "tiny dot product": ("i,i->", "f", [10]),
    "tiny rotation": ("ia,ab,jb->ij", "d", [3] * 4),
    "tiny trace": ("ii->", "d", [4]),
    "tiny float16": ("ij,jk->ik", "e", [4, 4, 4]),
    "small product": ("ij,jk->ik", "d", [16, 16, 16]),
    "small chain": ("ij,jk,kl->il", "d", [8] * 4),
    "int64 product": ("ij,jk->ik", "q", [200, 200, 200]),
    "int32 triangles": ("ij,jk,ki->", "i", [200, 200, 200]),
    "int8 column sums": ("ij,ij->j", "b", [1000, 1000]),
    "bool product": ("ij,jk->ik", "?", [300, 300, 300]),
    "float16 attention": ("bqhd,bkhd->bhqk", "e", [1, 64, 8, 64, 64]),
    "float16 row norms": ("ij,ij->i", "e", [1000, 256]),
}
SIZES = [2, 3, 4, 5, 8, 12, 16, 24, 32, 50, 64, 100, 128, 200, 256, 500, 1000, 4000, 20_000]
#: The most terms for NumPy's plain loops, and the seconds a call that do not count as a loss.
MOST_TERMS, ALLOWANCE = 2e8, 2e-6
EFFORT = Effort(rounds=3, block_seconds=0.01, budget_seconds=0.2)


def random_cases(seed: int) -> Iterator[Case]:
    rng = np.random.default_rng(seed)
    while True:
        labels = list("abcdef"[: rng.integers(2, 7)])
        ranks = rng.integers(1, 5, rng.choice([2, 2, 2, 2, 3, 3, 4, 5]))
        terms = ["".join(rng.permutation(labels)[:rank]) for rank in ranks]
        used = "".join(terms)
        sizes = {x: int(rng.choice(SIZES)) for x in dict.fromkeys(used)}
        kept = [x for x in sizes if rng.random() < (0.9 if used.count(x) == 1 else 0.3)]
        result = "".join(rng.permutation(kept))
        largest = max(math.prod(sizes[x] for x in term) for term in (*terms, result))
        if largest <= 2e6 and 1e3 < math.prod(sizes.values()) < 2e7:
            code = str(rng.choice([*"ffffdddFDeqib"]))
            yield f"{','.join(terms)}->{result}", code, [*sizes.values()]


def operands(subscripts: str, code: str, sizes: list[int]) -> list[np.ndarray]:
    """Integers go up to 1,000, since smaller ones would run on our narrower kernels."""
    rng, terms = np.random.default_rng(0), subscripts.partition("->")[0].split(",")
    size = dict(zip(dict.fromkeys("".join(terms)), sizes, strict=True))
    arrays = [rng.uniform(-1, 1, [size[x] for x in term]) for term in terms]
    if code in "bilq?":
        arrays = [x > 0.8 if code == "?" else (1000 * x).astype(int) for x in arrays]
    return [x.astype(code) for x in arrays]


def measure(case: Case, threads: int) -> list[float]:
    """Return the seconds of ours, of NumPy's optimized form, and perhaps of its plain one."""
    arguments = case[0], *operands(*case)
    ways = [partial(tiers.einsum, *arguments), partial(np.einsum, *arguments, optimize=True)]
    if math.prod(case[2]) <= MOST_TERMS:
        ways.append(partial(np.einsum, *arguments))
    wide = np.result_type(case[1], float if case[1] in "efF" else case[1])
    expected = np.einsum(case[0], *(x.astype(wide) for x in arguments[1:]), optimize=True)
    slack = 1e-3 * np.abs(expected).max() if wide.kind in "fc" else 0
    np.testing.assert_allclose(ways[0](), expected, 0, slack, err_msg=case[0])
    return race(ways, EFFORT, threads)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1, help="(default: 1)")
    parser.add_argument("--random", type=int, metavar="COUNT", help="time random sums instead")
    parser.add_argument("--seed", type=int, default=0, help="of those (default: 0)")
    options, cases = parser.parse_args(), CONTRACTIONS
    if options.random:
        drawn = zip(range(options.random), random_cases(options.seed), strict=False)
        cases = {f"{i} {np.dtype(case[1])} {case[2]}": case for i, case in drawn}

    rows = [[count(options.threads, "thread"), "", "tiers", "optimized", "plain", "speed-up"]]
    ratios, losses = [], 0
    with at_most(options.threads):
        for name, case in cases.items():
            ours, *theirs = seconds = measure(case, options.threads)
            ratios.append(min(theirs) / ours)
            losses += min(theirs) < 0.9 * (ours - ALLOWANCE)
            rows.append([name, case[0], *[*map(duration, seconds), ""][:3], figure(ratios[-1])])
    print(columns([*rows, ["geometric mean", "", "", "", "", figure(geometric_mean(ratios))]]))
    print(f"{losses} of {len(ratios)} are under 0.9, beyond 2 microseconds a call.")


if __name__ == "__main__":
    main()
