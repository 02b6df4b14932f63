// Making records of a Quantized b, for the kernel of paths/rounded.h.
#pragma once
#include "records.h"

namespace {

// Its scales are 1, since the epilogue applies the real ones.
struct ByteRecord {
    float scale[RECORD_COLUMNS], zero_point[RECORD_COLUMNS];
    uint8_t codes[8][RECORD_COLUMNS][4];
};

// Fill a record from 32 rows of bytes. Adding `shift` makes signed ones unsigned.
INLINE void fill_record(ByteRecord &__restrict record, const uint8_t *__restrict rows,
                        ptrdiff_t stride, const float *zero_points, uint8_t shift) {
    for (int word = 0; word < 8; word++, rows += 4 * stride)
        NOT_UNROLLED for (int lane = 0; lane < RECORD_COLUMNS; lane++)
            UNROLLED for (int i = 0; i < 4; i++)
                record.codes[word][lane][i] = rows[i * stride + lane] + shift;
    for (int lane = 0; lane < RECORD_COLUMNS; lane++)
        record.scale[lane] = 1, record.zero_point[lane] = zero_points[lane] + shift;
}

inline Packed pack_records(const Operand *x, ptrdiff_t p, ptrdiff_t j, ptrdiff_t depth,
                          ptrdiff_t cols, char *buffer) {
    constexpr ptrdiff_t WIDTH = 4 * RECORD_COLUMNS, HEIGHT = 128, BYTES = sizeof(ByteRecord);
    const Matrix &zero = x->zero_point;
    const ptrdiff_t blocks = (depth + 31) / 32;
    const uint8_t shift = x->matrix.dtype == DT_INT8 ? MIDDLE<8> : 0;

    alignas(64) uint8_t piece[HEIGHT][WIDTH] = {};
    for (ptrdiff_t left = 0; left < cols; left += WIDTH) {
        const ptrdiff_t width = min(WIDTH, cols - left);
        ByteRecord *records = (ByteRecord *)buffer + left / RECORD_COLUMNS * blocks;
        float zeros[WIDTH] = {};
        if (zero.data) read_run(zero, address(&zero, 0, j + left), zero.col_stride, width, zeros);
        for (ptrdiff_t top = 0; top < depth; top += HEIGHT) {
            const ptrdiff_t height = min(HEIGHT, depth - top);
            read_block<uint8_t>(*x, p + top, j + left, height, width, (char *)piece, WIDTH);
            for (ptrdiff_t col = 0; col < width; col += RECORD_COLUMNS)
                for (ptrdiff_t row = 0; row < height; row += 32)
                    fill_record(records[col / RECORD_COLUMNS * blocks + (top + row) / 32],
                                (uint8_t *)piece + row * WIDTH + col, WIDTH, zeros + col, shift);
        }
    }
    return {buffer, BYTES, blocks * BYTES};
}

// The records of a tile, whichever kind of quantized operand b is.
INLINE Records records_of(const Tile &tile) {
    const Product &x = product_of(tile);
    if (x.block_format.bits) return {tile.b, tile.b_stride, tile.b_step, x.block_format};
    Records b = {tile.b, tile.b_stride, tile.b_step, {32, 8, DT_FLOAT32, ZERO_POINT, DT_FLOAT32}};
    // Zero points that are all the middle code keep their room, but need not be read.
    if (x.matrix[ROLE_B].dtype == DT_INT8 && !x.matrix[ROLE_B_ZERO].data)
        b.format.offset = NO_OFFSET;
    return b;
}

}  // namespace
