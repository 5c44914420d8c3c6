#include "ops/lower/matrix/packed_product.h"

#include "vm/core/thread_pool.h"

// A block of rows, a stretch of the depth and a run of columns share the second-level cache.
enum { MOST_ROWS = 216, USUAL_ROWS = 96, OWN_ROWS = 48, FEWEST_ROWS = 24, COLUMN_RUN = 512 };
enum { ITEMS_PER_THREAD = 8 };

// A lone row reads this many panels together.
enum { PANELS_PER_ROW_ITEM = 4 };

// An item is one block of rows by one panel, or a lone row by a few. Neighbouring items share rows.
typedef struct ProductJob {
    const PackedProduct *product;
    const GemmKernels *kernels;
    bool is_lone_row;
    int64_t block_rows;
    int64_t row_blocks;
    bool has_block_each; // no thread has more than one
    int64_t item_columns;
    int64_t column_items;
    float *widened; // for each worker, a stretch of one panel, if the weights have 16 bits
} ProductJob;

// The part of one product that a worker is on.
typedef struct Region {
    int64_t index;
    int64_t row;
    int64_t row_count;
    int64_t column;
    int64_t column_end;
    int worker;
} Region;

static void find_patches(const Patches *patches, int64_t first, int64_t count, int64_t *offsets) {
    int64_t index[PATCH_AXES];
    int64_t offset = 0;
    for (int axis = PATCH_AXES - 1; axis >= 0; axis--) {
        index[axis] = first % patches->counts[axis];
        first /= patches->counts[axis];
        offset += index[axis] * patches->strides[axis];
    }
    for (int64_t i = 0; i < count; i++) {
        offsets[i] = offset;
        for (int axis = PATCH_AXES - 1; axis >= 0; axis--) {
            offset += patches->strides[axis];
            if (++index[axis] < patches->counts[axis]) {
                break;
            }
            offset -= index[axis] * patches->strides[axis];
            index[axis] = 0;
        }
    }
}

static int64_t origin_of(const PackedProduct *product, const Region *region) {
    return region->index * product->out_step + region->row * product->out_stride;
}

// Row `k` of the panel that starts at `column`.
static const char *weights_at(const ProductJob *job, const Region *region, int64_t k,
                              int64_t column) {
    const PackedProduct *product = job->product;
    int64_t whole_vectors =
        (product->columns - column + job->kernels->lanes - 1) & -job->kernels->lanes;
    int64_t width = min_int(job->kernels->panel_width, whole_vectors);
    return product->weights + (size_t)region->index * product->weights_step +
           (size_t)(column * product->depth + k * width) * weight_size(product->format);
}

// The weights that the worker will need after the stretch of this panel that ends at `end`.
static const void *upcoming_weights(const ProductJob *job, const Region *region, int64_t k,
                                    int64_t end, int64_t column) {
    const PackedProduct *product = job->product;
    int64_t next = column + job->kernels->panel_width;
    if (next < region->column_end) {
        return weights_at(job, region, k, next);
    }
    if (end < product->depth) {
        return weights_at(job, region, end, region->column);
    }
    if (next < product->columns) {
        return weights_at(job, region, 0, next);
    }
    if (!job->has_block_each && region->row + region->row_count < product->rows) {
        return weights_at(job, region, 0, 0);
    }
    // The next product's follow these.
    return weights_at(job, region, 0, 0) +
           (size_t)(product->depth * round_up(product->columns, job->kernels->lanes)) *
               weight_size(product->format);
}

// Multiplies by the panel at `column`, from its row `k` on.
static void multiply_panel(const ProductJob *job, const Region *region, PanelProduct *part,
                           int64_t k, int64_t column) {
    const PackedProduct *product = job->product;
    const GemmKernels *kernels = job->kernels;
    part->panel = (const float *)weights_at(job, region, k, column);
    if (job->widened) {
        int64_t length = part->tap_count * part->run;
        float *widened = job->widened + region->worker * DEPTH_BLOCK * kernels->panel_width;
        kernels->widen(widened, (const uint16_t *)part->panel,
                       length * round_up(part->columns, kernels->lanes), product->format);
        part->panel = widened;
    }
    kernels->multiply_panel(part);
}

// Multiplies the stretch of the depth that `part` describes, which starts at `k`, by each panel.
static void multiply_stretch(const ProductJob *job, const Region *region, PanelProduct *part,
                             int64_t k) {
    const PackedProduct *product = job->product;
    const IntegerFinish *integers = &product->integers;
    int64_t width = job->kernels->panel_width;
    int64_t end = k + part->tap_count * part->run;
    for (int64_t column = region->column; column < region->column_end; column += width) {
        int64_t origin = origin_of(product, region) + column;
        Finish finish =
            finish_from(&product->finish, origin, region->index * product->bias_step + column);
        part->upcoming = upcoming_weights(job, region, k, end, column);
        part->columns = (int)min_int(width, product->columns - column);
        part->out = product->out + origin;
        part->resumes = k > 0;
        part->finish = end == product->depth ? &finish : NULL;
        if (integers->offsets) {
            part->integers = (IntegerFinish){integers->offsets + column,
                                             integers->scales ? integers->scales + column : NULL};
        }
        multiply_panel(job, region, part, k, column);
    }
    part->finish = NULL;
}

// A stretch is some whole taps, or an even share of a long one.
static void multiply_in_place(const ProductJob *job, const Region *region, PanelProduct rows) {
    PanelProduct part = rows;
    int64_t run_step = rows.run <= DEPTH_BLOCK
                           ? rows.run
                           : ceil_divide(rows.run, ceil_divide(rows.run, DEPTH_BLOCK));
    int64_t tap_step = rows.tap_count == 1 ? 1 : max_int(DEPTH_BLOCK / rows.run, 1);
    for (int64_t tap = 0; tap < rows.tap_count; tap += tap_step) {
        for (int64_t start = 0; start < rows.run; start += run_step) {
            part.a = rows.a + start;
            part.taps = rows.taps + tap;
            part.tap_count = min_int(tap_step, rows.tap_count - tap);
            part.run = min_int(run_step, rows.run - start);
            multiply_stretch(job, region, &part, tap * rows.run + start);
        }
    }
}

static void multiply_block(const ProductJob *job, const Region *region) {
    const PackedProduct *product = job->product;
    const Patches *patches = product->patches;
    int64_t offsets[MOST_ROWS];
    PanelProduct rows = {
        .a = product->a + region->index * product->a_step,
        .row_count = (int)region->row_count,
        .taps = patches ? patches->taps : &ONE_TAP,
        .tap_count = patches ? patches->tap_count : 1,
        .run = patches ? product->depth / patches->tap_count : product->depth,
        .format = job->widened ? WEIGHTS_FLOAT32 : product->format,
        .out_stride = product->out_stride,
    };
    if (patches) {
        find_patches(patches, region->row, region->row_count, offsets);
        rows.row_offsets = offsets;
    } else {
        rows.a += region->row * product->a_stride;
        rows.row_stride = product->a_stride;
    }
    multiply_in_place(job, region, rows);
}

static void multiply_lone_row(const ProductJob *job, const Region *region) {
    const PackedProduct *product = job->product;
    int64_t origin = origin_of(product, region) + region->column;
    RowProduct row = {
        .a = product->a + region->index * product->a_step,
        .depth = product->depth,
        .panels = weights_at(job, region, 0, region->column),
        .columns = region->column_end - region->column,
        .format = product->format,
        .out = product->out + origin,
        .finish = finish_from(&product->finish, origin,
                              region->index * product->bias_step + region->column),
    };
    job->kernels->multiply_row(&row);
}

static void run_epilogue(const PackedProduct *product, const Region *region) {
    int64_t origin = origin_of(product, region) + region->column;
    int64_t width = region->column_end - region->column;
    int64_t rows = width == product->out_stride ? 1 : region->row_count;
    int64_t length = rows == 1 ? width * region->row_count : width;
    for (int64_t row = 0; row < rows; row++, origin += product->out_stride) {
        element_run_range((void *)product->epilogue, origin, origin + length, region->worker);
    }
}

static bool is_lone_row(const PackedProduct *product) {
    return product->rows == 1 && !product->patches && product->format <= WEIGHTS_FLOAT16;
}

static void multiply_region(const ProductJob *job, const Region *region) {
    if (job->is_lone_row) {
        multiply_lone_row(job, region);
    } else {
        multiply_block(job, region);
    }
    if (job->product->epilogue) {
        run_epilogue(job->product, region);
    }
}

static void multiply_items(void *data, int64_t begin, int64_t end, int worker) {
    const ProductJob *job = data;
    const PackedProduct *product = job->product;
    for (int64_t item = begin; item < end;) {
        int64_t block = item / job->column_items;
        int64_t first = item % job->column_items;
        int64_t count =
            min_int(min_int(end - item, job->column_items - first), COLUMN_RUN / job->item_columns);
        Region region = {block / job->row_blocks, block % job->row_blocks * job->block_rows,
                         .worker = worker};
        region.row_count = min_int(job->block_rows, product->rows - region.row);
        region.column = first * job->item_columns;
        region.column_end = min_int(region.column + count * job->item_columns, product->columns);
        multiply_region(job, &region);
        item += count;
    }
}

// One block reads the weights only once. But given enough rows, each thread takes its own, which
// then stay in its cache from one operator to the next. The threads may also need more items.
static int64_t choose_block_rows(const ProductJob *job, int threads) {
    const PackedProduct *product = job->product;
    int64_t blocks = product->rows <= MOST_ROWS ? 1 : ceil_divide(product->rows, USUAL_ROWS);
    int64_t items = product->count * job->column_items;
    bool divides = items % threads == 0 && product->columns % job->item_columns == 0;
    if (product->count == 1 && product->rows >= OWN_ROWS * threads) {
        blocks = product->rows <= MOST_ROWS * threads ? threads : round_up(blocks, threads);
    } else if (threads > 1 && !divides && items * blocks < ITEMS_PER_THREAD * threads) {
        blocks = max_int(min_int(round_up(blocks, threads), product->rows / FEWEST_ROWS), blocks);
    }
    int64_t rows = ceil_divide(product->rows, blocks);
    return blocks <= threads ? rows : round_up(rows, job->kernels->tile_rows);
}

static bool reserve_buffers(Context *context, ProductJob *job) {
    const PackedProduct *product = job->product;
    if (is_half_format(product->format)) {
        job->widened = arena_buffer(&context->scratch, (size_t)context->thread_count * DEPTH_BLOCK,
                                    (size_t)job->kernels->panel_width * sizeof(float));
        if (!job->widened) {
            return false;
        }
    }
    return true;
}

bool multiply_packed(Context *context, const PackedProduct *product) {
    enum { SMALL_PRODUCT = 1 << 17 };
    const GemmKernels *kernels = gemm_kernels();
    ProductJob job = {product, kernels, is_lone_row(product), product->rows};
    double work =
        (double)max_int(product->rows, 4) * (double)product->depth * (double)product->columns;
    if (product->count == 1 && product->rows <= MOST_ROWS && work <= SMALL_PRODUCT) {
        if (!job.is_lone_row && !reserve_buffers(context, &job)) {
            return false;
        }
        multiply_region(&job,
                        &(Region){.row_count = product->rows, .column_end = product->columns});
        return true;
    }
    job.item_columns = kernels->panel_width * (job.is_lone_row ? PANELS_PER_ROW_ITEM : 1);
    job.column_items = ceil_divide(product->columns, job.item_columns);
    job.block_rows = choose_block_rows(&job, context->thread_count);
    job.row_blocks = ceil_divide(product->rows, job.block_rows);
    job.has_block_each = job.row_blocks <= context->thread_count;
    int64_t width = max_int(min_int(job.item_columns, product->columns), kernels->lanes);
    double cost = (double)(job.block_rows * width) *
                  ((double)product->depth / 16 + (product->epilogue ? product->epilogue->cost : 0));
    return (job.is_lone_row || reserve_buffers(context, &job)) &&
           parallel_for(context, product->count * job.row_blocks * job.column_items, cost,
                        multiply_items, &job);
}

void multiply_packed_here(const PackedProduct *product) {
    ProductJob job = {product, gemm_kernels(), is_lone_row(product)};
    for (int64_t row = 0; row < product->rows; row += MOST_ROWS) {
        multiply_region(
            &job, &(Region){0, row, min_int(MOST_ROWS, product->rows - row), 0, product->columns});
    }
}
