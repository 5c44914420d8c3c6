// A product of one-hot rows and a constant matrix picks rows of the matrix. JAX and TensorFlow
// models look up their embeddings that way.
#include "kernels/gemm/weights.h"
#include "ops/lower/build.h"
#include "ops/lower/lowerings.h"

static bool is_number(const Wire *wire, double number) {
    return wire->constant && element_as_real(wire->tensor.data, wire->tensor.dtype, 0) == number;
}

// Whether the wire counts from 0 along its last axis, which is its only long one.
static bool is_count(const Wire *wire, int64_t depth) {
    const Tensor *tensor = &wire->tensor;
    bool counts = wire->constant && tensor->rank > 0 && tensor->count == depth &&
                  tensor_width(tensor) == depth;
    for (int64_t i = 0; counts && i < depth; i++) {
        counts = element_as_real(tensor->data, tensor->dtype, i) == (double)i;
    }
    return counts;
}

// Gives the position of the 1 in each row, with a last axis of size 1, or NULL.
static Wire *hot_positions(Graph *graph, const Wire *rows, int64_t depth) {
    const int rank = rows->tensor.rank;
    const Node *cast = wire_made_by(rows, OP_CAST);
    const Node *maker = wire_made_by(cast ? cast->in[0] : rows, OP_ONE_HOT);
    if (maker) {
        int64_t axis = attr_int(&(OpCall){.op = maker->op, .attrs = maker->attrs}, "axis");
        // The last operand is the depth, unless that is an attribute.
        bool is_plain = maker->in[maker->in_count - 1]->constant &&
                        (axis == -1 || axis == rank - 1) && is_number(maker->in[1], 1) &&
                        is_number(maker->in[2], 0);
        return is_plain ? add_new_axes(graph, maker->in[0], rank - 1, 1) : NULL;
    }
    maker = cast ? wire_made_by(cast->in[0], OP_EQUAL) : NULL;
    for (int i = 0; maker && i < 2; i++) {
        const Tensor *positions = &maker->in[i]->tensor;
        if (positions->rank == rank && positions->dims[rank - 1] == 1 &&
            is_count(maker->in[1 - i], depth)) {
            return maker->in[i];
        }
    }
    return NULL;
}

Wire *look_up_rows(Graph *graph, const Node *product, bool is_transposed) {
    const Tensor *rows = &product->in[0]->tensor;
    Wire *table = product->in[1];
    if (!is_all_float32(product) || !table->constant || table->tensor.rank != 2 ||
        table->tensor.count == 0 || tensor_width(rows) != table->tensor.dims[is_transposed]) {
        return NULL;
    }
    const int64_t depth = tensor_width(rows);
    Wire *positions = hot_positions(graph, product->in[0], depth);
    // An infinity or a NaN would spoil its column in every row of a product.
    if (!positions || !dtype_in(positions->tensor.dtype, INTEGERS) ||
        !all_finite(table->tensor.data, DTYPE_FLOAT32, table->tensor.count)) {
        return NULL;
    }
    table = is_transposed ? add_transpose(graph, table, (int64_t[]){1, 0}) : table;
    Wire *indices = graph_call(graph, OP_SQUEEZE, &positions, 1, NAMED({"axis", INTS_VALUE(-1)}));
    Wire *picked = graph_call(graph, OP_TAKE, (Wire *[]){table, indices}, 2,
                              NAMED({"axis", INT_VALUE(0)}, {"mode", STRING_VALUE("clip")}));
    // A position out of range makes a row of zeros.
    Wire *nearest =
        graph_call(graph, OP_CLIP, &positions, 1,
                   NAMED({"a_min", REAL_VALUE(0)}, {"a_max", REAL_VALUE((double)(depth - 1))}));
    Wire *choices[] = {add_binary(graph, OP_EQUAL, positions, nearest), picked,
                       add_scalar(graph, DTYPE_FLOAT32, 0)};
    return table && table->constant ? graph_call(graph, OP_WHERE, choices, 3, NULL) : NULL;
}
