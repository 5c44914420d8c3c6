// The gradients of 2-D pooling.
#include <math.h>

#include "kernels/copy/strided.h"
#include "ops/nn/pooling/pool.h"

enum { GRADIENT, DATA };

static bool pool_gradient_shape(OpCall *call) {
    Pool pool;
    Shape gradient;
    if (!pool_geometry(call, DATA, &pool) ||
        !layout_logical_shape(call, &pool.layout, GRADIENT, &gradient)) {
        return false;
    }
    Shape expected = window_result(&pool.window, pool.batch, pool.channels);
    return expect_gradient(call, &expected, &gradient) &&
           op_yield_like(call, call->in[DATA].dtype, &call->in[DATA]);
}

// The tensors are float64, in NCHW order.
typedef struct PoolGradient {
    const Context *context;
    Pool pool;
    Tensor gradient;
    Tensor data;
    Tensor out;
} PoolGradient;

// A window's gradient is shared out evenly, or goes to its first maximum. False after a stop.
static bool return_gradient(const PoolGradient *job, int64_t plane, int64_t y, int64_t x) {
    const Pool *pool = &job->pool;
    const WindowAxis *down = &pool->window.axes[0];
    const WindowAxis *across = &pool->window.axes[1];
    const double *data = job->data.data;
    double *out = job->out.data;
    double gradient =
        ((const double *)job->gradient.data)[(plane * down->out + y) * across->out + x];
    double share = gradient / ((double)pool_divisor(pool, 0, y) * (double)pool_divisor(pool, 1, x));
    Terms rows = pool_inputs(pool, 0, y);
    Terms columns = pool_inputs(pool, 1, x);
    int64_t best = -1;
    for (int64_t i = 0; i < rows.count; i++) {
        if (context_must_stop(job->context)) {
            return false;
        }
        int64_t row = plane * down->in + rows.first + i * down->dilation;
        for (int64_t j = 0; j < columns.count; j++) {
            int64_t at = row * across->in + columns.first + j * across->dilation;
            if (pool->is_average) {
                out[at] += share;
            } else if (best < 0 || !(isnan(data[best]) || data[at] <= data[best])) {
                best = at;
            }
        }
    }
    if (best >= 0) {
        out[best] += gradient;
    }
    return rows.count || !context_must_stop(job->context);
}

static void return_gradients(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const PoolGradient *job = data;
    const WindowAxis *axes = job->pool.window.axes;
    for (int64_t plane = begin; plane < end; plane++) {
        for (int64_t y = 0; y < axes[0].out; y++) {
            for (int64_t x = 0; x < axes[1].out; x++) {
                if (!return_gradient(job, plane, y, x)) {
                    return;
                }
            }
        }
    }
}

static bool pool_gradient_kernel(OpCall *call) {
    PoolGradient job = {call->context};
    const Layout *layout = &job.pool.layout;
    if (!pool_geometry(call, DATA, &job.pool) ||
        !layout_unpack(call, layout, &call->in[GRADIENT], DTYPE_FLOAT64, &job.gradient) ||
        !layout_unpack(call, layout, &call->in[DATA], DTYPE_FLOAT64, &job.data) ||
        !layout_stage(call, layout, &call->out[0], DTYPE_FLOAT64, &job.out) ||
        !fill_tensor(call->context, &job.out, &(double){0})) {
        return false;
    }
    double cost = 8;
    for (int i = 0; i < 2; i++) {
        cost *= (double)job.pool.window.axes[i].out * (double)job.pool.window.axes[i].kernel;
    }
    return parallel_for(call->context, job.pool.batch * job.pool.channels, cost, return_gradients,
                        &job) &&
           context_poll(call->context) && layout_pack(call, layout, &job.out, &call->out[0]);
}

static const OperandSpec POOL_OPERANDS[] = {
    {"out_grad", FLOATS}, {"data", FLOATS, OPERAND_LIKE_FIRST}, {0}};

const Op pool_gradient_ops[] = {
    {"nn.max_pool2d_grad", "Sends each window's gradient back to its first maximum.", POOL_OPERANDS,
     MAX_POOL2D_ATTRS, pool_gradient_shape, pool_gradient_kernel, .variant = 2},
    {"nn.avg_pool2d_grad", "Shares each window's gradient among its elements.", POOL_OPERANDS,
     AVG_POOL2D_ATTRS, pool_gradient_shape, pool_gradient_kernel, .variant = 2 | POOL_AVERAGE},
    {0},
};
