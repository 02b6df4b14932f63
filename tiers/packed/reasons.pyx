"""A plan in words, for `explain`."""

from tiers.packed.paths cimport DOTS, OVERLAP, PACKED, PREPACKED, STREAM

# In the order of PathName: its name, and why it is taken.
cdef tuple PATHS = (
    ("packed", "b is used often enough to repay packing, or cannot be read as it lies"),
    ("prepacked", "b is in slivers already"),
    ("small", "b is so compact that packing would not make it more so"),
    ("tiny", "many small products run back to back, with no packing and no blocking"),
    ("outer", "k is 1, so the time goes into writing the result"),
    ("few rows", "b is used too little to pack, so its rows are read in order"),
    ("few rows, dots", "b is used too little to pack, so its columns are read in order"),
    ("dot", "the result is one number"),
    ("overlap", "packing b would take as long as using it, so the kernel packs it as it goes"),
    ("narrow", "so few columns would leave lanes empty, so those take further steps of k"),
    ("few sums", "so few sums would wait for each other, so each is split into several"),
    ("across", "the matrices are so small that each gets one lane of a vector"),
    ("scalars", "it has so few terms that plain loops are done before a kernel could start"),
    ("codes", "b is used too little to unpack, so its codes are dequantized in registers"),
    ("unpacked", "b is used often enough to repay dequantizing it for the micro-kernel"),
    ("rounded", "a is rounded to 8 bits, so that integer instructions multiply it"),
)
cdef dict TRANSPOSED_PATHS = {
    STREAM: ("few columns", "a is used too little to pack, so its columns are read in order"),
    DOTS: ("few columns, dots", "a is used too little to pack, so its rows are read in order"),
}


cdef int put_in_words(PackedPlan plan) except -1:
    """Set the plan's `path` and `reason`."""
    cdef int path = plan.way.name
    plan.path, plan.reason = <tuple>PATHS[path]
    if path == OVERLAP and plan.product.sliver_width:
        plan.path, plan.reason = PATHS[<int>PREPACKED]
    elif plan.transposed and path in (STREAM, DOTS):
        plan.path, plan.reason = TRANSPOSED_PATHS[path]
    elif plan.transposed:
        plan.reason += ", in the transposed product"
    if plan.way.copies_b and path != PACKED:
        plan.reason += ", and converted a block at a time"
    if plan.folded:
        plan.reason += "; the stack is folded into one matrix"
    if plan.keeps_b:
        plan.reason += "; the shared matrix is packed once for the batch"
    if plan.tasks.triangle:
        plan.reason += "; the result is symmetric, so one triangle is computed"
    if plan.part_bytes:
        plan.reason += f"; k is cut into {plan.tasks.k_parts} parts"
    if plan.narrowed:
        plan.reason += "; the integers are small enough for a narrower kernel"
    if plan.fixed_order:
        plan.reason += "; the order of summation is fixed"
    return 0
