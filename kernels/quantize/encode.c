#include "kernels/quantize/encode.h"

#include "kernels/copy/transpose.h"
#include "kernels/quantize/tile.h"
#include "vm/core/thread_pool.h"
#include "vm/value/scratch.h"

typedef struct Workspace {
    QuantizeTile tile;
    float rows[TILE_ROWS][LARGEST_BLOCK];
} Workspace;

typedef struct Job {
    const BlockEncoding *encoding;
    int64_t blocks;
    int64_t panels; // of TILE_ROWS rows
    Workspace *workspaces;
    atomic_bool fits;
} Job;

// Fills the tile with so many rows from `row`, and their weights from `first`.
static void read_tile(const BlockEncoding *encoding, Workspace *space, int64_t row, int64_t rows,
                      int64_t first) {
    int64_t count = min_int(encoding->block_size, encoding->length - first);
    int64_t size = (int64_t)dtype_size(encoding->dtype);
    const char *from = encoding->weights;
    QuantizeTile *tile = &space->tile;
    if (rows < TILE_ROWS || count < encoding->block_size) {
        memset(tile->weights, 0, sizeof tile->weights);
    }
    if (encoding->is_transposed) {
        for (int64_t k = 0; k < count; k++) {
            dtype_convert(tile->weights[k], DTYPE_FLOAT32,
                          from + ((first + k) * encoding->rows + row) * size, encoding->dtype,
                          (size_t)rows);
        }
        return;
    }
    for (int64_t i = 0; i < rows; i++) {
        dtype_convert(space->rows[i], DTYPE_FLOAT32,
                      from + ((row + i) * encoding->length + first) * size, encoding->dtype,
                      (size_t)count);
    }
    transpose_block(tile->weights, sizeof *tile->weights, space->rows, sizeof *space->rows, count,
                    rows, sizeof(float));
}

static void standardise_tile(const BlockEncoding *encoding, QuantizeTile *tile, int64_t rows,
                             int64_t first) {
    for (int64_t k = 0; k < min_int(encoding->block_size, encoding->length - first); k++) {
        float centre = encoding->centres[first + k];
        float spread = encoding->spreads[first + k];
        for (int64_t row = 0; centre != 0 && row < rows; row++) {
            tile->weights[k][row] = (tile->weights[k][row] - centre) / spread;
        }
    }
}

static void encode_tiles(void *data, int64_t begin, int64_t end, int worker) {
    Job *job = data;
    const BlockEncoding *encoding = job->encoding;
    QuantizeTile *tile = &job->workspaces[worker].tile;
    int64_t bytes = encoding->block_size * encoding->bits / 8;
    for (int64_t i = begin; i < end && job->fits; i++) {
        // Tiles follow each other as the weights lie in memory.
        int64_t row = (encoding->is_transposed ? i % job->panels : i / job->blocks) * TILE_ROWS;
        int64_t block = encoding->is_transposed ? i / job->panels : i % job->blocks;
        int64_t rows = min_int(TILE_ROWS, encoding->rows - row);
        read_tile(encoding, &job->workspaces[worker], row, rows, block * encoding->block_size);
        if (encoding->centres) {
            standardise_tile(encoding, tile, rows, block * encoding->block_size);
        }
        if (!tile_kernels()->quantize(tile, encoding->block_size, encoding->bits)) {
            job->fits = false;
            return;
        }
        int64_t at = row * job->blocks + block;
        transpose_block(encoding->codes + at * bytes, job->blocks * bytes, tile->words,
                        sizeof *tile->words, rows, bytes / 4, sizeof(uint32_t));
        for (int64_t r = 0; r < rows; r++, at += job->blocks) {
            encoding->scales[at] = tile->scales[r];
            encoding->zeros[at] = tile->zeros[r];
        }
    }
}

bool encode_blocks(Context *context, const BlockEncoding *encoding, bool *out_fits) {
    Arena mark = context->scratch;
    Job job = {encoding, ceil_divide(encoding->length, encoding->block_size),
               ceil_divide(encoding->rows, TILE_ROWS),
               scratch_buffer(context, context->thread_count, sizeof(Workspace)), true};
    bool done =
        job.workspaces && parallel_for(context, job.panels * job.blocks,
                                       4.0 * TILE_ROWS * encoding->block_size, encode_tiles, &job);
    arena_rewind(&context->scratch, mark);
    *out_fits = job.fits;
    return done;
}
