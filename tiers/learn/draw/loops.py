"""How loops, threads and machines cut a product up."""

from tiers.learn.draw.paper import label, outline, sheets, three_matrices


def product() -> None:
    """Draw which row of A and which column of B make one element of C."""
    (axes,) = sheets(1, 3.2)
    three_matrices(axes, 5, 6, 4, {"i": range(2, 3), "j": range(4, 5)})
    for x, y, size in [(-0.5, 7.3, "m"), (2, 4.3, "k"), (4.3, 2, "k"), (8, -0.5, "n")]:
        label(axes, x, y, size, style="italic")
    note = "C[i, j] is row i of A\ntimes column j of B:\nk multiplies and k adds"
    label(axes, 15.5, 7.5, note)


def inner_loops() -> None:
    """Draw what one pass of the innermost loop touches, for each choice of that loop."""
    orders = {"k": "ijk, jik", "j": "ikj, kij", "i": "jki, kji"}
    for axes, inner in zip(sheets(3, 2.8), orders, strict=True):
        three_matrices(axes, 5, 5, 5, {index: range(1, 2) for index in "ijk" if index != inner})
        axes.set_title(f"{inner} innermost\n({orders[inner]})")


def tiles() -> None:
    """Draw equal amounts of work in the ikj order and in a tile, with the elements each needs."""
    whole, tiled = sheets(2, 3.8)
    three_matrices(whole, 8, 8, 8, {"i": range(2, 3)})
    whole.set_title("64 steps of ikj touch\n8 + 64 + 8 = 80 elements")
    three_matrices(tiled, 8, 8, 8, {"i": range(4), "j": range(4, 8), "k": range(4)})
    tiled.set_title("64 steps in a tile touch\n16 + 16 + 16 = 48 elements")


def outer_product(mr: int, nr: int, lanes: int) -> None:
    """Draw one step of a micro-kernel with a tile of `mr` x `nr`, in vectors of `lanes`."""
    (axes,) = sheets(1, 3.6)
    depth, vectors = 6, nr // lanes
    three_matrices(axes, mr, nr, depth, {"k": range(2, 3)})
    left = depth + max(mr, depth) / 6
    for v in range(vectors):
        for y in (2, *(left + i for i in range(mr))):
            outline(axes, left + v * lanes, y, 1, lanes)
    axes.set_title(
        f"One step along k: {mr} elements of A and {vectors} vectors of B\n"
        f"update {mr * vectors} vectors of C. Each outlined box is a register."
    )


def five_loops() -> None:
    """Draw what is in hand inside each of the packed tier's loops, from the outside in."""
    cuts = [
        ("1. ic takes mc rows", "i", range(8)),
        ("2. pc takes kc of the depth\n(pack this panel of A: L3)", "k", range(4, 8)),
        ("3. jc takes nc columns\n(pack this block of B: L2)", "j", range(6)),
        ("4. ir takes mr rows\n(this sliver of A: L1)", "i", range(2, 4)),
        ("5. jr takes nr columns\n(this tile of C: registers)", "j", range(3, 6)),
        ("The micro-kernel takes\none step of k at a time", "k", range(5, 6)),
    ]
    steps = {}
    for axes, (title, index, span) in zip(sheets(6, 6, rows=2), cuts, strict=True):
        steps[index] = span
        three_matrices(axes, 12, 12, 12, steps)
        axes.set_title(title)


def splits() -> None:
    """Draw what one of four threads touches, for four ways to share a product."""
    ways = {
        "by rows": {"i": range(2)},
        "by columns": {"j": range(2)},
        "by a grid": {"i": range(4), "j": range(4)},
        "along k": {"k": range(2)},
    }
    for axes, (title, steps) in zip(sheets(4, 2.1), ways.items(), strict=True):
        three_matrices(axes, 8, 8, 8, steps)
        axes.set_title(title)


def grids() -> None:
    """Draw what one of 16 machines needs, if C is cut into strips or into squares."""
    pieces = {
        "16 strips": {"i": range(4, 5), "j": range(16)},
        "a grid of 4 x 4": {"i": range(4, 8), "j": range(8, 12)},
    }
    for axes, (name, piece) in zip(sheets(2, 4.2), pieces.items(), strict=True):
        three_matrices(axes, 16, 16, 16, piece)
        needed = 16 * (len(piece["i"]) + len(piece["j"]))
        axes.set_title(f"{name}: for its 16 elements of C,\na machine needs {needed} of A and B")
