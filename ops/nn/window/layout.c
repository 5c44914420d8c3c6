#include "ops/nn/window/layout.h"

#include "kernels/copy/strided.h"
#include "vm/op/arguments.h"

static bool read_axes(const char *text, const char *letters, Layout *layout) {
    BlockedLayout parsed;
    if (!parse_layout(text, &parsed)) {
        return false;
    }
    layout->rank = parsed.rank;
    for (int i = 0; i < parsed.rank; i++) {
        const char *letter = strchr(letters, 'A' + parsed.letters[i]);
        if (!letter) {
            return false;
        }
        (parsed.is_inner[i] ? layout->block_axes : layout->axes)[letter - letters] = i;
        layout->blocks[letter - letters] = parsed.blocks[parsed.letters[i]];
    }
    return __builtin_popcount(parsed.letter_set) == layout->logical_rank;
}

bool layout_parse(const OpCall *call, const char *attribute, const char *letters,
                  Layout *out_layout) {
    const char *text = attr_string(call, attribute);
    *out_layout = (Layout){.text = text, .logical_rank = (int)strlen(letters)};
    return read_axes(text, letters, out_layout) ||
           op_fail(call, "expected %s to be an arrangement of %s, but found \"%s\"", attribute,
                   letters, text);
}

Layout layout_in_order(const char *letters) {
    Layout layout = {.text = letters, .logical_rank = (int)strlen(letters)};
    read_axes(letters, letters, &layout);
    return layout;
}

static Shape logical_shape(const Layout *layout, const Tensor *stored) {
    Shape shape = {.rank = layout->logical_rank};
    for (int i = 0; i < shape.rank; i++) {
        shape.dims[i] = dim_multiply(stored->dims[layout->axes[i]], max_int(layout->blocks[i], 1));
    }
    return shape;
}

bool layout_logical_shape(const OpCall *call, const Layout *layout, int operand, Shape *out_shape) {
    const Tensor *stored = &call->in[operand];
    if (!op_expect_rank(call, operand, layout->rank, layout->rank)) {
        return false;
    }
    for (int i = 0; i < layout->logical_rank; i++) {
        if (layout->blocks[i] &&
            dims_differ(layout->blocks[i], stored->dims[layout->block_axes[i]])) {
            return op_fail(call, "expected a shape with the blocks of layout \"%s\", but found %s",
                           layout->text, dims_label(stored->dims, stored->rank).text);
        }
    }
    *out_shape = logical_shape(layout, stored);
    return true;
}

bool layout_stored_shape(const OpCall *call, const Layout *layout, const Shape *logical,
                         Shape *out_shape) {
    *out_shape = (Shape){.rank = layout->rank};
    for (int i = 0; i < layout->logical_rank; i++) {
        int64_t dim = logical->dims[i];
        int64_t block = layout->blocks[i];
        if (block && dim_is_known(dim) && dim % block) {
            return op_fail(call,
                           "expected a shape that fills the blocks of layout \"%s\", but found %s",
                           layout->text, dims_label(logical->dims, logical->rank).text);
        }
        if (block) {
            out_shape->dims[layout->block_axes[i]] = block;
        }
        out_shape->dims[layout->axes[i]] = dim_divide(dim, max_int(block, 1));
    }
    return true;
}

// Lists the stored axes in logical order, and tells whether that is their own order.
static bool logical_order(const Layout *layout, int *out_order) {
    int count = 0;
    for (int i = 0; i < layout->logical_rank; i++) {
        out_order[count++] = layout->axes[i];
        if (layout->blocks[i]) {
            out_order[count++] = layout->block_axes[i];
        }
    }
    bool is_same = true;
    for (int i = 0; i < count; i++) {
        is_same &= out_order[i] == i;
    }
    return is_same;
}

bool layout_unpack(const OpCall *call, const Layout *layout, const Tensor *stored, DType dtype,
                   Tensor *out_logical) {
    Tensor logical;
    int order[2 * MAX_LOGICAL_RANK];
    return layout_stage(call, layout, stored, stored->dtype, &logical) &&
           (logical_order(layout, order) ||
            copy_transposed(call->context, logical.data, stored, order)) &&
           op_convert(call, &logical, dtype, out_logical);
}

bool layout_stage(const OpCall *call, const Layout *layout, const Tensor *stored, DType dtype,
                  Tensor *out_logical) {
    Shape shape = logical_shape(layout, stored);
    int order[2 * MAX_LOGICAL_RANK];
    if (!logical_order(layout, order) || dtype != stored->dtype) {
        return op_temporary(call, dtype, &shape, out_logical);
    }
    const int64_t *dims =
        arena_copy(&call->context->scratch, shape.dims, (size_t)shape.rank, sizeof *dims);
    if (dims) {
        *out_logical = tensor_view(dtype, shape.rank, dims, stored->data);
    }
    return dims;
}

bool layout_pack(const OpCall *call, const Layout *layout, const Tensor *logical,
                 const Tensor *stored) {
    int order[2 * MAX_LOGICAL_RANK];
    if (logical_order(layout, order)) {
        return op_convert_into(call, logical, stored);
    }
    Tensor converted;
    if (!op_convert(call, logical, stored->dtype, &converted)) {
        return false;
    }
    View whole = view_of(stored);
    View to = view_permuted(&whole, order);
    int64_t dims[2 * MAX_LOGICAL_RANK];
    for (int i = 0; i < to.rank; i++) {
        dims[i] = to.axes[i].size;
    }
    View from = view_reshaped(&converted, dims, to.rank);
    return view_copy(call->context, &to, &from);
}
