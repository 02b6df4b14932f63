"""Paths for floats by quantized weights, which never make a float copy of the whole of b.

kernels/formats/blocks.h reads the weights. The sizes here are measured choices, not laws.
"""

from libc.stdint cimport int32_t

from tiers.core.product cimport ROLE_B_ZERO, Matrix, address
from tiers.packed.blocking cimport blocks_for, depth_for_l1, even_step, round_down
from tiers.packed.loops cimport Blocks
from tiers.packed.paths cimport CODES, FIXED_DEPTH, ROUNDED, UNPACKED
from tiers.packed.tables cimport Block, Family, Operand, caches

cdef enum:
    LARGEST_BLOCK = 128  # kc is a multiple of this, so that no block of codes is cut
    DEEPEST = 4096       # steps of k in one pass over records
    FEW_ROWS = 32        # up to this many, dequantizing in registers beats dequantizing once
    WORTH_RECORDS = 16   # rows, from which it pays to copy a Quantized b for the integer kernel


cdef bint try_weights(
    Path* path, const Product* product, const Table* table, bint may_round, bint fixed_order
) noexcept:
    """Fill in `path` and return True, if b is in blocks or if rounding a would pay."""
    cdef bint in_blocks = product.block_format.bits != 0
    if may_round and not fixed_order and (in_blocks or product.m >= WORTH_RECORDS):
        path.name, path.family = ROUNDED, &table.block_integers
    elif in_blocks:
        path.name = UNPACKED if fixed_order or product.m > FEW_ROWS else CODES
        path.family = &table.block_floats
    else:
        return False

    path.pack_a, path.copies_a = path.family.pack_rows, True
    if path.name == UNPACKED:
        use_microkernel(path, product, fixed_order)
    elif in_blocks:
        use_records(path, product)
    else:
        use_packed_records(path, product)
    return True


cdef void use_microkernel(Path* path, const Product* product, bint fixed_order) noexcept:
    """The five loops of float32, where packing b dequantizes it."""
    cdef const Family* family = path.family
    cdef Py_ssize_t kc = min(product.k, FIXED_DEPTH)
    if not fixed_order:
        kc = even_step(product.k, round_down(depth_for_l1(family), LARGEST_BLOCK), LARGEST_BLOCK)
    path.blocks = blocks_for(family, product.m, product.n, kc)
    path.kernel, path.tile_by_tile = family.tile, True
    path.pack_b, path.copies_b = family.pack_slivers, True


cdef void use_records(Path* path, const Product* product) noexcept:
    """Read b where it lies. Long runs of k suit the prefetchers, and a panel of a stays in L2."""
    cdef const Family* family = path.family
    cdef Py_ssize_t kc = even_step(product.k, DEEPEST, LARGEST_BLOCK)
    cdef Py_ssize_t tallest = round_down(min(caches().l2 // (kc * family.a_bytes), 256), family.mr)
    cdef Py_ssize_t mc = even_step(product.m, tallest, family.mr)
    # The sums of one call are still in L2 when they are finished.
    cdef Py_ssize_t nc = min(product.n, round_down(caches().l2 // 32 // mc, 64))
    path.blocks = Blocks(mc, nc, mc, kc, nc)
    path.kernel, path.pack_b = family.strips, whole_operand
    if product.m == 1 and family.one_row:
        path.kernel = family.one_row


cdef Block whole_operand(
    const Operand* b, Py_ssize_t p, Py_ssize_t j, Py_ssize_t depth, Py_ssize_t cols, char* buffer
) noexcept nogil:
    """Pack nothing. The kernel needs the format too, so it finds its own records."""
    return Block(<const char*>b, 0, 0)


cdef void use_packed_records(Path* path, const Product* product) noexcept:
    """Copy a piece of a `Quantized` b into records, which stay in L2."""
    cdef Py_ssize_t kc = even_step(product.k, 512, LARGEST_BLOCK), nc = min(product.n, 256)
    cdef Py_ssize_t mc = even_step(product.m, 512, path.family.mr)
    path.blocks = Blocks(mc, nc, mc, kc, nc)
    path.kernel, path.pack_b, path.copies_b = path.family.tile, path.family.pack_slivers, True


cdef void drop_zero_point(Product* product, const Batch* batch) noexcept:
    """Forget a zero point of b that is 0 throughout, so that kernels need not subtract it."""
    cdef Matrix* zero = &product.matrix[ROLE_B_ZERO]
    cdef int32_t any_bits = 0
    if zero.data == NULL:
        return
    for axis in range(batch.rank):
        if batch.axes[axis].stride[ROLE_B_ZERO]:
            return
    for j in range(product.n if zero.col_stride else 1):
        any_bits |= (<int32_t*>address(zero, 0, j))[0]
    if not any_bits:
        zero.data = NULL
