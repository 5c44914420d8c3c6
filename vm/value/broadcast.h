// The broadcast engine. It runs a small program of elementwise loops over cache-sized tiles: one
// loop for a lone operator, several for a fused run or for the epilogue of a matrix product.
#pragma once

#include "vm/value/element_loop.h"
#include "vm/value/value.h"

enum { MAX_PROGRAM_INPUTS = 16, MAX_PROGRAM_STEPS = 32 };

// A slot is an input of the program or, counting on from the inputs, an earlier step's result.
typedef struct ElementStep {
    ElementKernel kernel;
    DType dtype; // of its result
    uint8_t operand_count;
    uint8_t operands[MAX_ELEMENT_OPERANDS];
    bool is_exported; // it is stored, and the steps can pause after it: see `element_run_open`
} ElementStep;

// The last step gives the result.
typedef struct ElementProgram {
    int input_count;
    int step_count;
    const ElementStep *steps;
} ElementProgram;

enum { CHAIN_HELD = UINT8_MAX };

// A step as part of a chain, which holds one value in registers from each step to the next.
typedef struct ChainLink {
    uint8_t code;
    uint8_t start; // the slot to take up first, or CHAIN_HELD
    uint8_t other; // the slot of a second operand
    uint8_t result;
    bool is_uniform;  // the second operand is a single element
    bool is_reversed; // and comes first
    bool is_kept;     // the result must be stored
    uint8_t length;   // of the chain that starts here; 0 for a step that runs its own loop
    float reals[2];
} ChainLink;

struct Chain {
    const ChainLink *links;
    int length;
    const void *const *slots;
    bool streams; // the last result is too large to be worth caching
};

// Where an input's elements are: a stride, in elements, for each of the run's merged axes.
typedef struct ElementSource {
    const char *data;
    size_t size;
    bool is_dense; // laid out like the result
    bool is_read;  // a whole tile of it, and not just one element
    // If it is a short run that repeats throughout the result, such as a scalar or a bias: its
    // length.
    int64_t period;
    int64_t strides[MAX_RANK];
    size_t buffer; // for gathering a tile; an offset among the worker's buffers
} ElementSource;

// A program bound to its operands.
typedef struct ElementRun {
    const ElementProgram *program;
    ElementSource sources[MAX_PROGRAM_INPUTS];
    ChainLink links[MAX_PROGRAM_STEPS];
    bool streams;
    int rank;
    int64_t dims[MAX_RANK];
    int64_t row; // if not 0, tiles stay within rows of this length
    char *out;
    int64_t out_width; // if the result's rows are spaced out; otherwise 0
    int64_t out_stride;
    size_t tile;      // elements
    size_t slot_size; // bytes
    size_t worker_size;
    char *buffers;
    double cost; // cycles for one element
} ElementRun;

// The inputs must broadcast to `out`'s shape. One of them may be `out` itself, and any whose rows
// are longer than one element may have a row stride. Buffers come from the context's scratch arena.
bool element_run_prepare(Context *context, const ElementProgram *program, const Tensor *in,
                         const Tensor *out, ElementRun *out_run);

// Computes elements [begin, end) of the result. This is a RangeTask.
void element_run_range(void *data, int64_t begin, int64_t end, int worker);

// Like `element_run_prepare`, for a driver that takes the steps itself, on tiles of up to `tile`
// elements of the shape `domain`, and looks at the exported ones. The driver supplies the inputs
// that have no data: one element if they have a count of 1 and are not `is_read`, else a tile.
// No tile crosses a multiple of `span`.
bool element_run_open(Context *context, const ElementProgram *program, const Tensor *in,
                      const Tensor *domain, int64_t tile, int64_t span, ElementRun *out_run);

static inline char *element_run_buffers(const ElementRun *run, int worker) {
    return run->buffers + (size_t)worker * run->worker_size;
}

// An input's elements for a tile, gathered into the worker's buffers if need be.
const void *element_run_input(const ElementRun *run, int input, int64_t first, size_t count,
                              char *buffers);

// Takes steps [begin, end) on one tile.
void element_run_steps(const ElementRun *run, const void *const *slots, int begin, int end,
                       size_t count);

// Fills each of `rows` rows with one of the elements. It may write up to a cache line beyond them.
void repeat_elements(void *to, const void *elements, size_t size, int64_t rows, int64_t length);

// Computes the whole result, on all threads.
bool element_program_run(Context *context, const ElementProgram *program, const Tensor *in,
                         const Tensor *out);

// A new tensor with the elements of `tensor`, broadcast to the dimensions of `like`.
TensorObject *tensor_broadcast(Context *context, const Tensor *tensor, const Tensor *like);
