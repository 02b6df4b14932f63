"""What every tier shares: arguments go in, one validated `Problem` comes out.

Read `call.pyx` first: it is the whole life of a `gemm` call. The files beside it are what the
author of a tier needs:

    protocol.py       what a tier is
    plan.pyx          what a tier has decided to do about a problem
    plain.py          the batching, casts and epilogue that the simple tiers borrow
    activations.py    the activations in NumPy
    column_major.pyx  how a BLAS sees a strided matrix

`hooks.py` is what core is given by the parts above it. The folders are what a call passes
through on its way to a tier:

    arrays/           taking in the arrays of any library, and telling whether two overlap
    operands/         the operands that are not arrays: quantized or prepacked
    rules/            which dtypes and shapes can be multiplied, and what they give
    problem/          the validator, and the `Problem` that it makes
    product/          the same product as a C struct, for compiled tiers
    parallel/         how many threads a call may use, and how they hear Ctrl-C
    system/           what Linux, macOS and Windows each do in their own way

Each extension costs the build a fixed time, so the `.pxi` files of a folder are compiled as one,
by the `__init__.pyx` that includes them.
"""
