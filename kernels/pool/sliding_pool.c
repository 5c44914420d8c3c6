// Pooling of channels-last float32 images with small windows, in one pass. The rows that a window
// spans are first pooled into a line, which stays in the cache and is then pooled along its length.
#include "kernels/pool/pool.h"
#include "vm/core/thread_pool.h"
#include "vm/value/broadcast.h"
#include "vm/value/scratch.h"

// A window's sums are running ones, whose error grows with their taps.
enum { MOST_TAPS = 256 };

enum { LINE_ELEMENTS = 4096 };

enum { DEPTH, HEIGHT, WIDTH };

// Whether every window of a maximum is sure to hold an element.
static bool windows_are_filled(const WindowAxis *axis) {
    bool ends_inside =
        dim_is_known(axis->in)
            ? axis->in > 0 && (axis->out - 1) * axis->stride - axis->pad_before < axis->in
            : axis->stride + axis->pad_after <= axis->kernel &&
                  axis->pad_before + axis->pad_after < axis->kernel;
    return axis->dilation == 1 && axis->pad_before < axis->kernel && ends_inside;
}

bool pool_suits_sliding(const Pool *pool) {
    int64_t taps = window_taps(&pool->window);
    bool suits = !pool->is_adaptive && dim_is_known(taps) && taps <= MOST_TAPS;
    for (int i = 0; suits && !pool->is_average && i < pool->window.rank; i++) {
        suits = windows_are_filled(&pool->window.axes[i]);
    }
    return suits;
}

// An item is a segment of one row of the result.
typedef struct Slide {
    Pool pool; // with three axes
    PoolLoop *loop;
    const float *in;
    float *out;
    int64_t channels;
    int64_t in_stride; // from one pixel to the next
    int64_t out_stride;
    Terms whole; // the outputs of a row whose windows lie inside it
    int64_t segment_width;
    int64_t segments; // in a row
    float *lines;     // one for each worker
    int64_t line_size;
    const ElementRun *post_ops;
} Slide;

// The input's columns that a segment reads, with the window's rows pooled.
typedef struct Line {
    const float *pixels; // NULL if the rows are all padding
    int64_t first_column;
    int64_t stride;
    int64_t divisor;
} Line;

static Terms columns_read(const WindowAxis *width, Terms outputs) {
    int64_t first = outputs.first * width->stride - width->pad_before;
    int64_t end = first + (outputs.count - 1) * width->stride + window_span(width);
    first = max_int(first, 0);
    return (Terms){first, min_int(end, width->in) - first};
}

static Line pool_rows(const Slide *slide, int64_t row, Terms outputs, int worker) {
    const Pool *pool = &slide->pool;
    const WindowAxis *axes = pool->window.axes;
    int64_t y = row % axes[HEIGHT].out;
    int64_t z = row / axes[HEIGHT].out % axes[DEPTH].out;
    int64_t image = row / axes[HEIGHT].out / axes[DEPTH].out;
    Terms planes = pool_inputs(pool, DEPTH, z);
    Terms rows = pool_inputs(pool, HEIGHT, y);
    Terms columns = columns_read(&axes[WIDTH], outputs);
    Line line = {NULL, columns.first, slide->in_stride,
                 pool_divisor(pool, DEPTH, z) * pool_divisor(pool, HEIGHT, y)};
    if (!planes.count || !rows.count || columns.count <= 0) {
        return line;
    }
    int64_t row_step = axes[WIDTH].in * slide->in_stride;
    int64_t plane_step = axes[HEIGHT].in * row_step;
    const float *corner = slide->in + (image * axes[DEPTH].in + planes.first) * plane_step +
                          rows.first * row_step + columns.first * slide->in_stride;
    line.pixels = corner;
    if (planes.count * rows.count == 1) {
        return line;
    }
    bool is_dense = slide->in_stride == slide->channels;
    PoolRun run = {.out = slide->lines + worker * slide->line_size,
                   .repeats = is_dense ? 1 : columns.count,
                   .out_step = slide->channels,
                   .in_step = slide->in_stride,
                   .width = (is_dense ? columns.count : 1) * slide->channels,
                   .taps = rows.count,
                   .tap_step = rows.count > 1 ? axes[HEIGHT].dilation * row_step : 0};
    for (int64_t plane = 0; plane < planes.count; plane++, run.resumes = true) {
        run.in = corner + plane * axes[DEPTH].dilation * plane_step;
        slide->loop(&run);
    }
    line.pixels = run.out;
    line.stride = slide->channels;
    return line;
}

static void pool_line(const Slide *slide, const Line *line, Terms outputs, float *out_row) {
    const WindowAxis *width = &slide->pool.window.axes[WIDTH];
    int64_t end = outputs.first + outputs.count;
    int64_t whole_end = min_int(end, slide->whole.first + slide->whole.count);
    for (int64_t x = outputs.first, count; x < end; x += count) {
        Terms taps = pool_inputs(&slide->pool, WIDTH, x);
        float *out = out_row + x * slide->out_stride;
        count = line->pixels && x >= slide->whole.first && x < whole_end ? whole_end - x : 1;
        if (!line->pixels || !taps.count) {
            memset(out, 0, (size_t)slide->channels * sizeof *out);
            continue;
        }
        slide->loop(&(PoolRun){out, line->pixels + (taps.first - line->first_column) * line->stride,
                               .repeats = count, .out_step = slide->out_stride,
                               .in_step = count > 1 ? width->stride * line->stride : 0,
                               .width = slide->channels, .taps = taps.count,
                               .tap_step = taps.count > 1 ? width->dilation * line->stride : 0,
                               .divisor = line->divisor * pool_divisor(&slide->pool, WIDTH, x)});
    }
}

static void slide_segments(void *data, int64_t begin, int64_t end, int worker) {
    const Slide *slide = data;
    int64_t width = slide->pool.window.axes[WIDTH].out;
    for (int64_t item = begin; item < end; item++) {
        int64_t row = item / slide->segments;
        int64_t x = item % slide->segments * slide->segment_width;
        Terms outputs = {x, min_int(slide->segment_width, width - x)};
        Line line = pool_rows(slide, row, outputs, worker);
        pool_line(slide, &line, outputs, slide->out + row * width * slide->out_stride);
        if (slide->post_ops) {
            int64_t first = (row * width + x) * slide->channels;
            element_run_range((void *)slide->post_ops, first,
                              first + outputs.count * slide->channels, worker);
        }
    }
}

bool pool_sliding(Context *context, const Pool *pool, const Tensor *image,
                  const struct ElementRun *post_ops, const Tensor *out) {
    const PoolLoops *loops = float_pool_loops();
    Slide slide = {*pool,
                   pool->is_average ? loops->average : loops->maximum,
                   image->data,
                   out->data,
                   tensor_width(image),
                   tensor_row_stride(image),
                   tensor_row_stride(out),
                   .post_ops = post_ops};
    for (int axis = DEPTH; axis <= WIDTH; axis++) {
        slide.pool.window.axes[axis] = axis_from_end(&pool->window, WIDTH + 1 - axis);
    }
    const WindowAxis *width = &slide.pool.window.axes[WIDTH];
    int64_t span = window_span(width);
    slide.whole = terms_within(-width->pad_before, width->stride, width->out,
                               max_int(width->in - span + 1, 0));
    // Neighbouring segments both pool the columns where their windows overlap.
    int64_t columns =
        max_int(LINE_ELEMENTS / slide.channels, dim_multiply(4, span - width->stride));
    slide.segments = ceil_divide(width->out, max_int(columns / width->stride, 1));
    slide.segment_width = ceil_divide(width->out, slide.segments);
    slide.segments = ceil_divide(width->out, slide.segment_width);
    columns = min_int((slide.segment_width - 1) * width->stride + span, width->in);
    slide.line_size = round_up(columns * slide.channels, CACHE_LINE);
    slide.lines = scratch_buffer(context, context->thread_count * slide.line_size, sizeof(float));
    int64_t rows = window_taps(&pool->window) / width->kernel;
    double loads = (double)(columns * (rows + 1) + slide.segment_width * (width->kernel + 1));
    return slide.lines &&
           parallel_for(context, out->count / slide.channels / width->out * slide.segments,
                        100 + loads * (double)max_int(slide.channels, 8) / 12, slide_segments,
                        &slide);
}
