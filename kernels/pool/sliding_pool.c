// Pooling of channels-last float32 images with small windows, in one pass. The rows that a window
// spans are first pooled into a line, which stays in the cache and is then pooled along its length.
#include "kernels/pool/pool.h"
#include "vm/core/thread_pool.h"
#include "vm/value/broadcast.h"
#include "vm/value/scratch.h"

// A window's sums are running ones, whose error grows with their taps.
enum { MOST_TAPS = 256 };

enum { LINE_ELEMENTS = 4096 };

// The axes in the order of the loops over them. The first two are the depth and the height, or with
// a ring the reverse, which keeps what is read again in the second-level cache.
enum { OUTER, INNER, WIDTH };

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
    int64_t in_steps[WIDTH]; // these two count pixels
    int64_t out_steps[WIDTH];
    Terms whole; // the outputs of a row whose windows lie inside it
    int64_t segment_width;
    int64_t segments; // in a row
    // For each worker: a line, and then a ring of rows whose planes are already pooled, if the next
    // windows would otherwise pool them again.
    float *lines;
    int64_t ring_rows;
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

// Along this run of items, the input's rows before `end` have entered the ring.
typedef struct Ring {
    int64_t run;
    int64_t end;
} Ring;

static Terms columns_read(const WindowAxis *width, Terms outputs) {
    int64_t first = outputs.first * width->stride - width->pad_before;
    int64_t end = first + (outputs.count - 1) * width->stride + window_span(width);
    first = max_int(first, 0);
    return (Terms){first, min_int(end, width->in) - first};
}

// `run` pools the first row's planes into the line. The ring lies after that.
static void pool_through_ring(const Slide *slide, PoolRun run, Terms rows, int64_t row_step,
                              Ring *ring) {
    float *line = run.out;
    const float *corner = run.in;
    for (int64_t y = max_int(ring->end, rows.first); y < rows.first + rows.count; y++) {
        run.out = line + (1 + y % slide->ring_rows) * slide->line_size;
        run.in = corner + (y - rows.first) * row_step;
        slide->loop(&run);
    }
    ring->end = rows.first + rows.count;
    run = (PoolRun){line, .repeats = 1, .width = run.repeats * run.width,
                    .tap_step = slide->line_size};
    // A whole window fills the ring, and takes its rows as they lie there.
    rows.first = rows.count == slide->ring_rows ? 0 : rows.first;
    int64_t end = rows.first + rows.count;
    for (int64_t y = rows.first; y < end; y += run.taps, run.resumes = true) {
        run.in = line + (1 + y % slide->ring_rows) * slide->line_size;
        run.taps = min_int(end - y, slide->ring_rows - y % slide->ring_rows);
        slide->loop(&run);
    }
}

// A row of the result.
typedef struct OutputRow {
    int64_t image;
    int64_t outer;
    int64_t inner;
} OutputRow;

static Line pool_rows(const Slide *slide, OutputRow place, Terms outputs, Ring *ring, int worker) {
    const Pool *pool = &slide->pool;
    const WindowAxis *axes = pool->window.axes;
    Terms planes = pool_inputs(pool, OUTER, place.outer);
    Terms rows = pool_inputs(pool, INNER, place.inner);
    Terms columns = columns_read(&axes[WIDTH], outputs);
    Line line = {NULL, columns.first, slide->in_stride,
                 pool_divisor(pool, OUTER, place.outer) * pool_divisor(pool, INNER, place.inner)};
    if (!planes.count || !rows.count || columns.count <= 0) {
        return line;
    }
    int64_t row_step = slide->in_steps[INNER] * slide->in_stride;
    int64_t plane_step = slide->in_steps[OUTER] * slide->in_stride;
    const float *corner =
        slide->in + planes.first * plane_step + rows.first * row_step +
        (place.image * window_inputs(&pool->window) + columns.first) * slide->in_stride;
    line.pixels = corner;
    if (planes.count * rows.count == 1) {
        return line;
    }
    bool is_dense = slide->in_stride == slide->channels;
    PoolRun run = {.out = slide->lines + worker * (1 + slide->ring_rows) * slide->line_size,
                   .in = corner,
                   .repeats = is_dense ? 1 : columns.count,
                   .out_step = slide->channels,
                   .in_step = slide->in_stride,
                   .width = (is_dense ? columns.count : 1) * slide->channels,
                   .taps = rows.count,
                   .tap_step = rows.count > 1 ? axes[INNER].dilation * row_step : 0};
    if (slide->ring_rows) {
        run.taps = planes.count;
        run.tap_step = planes.count > 1 ? axes[OUTER].dilation * plane_step : 0;
        pool_through_ring(slide, run, rows, row_step, ring);
    } else {
        for (int64_t plane = 0; plane < planes.count; plane++, run.resumes = true) {
            run.in = corner + plane * axes[OUTER].dilation * plane_step;
            slide->loop(&run);
        }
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
    const WindowAxis *axes = slide->pool.window.axes;
    int64_t pixels = window_outputs(&slide->pool.window);
    Ring ring = {0};
    for (int64_t item = begin; item < end; item++) {
        // A ring needs the rows of one segment in turn. Otherwise memory is read in its order.
        int64_t run = slide->ring_rows ? axes[INNER].out : 1;
        int64_t row = item / run / slide->segments * run + item % run;
        int64_t x = item / run % slide->segments * slide->segment_width;
        ring = (Ring){item / run, item / run == ring.run ? ring.end : 0};
        OutputRow place = {row / axes[INNER].out / axes[OUTER].out,
                           row / axes[INNER].out % axes[OUTER].out, row % axes[INNER].out};
        int64_t pixel = place.image * pixels + place.outer * slide->out_steps[OUTER] +
                        place.inner * slide->out_steps[INNER];
        Terms outputs = {x, min_int(slide->segment_width, axes[WIDTH].out - x)};
        Line line = pool_rows(slide, place, outputs, &ring, worker);
        pool_line(slide, &line, outputs, slide->out + pixel * slide->out_stride);
        if (slide->post_ops) {
            int64_t first = (pixel + x) * slide->channels;
            element_run_range((void *)slide->post_ops, first,
                              first + outputs.count * slide->channels, worker);
        }
    }
}

static void order_axes(Slide *slide, const Window *window) {
    WindowAxis depth = axis_from_end(window, 3);
    WindowAxis height = axis_from_end(window, 2);
    WindowAxis width = axis_from_end(window, 1);
    bool has_ring = depth.dilation == 1 && depth.kernel > 2 * depth.stride && height.kernel > 1;
    int planes = has_ring ? INNER : OUTER;
    int rows = has_ring ? OUTER : INNER;
    slide->ring_rows = has_ring ? depth.kernel : 0;
    slide->pool.window = (Window){.rank = 3, .axes[WIDTH] = width};
    slide->pool.window.axes[planes] = depth;
    slide->pool.window.axes[rows] = height;
    slide->in_steps[planes] = height.in * width.in;
    slide->in_steps[rows] = width.in;
    slide->out_steps[planes] = height.out * width.out;
    slide->out_steps[rows] = width.out;
}

// Gives the most columns that a segment reads.
static int64_t cut_into_segments(Slide *slide) {
    const WindowAxis *width = &slide->pool.window.axes[WIDTH];
    int64_t span = window_span(width);
    slide->whole = terms_within(-width->pad_before, width->stride, width->out,
                                max_int(width->in - span + 1, 0));
    // Neighbouring segments both pool the columns where their windows overlap.
    int64_t columns = max_int(LINE_ELEMENTS / slide->channels / (1 + slide->ring_rows / 2),
                              dim_multiply(4, span - width->stride));
    int64_t segments = ceil_divide(width->out, max_int(columns / width->stride, 1));
    slide->segment_width = ceil_divide(width->out, segments);
    slide->segments = ceil_divide(width->out, slide->segment_width);
    return min_int((slide->segment_width - 1) * width->stride + span, width->in);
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
    order_axes(&slide, &pool->window);
    int64_t columns = cut_into_segments(&slide);
    slide.line_size = round_up(columns * slide.channels, CACHE_LINE);
    slide.lines = scratch_buffer(context, context->thread_count * (1 + slide.ring_rows),
                                 (size_t)slide.line_size * sizeof(float));
    const WindowAxis *width = &slide.pool.window.axes[WIDTH];
    int64_t rows = window_taps(&pool->window) / width->kernel;
    double loads = (double)(columns * (rows + 1) + slide.segment_width * (width->kernel + 1));
    return slide.lines &&
           parallel_for(context, out->count / slide.channels / width->out * slide.segments,
                        100 + loads * (double)max_int(slide.channels, 8) / 12, slide_segments,
                        &slide);
}
