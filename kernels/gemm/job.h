// The loops around the microkernel, for a product whose method and blocking gemm.c has chosen.
#pragma once

#include "kernels/gemm/gemm.h"

// A block of rows, a K block and a run of columns share the second-level cache.
enum { MOST_ROWS = 216, COLUMN_RUN = 512 };

// After so many K blocks, float32 sums are carried into float64.
enum { BLOCKS_PER_CARRY = 64 };

// A K block of the strided loop fills the first-level cache.
enum { STRIDED_K_BLOCK = 128 };

// Where a block of B comes from.
typedef enum BlockSource { FROM_PACKED, FROM_DECODED, FROM_COPY, FROM_STORED } BlockSource;

// An item is one block of rows by `item_columns`. Neighbouring items share their rows.
typedef struct GemmJob {
    const Context *context; // NULL inside another task
    const Gemm *gemm;
    const char *packed;
    GemmLoop *multiply;
    BlockSource source;
    bool applies_epilogue; // in registers
    bool has_block_each;   // no thread has more than one block of rows
    bool skips_zeros;
    int64_t step_size; // of a packed column
    int64_t run_steps;
    int64_t block_steps; // of one run
    int64_t block_runs;
    int64_t block_columns;
    int64_t block_rows;
    int64_t row_blocks;
    int64_t item_columns;
    int64_t column_items;
    int64_t *b_offsets;  // room for a strided K block's
    char *panels;        // for each worker, a K block of one panel that is decoded or copied
    double *totals;      // for each worker, a region's carried sums
    float *partial_sums; // for each worker, what the sparse loop needs
    float *staged;       // for each worker, a K block of A after the prologue
} GemmJob;

static inline int64_t size_of(DType dtype) { return (int64_t)dtype_size(dtype); }

static inline void space_rows(int64_t *offsets, int64_t count, int64_t pitch) {
    for (int64_t k = 0; k < count; k++) {
        offsets[k] = k * pitch;
    }
}

// Whether its sums have more than BLOCKS_PER_CARRY K blocks.
bool gemm_is_deep(const GemmJob *job);

// Takes each worker's buffers from the scratch arena.
bool gemm_reserve_buffers(Context *context, GemmJob *job);

// These two are tasks for `parallel_for`, whose data is the job. In the second, an item is a whole
// product, which takes one call of the microkernel.
void gemm_compute_items(void *data, int64_t begin, int64_t end, int worker);
void gemm_compute_small_products(void *data, int64_t begin, int64_t end, int worker);

// One block of rows of the first product, on this thread.
void gemm_compute_rows(const GemmJob *job, int64_t row, int64_t rows);

// One row by packed weights, in one call of the microkernel.
void gemm_compute_gemv(const Gemm *gemm);
