/* A plan holds every decision about one call, and running it only follows those. This is plain C,
   so that Cython can read it too. `planner.h` fills it in. */
#pragma once
#include "../lesson/contract.h"

typedef struct Plan Plan;
struct Watch;

/* What a CPU does well. cpus/record.py describes the fields. */
typedef struct {
    ptrdiff_t l1, l2, l3, work_per_thread, colliding_rows, far_rows, prefetched_item;
    ptrdiff_t followed_rows, strassen_side;
    int streams_short_types, overlaps_prepacked, prefetches_in_kernel, touches_stacks;
    int bfloat16_pairs, matrix_unit, uneven;
} Cpu;

/* A path is one way to cover a product. `declines` gives a reason, or null if the path takes the
   call, and `offer` then completes the plan. The reason is for `explain`, and so is `why`. */
typedef struct {
    const char *name, *why;
    int oriented; /* whether it is given the transposed product, where that is easier */
    const char *(*declines)(const Plan *plan);
    void (*offer)(Plan *plan); /* null if the path has no kernel for this family */
} Path;

/* A family is one format of packed numbers on one instruction set: its micro-kernel, its packing,
   and all that a path must know of it. A set of dtypes has the bit 1 << code for each. */
typedef struct {
    const char *name;
    int sums;             /* the dtype of its sums */
    unsigned takes;       /* the dtypes of operands that it multiplies without loss */
    int low_bytes;        /* it also takes any integers, for a result of at most this many bytes */
    unsigned native;      /* the dtypes that its kernels can read without conversion */
    double cost;          /* the time of a multiply-add, where float32's is 1 */
    int mr, nr;           /* its tile */
    int lanes;            /* the columns in one vector of sums */
    int a_bytes, b_bytes; /* of one packed element */
    int group;            /* steps of k that are read together: packing pads k with zeros */
    int plain;            /* whether the micro-kernel can run on unpacked arrays of a native dtype:
                             a b with contiguous rows, and an a with any strides */
    int least_cols;       /* a product with fewer columns would leave its tiles too empty */
    KernelFn tile;        /* the micro-kernel */
    KernelFn whole_tile;  /* its code for a full mr x nr tile, which lessons disassemble */
    KernelFn strips;      /* many tiles: any number of rows and columns. It may be null. */
    PackFn pack_rows, pack_slivers; /* from any dtype and any strides */
    const Path *paths;              /* the table of paths, with this family's kernels */
    uint32_t rows[2]; /* a bit for each row that it has kernels for, by whether that is oriented */
} Family;

/* Finishing turns complete sums into the elements of the result at (i, j). */
typedef void (*FinishFn)(const Product *product, ptrdiff_t i, ptrdiff_t j, ptrdiff_t rows,
                         ptrdiff_t cols, const char *sums, ptrdiff_t stride);

enum { MAX_FAMILIES = 8, MAX_PATHS = 32, MAX_THREADS = 256 };

/* Everything that is compiled for one instruction set. The arrays go by the dtype of the sums. */
typedef struct {
    int (*make_plan)(Plan *plan);
    Family usual[DT_COUNT]; /* These take any operands, and add a sum's terms in order. */
    Family cheaper[MAX_FAMILIES];
    int cheaper_count;
    Family weights, rounded_weights;     /* for floats by quantized weights */
    Family bfloat16, three_parts, bytes; /* for instructions that few CPUs have, or nameless */
    FinishFn finish[DT_COUNT][DT_COUNT]; /* The second index is the dtype of the epilogue. */
    void (*add_sums[DT_COUNT])(char *to, const char *from, ptrdiff_t bytes);
    void (*mirror)(const Matrix *out, ptrdiff_t left, ptrdiff_t right, int hermitian);
    int (*count_bits)(const Matrix *x, ptrdiff_t rows, ptrdiff_t cols, int enough);
    void (*find_exponents)(const Operand *x, ptrdiff_t first, ptrdiff_t lines, ptrdiff_t length,
                           Exponents *found);
    /* Run `rounds` of multiply-adds that touch no memory, and return the operations done. */
    double (*peak[DT_COUNT])(ptrdiff_t rounds);
} Isa;

/* A batch is a stack of products of one shape, and each product in it is an item. */
typedef struct {
    ptrdiff_t count;
    int rank;
    Axis *axes; /* with room for one more */
} Batch;

/* A batch of m x n x k products, cut into tasks. Each cut falls on a multiple of its unit. */
typedef struct {
    ptrdiff_t count, m, n, k;
    ptrdiff_t row_unit, col_unit, k_unit;
    ptrdiff_t batch_parts, row_parts, col_parts, k_parts;
    int triangle; /* only the result's upper triangle is computed */
} Split;

/* What one thread takes at a time: a region of each item from `first` to before `stop`. */
typedef struct {
    ptrdiff_t first, stop, k_part;
    Region region;
} Task;

/* A packing function, and whether it makes a copy that is laid out by slivers or by plain rows.
   The five loops call it, unless the kernel does: for each sliver of a, just before its use. */
enum { NO_COPY, COPY, COPY_IN_ROWS, COPY_IN_KERNEL };
typedef struct {
    PackFn pack;
    int copy;
} Packing;

struct Plan {
    /* The call. The planner may rewrite the product and the batch, by changing strides alone. */
    Product product;
    Batch batch;
    const Isa *isa;
    const Cpu *cpu;
    int sums, epilogue; /* dtypes */
    int max_threads;    /* or 0 for the default */
    char out_is_c, symmetric, hermitian;
    char may_round, may_use_strassen; /* what `compute` permits */
    char fixed_order;   /* reproducible=True has fixed the order of a sum's terms */
    char forced;        /* a path takes the call if it can, however slowly */
    uint32_t paths_off; /* a bit for each row of the table */

    /* How it is computed. */
    const Path *path;
    const Family *family;
    /* If set, this runs in place of the five loops, on `first` and the items after it on `axis`. */
    void (*items)(const Product *first, const Axis *axis, const Plan *plan);
    /* If set, this is called in place of the five loops, to run them as often as it needs. */
    void (*cover)(const Plan *plan, const Loops *loops, Region region);
    int levels;           /* of Strassen's scheme. The product is then one of its small ones, */
    ptrdiff_t whole[3];   /* and these are the call's m, n and k. */
    KernelFn kernel;
    Packing a, b;
    BlockSizes sizes;
    FinishFn finish;      /* null if the sums are the result already */
    char tile_by_tile;    /* the kernel computes one tile in a call */
    char prefetches;      /* we fetch ahead between tiles, for a kernel that does not */
    char sums_apart;      /* the sums need a buffer, even if the result could hold them */
    char keeps_b;         /* a thread packs its columns of b once for the whole batch */
    char fetches_b;       /* the kernel prefetches b itself */
    char kernel_rounds;   /* the kernel rounds its last sums into a bfloat16 result */
    ptrdiff_t touch_size; /* the bytes of each b to read ahead of its kernel: see `touch` */

    /* How threads share it. */
    Split tasks;
    int threads;
    double work;           /* its time, counted in float32 multiply-adds */
    ptrdiff_t widest_task; /* in columns, or 0 for any width */

    /* The buffers of one thread, and then those of all threads and the parts of k together. */
    ptrdiff_t a_bytes, b_bytes, b_block_bytes, sums_bytes, sums_rows, sums_stride;
    ptrdiff_t part_bytes, workspace_bytes;

    /* For `explain`. */
    const char *kernel_name, **declined; /* a reason for each row of the table, or null */
    char transposed, folded, small_integers;
};

/* What a kernel finds at its tile's `context`. */
typedef struct {
    const Product *product;
    const Plan *plan;
    char *sums;     /* a buffer for sums that the result cannot hold, or null */
    char *a_buffer; /* for COPY_IN_KERNEL */
} KernelContext;

/* How a path lets threads share a product: the units of a task's rows and columns, and the length
   of the shortest part of k, or 0 to leave k whole. */
typedef struct {
    ptrdiff_t row_unit, col_unit, shortest_part;
    int coarse; /* its packing is so costly that tasks should be few and wide */
} Cuts;

static inline ptrdiff_t task_count(const Split *split) {
    return split->batch_parts * split->row_parts * split->col_parts * split->k_parts;
}

/* Whether the epilogue reads an array of its own. */
static inline int has_epilogue_arrays(const Product *product) {
    const Matrix *x = product->matrix;
    return x[ROLE_C].data || x[ROLE_BIAS].data || x[ROLE_A_SCALE].data || x[ROLE_B_SCALE].data;
}

/* Whether the sums need more than a conversion to become the result. */
static inline int has_epilogue(const Product *product) {
    const Scalar alpha = product->alpha;
    return (alpha.real != 1 && alpha.integer != 1) || alpha.imag != 0 || product->activation ||
           has_epilogue_arrays(product);
}

/* Whether memory runs down the columns. The planner and the packers must agree on this. */
static inline int is_column_major(const Matrix *x) {
    return x->row_stride && llabs(x->row_stride) < llabs(x->col_stride);
}

/* Whether the neighbouring items of a batch have the same b. */
static inline int shares_b(const Batch *batch) {
    const Axis *last = batch->axes + batch->rank;
    return batch->rank && !last[-1].stride[ROLE_B] && !last[-1].stride[ROLE_B_ZERO];
}

/* Whether to compute only the upper triangle of a @ a.T, and to copy it into the lower. */
static inline int takes_triangle(const Plan *plan) {
    enum { LEAST_SIDE = 96, LEAST_DEPTH = 48 };
    const Product *product = &plan->product;
    if (!(plan->symmetric || plan->hermitian) || product->m != product->n) return 0;
    /* A complex sum and its mirror image add their terms in different orders, so only a copy makes
       them equal. But in the fixed order, each must be what its own row and column give. */
    if (kind(plan->sums) == COMPLEX) return !plan->fixed_order;
    /* A real sum equals its mirror image anyway, so we copy only where that is quicker. */
    return product->n >= LEAST_SIDE && product->k >= LEAST_DEPTH;
}

#ifdef __cplusplus
extern "C" {
#endif
/* lesson/, in Cython */
void five_loops(const Loops *loops, Region region);
Packed pack_rows(const Operand *, ptrdiff_t, ptrdiff_t, ptrdiff_t, ptrdiff_t, char *);
Packed pack_slivers(const Operand *, ptrdiff_t, ptrdiff_t, ptrdiff_t, ptrdiff_t, char *);
Packed in_place(const Operand *, ptrdiff_t, ptrdiff_t, ptrdiff_t, ptrdiff_t, char *);
ptrdiff_t depth_for_l1(const Family *family);
BlockSizes sizes_for(const Family *family, ptrdiff_t m, ptrdiff_t n, ptrdiff_t kc);
/* tier.pyx */
int allowed_threads(int max_threads);
int share_pass(void (*do_task)(void *, int, ptrdiff_t), void *, ptrdiff_t tasks, int max_threads);
/* batches.cpp */
void merge_axes(Batch *batch);
int fold(Product *product, Batch *batch);
void unfold(Product *product, Batch *batch);
void transpose_product(Product *product, Batch *batch);
void select_item(const Product *first, const Batch *batch, ptrdiff_t index, Product *item);
/* families.cpp */
const Family *cheapest(const Isa *isa, int sums, int a, int b, int result, ptrdiff_t n);
const Family *for_small_integers(Plan *plan);
const Family *unit_for(const Plan *plan);
void drop_zero_point(Plan *plan);
/* ranges.cpp */
Exponents exponents_of(const Plan *plan, int role);
const char *out_of_range(const Plan *plan);
/* splits.cpp and buffers.cpp */
void share_work(Plan *plan, Cuts cuts);
Task task_at(const Split *split, ptrdiff_t index);
ptrdiff_t widest(const Split *split);
ptrdiff_t limit_width(Plan *plan, ptrdiff_t column_bytes);
void size_buffers(Plan *plan);
/* run/ */
void run_loops(const Plan *plan, const Task *task, char *buffers, char *parts, struct Watch *watch);
void run_items(const Plan *plan, const Task *task, struct Watch *watch);
void call_directly(const Product *first, const Axis *axis, const Plan *plan);
void touch(const char *first, ptrdiff_t size);
void add_parts(const Plan *plan, char *parts);
#ifdef __cplusplus
}
#endif
