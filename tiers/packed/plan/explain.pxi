# A plan in words, for `explain`.

from tiers.packed.plan.plan cimport MAX_PATHS, Path, Split

cdef const Path* table = portable.isa.usual[DT_FLOAT32].paths  # All families have the same rows.
PATHS = ()
while table[len(PATHS)].name:
    PATHS += (table[len(PATHS)].name.decode(),)


cdef int put_in_words(PackedPlan plan, Problem problem) except -1:
    # Keeping the reasons would slow every small call, so we plan once more to collect them.
    cdef const char* declined[MAX_PATHS]
    memset(declined, 0, sizeof(declined))
    cdef PackedPlan again = decide(problem, plan.variant, declined)
    cdef const Decisions* x = &again.decisions
    plan.path, plan.split = x.path.name.decode(), split_name(&x.tasks) if x.threads > 1 else "none"
    plan.kernel = f"{x.kernel_name.decode().partition('<')[0]}<{x.family.name.decode()}>"
    remarks = [
        (True, x.path.why.decode()),
        (x.transposed, "it is computed as b.T @ a.T, where a and b exchange parts"),
        (x.b.copy, "b is copied a block at a time"),
        (x.levels, f"it takes {x.levels} level{'s' * (x.levels > 1)} of Strassen's scheme"),
        (x.folded, "the stack is folded into one matrix"),
        (x.keeps_b, "the shared matrix is packed once for the batch"),
        (x.tasks.triangle, "the result is symmetric, so one triangle is computed"),
        (x.part_bytes, f"k is cut into {x.tasks.k_parts} parts"),
        (x.small_integers, "the integers are small enough for a cheaper kernel"),
        (x.fixed_order, "the order of summation is fixed"),
    ]
    plan.reason = "; ".join([remark for holds, remark in remarks if holds])
    plan.declined = {}
    cdef int index
    for index in range(PATHS.index(plan.path)):
        if x.paths_off >> index & 1:
            why = "another path is forced" if x.forced else "it is switched off"
        else:
            why = (declined[index] or b"it has no kernel for these dtypes").decode()
        plan.declined[PATHS[index]] = why
    return 0


cdef str split_name(const Split* split):
    if split.k_parts > 1:
        return "k"
    if split.row_parts > 1:
        return "grid" if split.col_parts > 1 else "rows"
    return "columns" if split.col_parts > 1 else "batch"
