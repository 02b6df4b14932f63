/* The system's stdlib.h, with an aligned_alloc and a malloc that work as they do on Linux. */
#include_next <stdlib.h>

#if !defined(GEMM_TIERS_STDLIB) && !defined(__cplusplus)
#define GEMM_TIERS_STDLIB

/* In a check, new memory holds huge floats, so that a sum which starts from it fails every time. */
static inline void *gemm_tiers_littered(void *address, size_t size) {
#ifdef GEMM_TIERS_CHECKING
    if (address) __builtin_memset(address, 0xfe, size);
#endif
    return address;
}

static inline void *gemm_tiers_malloc(size_t size) {
    return gemm_tiers_littered(malloc(size), size);
}

#ifdef _WIN32
#include <malloc.h>

/* Windows has no aligned memory that free accepts. So we ask malloc for more, and keep two words
   before the aligned address: what malloc returned, and a mark by which our free knows the pair.
   Before any other block lies the heap's own header, which can be read too. */
#define GEMM_TIERS_MARK(address) ((size_t)(address) ^ 0x9e3779b97f4a7c15u)

static inline void *gemm_tiers_aligned_alloc(size_t alignment, size_t size) {
    if (alignment < 16) alignment = 16;
    if (alignment & (alignment - 1) || size + alignment + 16 < size) return NULL;
    const size_t block = (size_t)malloc(size + alignment + 16);
    if (!block) return NULL;
    size_t *aligned = (size_t *)((block + 16 + alignment - 1) & -alignment);
    aligned[-2] = block, aligned[-1] = GEMM_TIERS_MARK(aligned);
    return gemm_tiers_littered(aligned, size);
}

static inline void gemm_tiers_free(void *address) {
    __asm__("" : "+r"(address)); /* The compiler must not know that we look outside the block. */
    volatile size_t *words = (size_t *)address;
    if (words && words[-1] == GEMM_TIERS_MARK(words)) words[-1] = 0, address = (void *)words[-2];
    free(address);
}
#define free gemm_tiers_free

static inline int gemm_tiers_posix_memalign(void **address, size_t alignment, size_t size) {
    return (*address = gemm_tiers_aligned_alloc(alignment, size)) ? 0 : 12; /* ENOMEM */
}
#define posix_memalign gemm_tiers_posix_memalign

#else
/* macOS refuses a size that is no multiple of the alignment. */
static inline void *gemm_tiers_aligned_alloc(size_t alignment, size_t size) {
    void *address;
    if (posix_memalign(&address, alignment < 16 ? 16 : alignment, size)) return NULL;
    return gemm_tiers_littered(address, size);
}
#endif

#define aligned_alloc gemm_tiers_aligned_alloc
#ifdef GEMM_TIERS_CHECKING
#define malloc gemm_tiers_malloc
#endif
#endif
