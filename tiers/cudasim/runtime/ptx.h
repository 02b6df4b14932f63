// The instructions up to compute capability 8.0 that C++ lacks, as the PTX manual defines them.
#pragma once

namespace simulator {

// cvt.f32.f16. Shifted into a float, a half's exponent is 112 too small, subnormals apart.
float ptx::half_to_float(unsigned short bits) {
    const unsigned size = bits & 0x7fff;
    const float x = size < 0x400    ? size * 0x1p-24f
                    : size < 0x7c00 ? bits_as<float>((size << 13) + (112u << 23))
                                    : bits_as<float>(size << 13 | 0x7f800000);
    return bits >> 15 ? -x : x;
}

// cvt.rn.f16.f32: to the nearest, and ties to even.
unsigned short ptx::float_to_half(float x) {
    const unsigned sign = bits_as<unsigned>(x) >> 31 << 15, size = bits_as<unsigned>(fabsf(x));
    if (x != x) return 0x7fff;
    if (fabsf(x) >= 65520) return sign | 0x7c00;
    if (fabsf(x) < 0x1p-14f) return sign | unsigned(nearbyintf(fabsf(x) * 0x1p24f));
    return sign | (size - (112u << 23) + 0xfff + (size >> 13 & 1)) >> 13;
}

// cvt.rn.bf16.f32
static unsigned short float_to_bfloat16(float x) {
    const unsigned bits = bits_as<unsigned>(x);
    return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

static float widen(unsigned short bits, bool bfloat16) {
    return bfloat16 ? bits_as<float>(unsigned(bits) << 16) : ptx::half_to_float(bits);
}

unsigned pack(float first, float second, bool bfloat16) {
    const auto round = bfloat16 ? float_to_bfloat16 : ptx::float_to_half;
    return round(first) | unsigned(round(second)) << 16;
}

static float without_subnormals(float x) { return fabsf(x) < 0x1p-126f ? 0 * x : x; }
float ptx::power_of_two(float x) { return without_subnormals(exp2f(x)); }
float ptx::reciprocal(float x) { return without_subnormals(1 / x); }
float ptx::at_least(float x, float floor) { return x <= floor ? floor : x; }

// A thread's cp.async copies that it has not yet waited for, and the groups that it has closed.
struct Copies {
    struct Copy {
        char *to, bytes[16];
        int size, group;
    };
    std::vector<Copy> list;
    int groups;
};

static Copies copies[MAX_THREADS];

// cp.async reads the first `bytes` of `size`, and writes zeros for the rest. They may land at any
// time before the wait, so until then they are rubbish.
static void start_copy(const void* instruction, void* to, const void* from, int size, int bytes) {
    shared_offset(to, "cp.async");
    if (bytes < 0 || bytes > size) fail(text("asks cp.async for %d bytes of %d.", bytes, size));
    if (bytes) access(instruction, from, bytes, size, LOAD);
    access(instruction, to, size, size, STORE);
    Copies& mine = copies[current];
    mine.list.push_back({static_cast<char*>(to), {}, size, mine.groups});
    if (bytes) memcpy(mine.list.back().bytes, from, bytes);
    spoil(to, size);
}

void ptx::copy_async(void* to, const void* from, int n) { start_copy(CALLER, to, from, 16, n); }
void ptx::copy_word_async(void* to, const void* from, int n) { start_copy(CALLER, to, from, 4, n); }
void ptx::commit_copies() { ++copies[current].groups; }

void wait_for_copies(int pending) {
    Copies& mine = copies[current];
    auto copy = mine.list.begin();
    for (; copy != mine.list.end() && copy->group < mine.groups - pending; ++copy) {
        check_races(copy->to - window(), copy->size, STORE);
        memcpy(copy->to, copy->bytes, copy->size);
    }
    mine.list.erase(mine.list.begin(), copy);
}

// ldmatrix.m8n8.x4: lanes 0 to 7 name the rows of the first matrix, 8 to 15 of the second, and so
// on. Each group of four lanes receives one row of each matrix, or with .trans one column.
void load_matrices(unsigned* out, const void* row, bool transpose) {
    shared_offset(row, "ldmatrix");
    access(CALLER, row, 16, 16, LOAD);
    const Message* rows = exchange("ldmatrix", 0, row, 16);
    const int group = lane() >> 2, in_group = lane() % 4;
    for (int matrix = 0; matrix < 4; ++matrix) {
        unsigned short pair[2];
        for (int i = 0; i < 2; ++i) {
            int r = group, c = in_group * 2 + i;
            if (transpose) std::swap(r, c);
            memcpy(&pair[i], rows[8 * matrix + r].bytes + 2 * c, 2);
        }
        out[matrix] = pair[0] | unsigned(pair[1]) << 16;
    }
}

// stmatrix.m8n8.x4, of compute capability 9.0, is the reverse.
void ptx::store_matrices(void* row, const unsigned* pairs) {
    shared_offset(row, "stmatrix");
    const Message* all = exchange("stmatrix", 0, pairs, 16);
    access(CALLER, row, 16, 16, STORE);
    const int matrix = lane() / 8, group = lane() % 8;
    for (int t = 0; t < 4; ++t)
        memcpy(static_cast<char*>(row) + 4 * t, all[4 * group + t].bytes + 4 * matrix, 4);
}

// mma.row.col, from the manual's "Matrix Fragments". The four lanes of group g hold rows g and
// g + 8 of A, and column g of B. A lane has PARTS runs of N values of k, the same in all three.
template <typename T, int PARTS, int N>
struct Fragments {
    T a[PARTS][2][N], b[PARTS][N];

    template <typename Sum>
    void multiply(Sum* c) const {
        const Message* all = exchange("mma", 0, this, sizeof *this);
        const int group = lane() / 4, col = lane() % 4 * 2;
        Sum sums[4] = {};
        for (int t = 0; t < 4; ++t) {
            const auto rows = bits_as<Fragments>(all[4 * group + t]);
            for (int j = 0; j < 2; ++j) {
                const auto column = bits_as<Fragments>(all[4 * (col + j) + t]);
                for (int part = 0; part < PARTS; ++part)
                    for (int e = 0; e < N; ++e) {
                        sums[j] += rows.a[part][0][e] * column.b[part][e];
                        sums[j + 2] += rows.a[part][1][e] * column.b[part][e];
                    }
            }
        }
        for (int i = 0; i < 4; ++i) c[i] += sums[i];
        count(MMAS, lane() == 0);
    }
};

// m16n8k16, in float16 or bfloat16.
void mma(float* c, const unsigned* a, const unsigned* b, bool bfloat16) {
    const unsigned registers[] = {a[0], a[1], a[2], a[3], b[0], b[1]};
    float numbers[12];
    for (int i = 0; i < 12; ++i) numbers[i] = widen(registers[i / 2] >> i % 2 * 16, bfloat16);
    bits_as<Fragments<float, 2, 2>>(numbers).multiply(c);
}

// m16n8k32, in int8. Sums wrap.
void ptx::mma(unsigned (&c)[4], const unsigned (&a)[4], const unsigned* b) {
    const unsigned registers[] = {a[0], a[1], a[2], a[3], b[0], b[1]};
    bits_as<Fragments<signed char, 2, 4>>(registers).multiply(c);
}

// m8n8k4, twice.
void ptx::mma(double (&c)[4], const double (&a)[2], const double* b) {
    Fragments<double, 1, 1>{{a[0], a[1]}, {b[0]}}.multiply(c);
    count(MMAS, lane() == 0);
}

}  // namespace simulator
