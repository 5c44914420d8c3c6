// The attributes that convolutions and pools share.
#pragma once

#include "assembler/onnx/build.h"

enum { MAX_WINDOW_RANK = 3, FIRST_WINDOW_AXIS = 2 };

typedef enum AutoPad { PAD_AS_GIVEN, PAD_SAME_UPPER, PAD_SAME_LOWER, PAD_VALID } AutoPad;

typedef struct OnnxWindow {
    int rank;
    AutoPad auto_pad;
    int64_t kernel[MAX_WINDOW_RANK]; // a convolution's may be left as ones if its padding is given
    int64_t strides[MAX_WINDOW_RANK];
    int64_t dilations[MAX_WINDOW_RANK];
    int64_t pads[2 * MAX_WINDOW_RANK]; // all that come before, then all that come after
} OnnxWindow;

static inline bool pads_to_same(const OnnxWindow *window) {
    return window->auto_pad == PAD_SAME_UPPER || window->auto_pad == PAD_SAME_LOWER;
}

// Reads `count` values, none below `lowest`, which is also their default.
void read_window_list(OnnxNode *node, const char *name, int count, int64_t lowest, int64_t *values);

AutoPad read_auto_pad(OnnxNode *node);

// For data of (batch, channels, ...). Without `weights`, the node must give the kernel's shape.
OnnxWindow read_window(OnnxNode *node, const IrValue *data, const IrValue *weights);

// From the first tap to the last.
int64_t window_extent(const OnnxWindow *window, int axis);

// Divides padding between the two ends of an axis. SAME_UPPER puts the odd one after.
void share_padding(OnnxWindow *window, int axis, int64_t total);

// Turns `auto_pad` into `pads`. False if they depend on sizes that are not known yet.
bool settle_padding(OnnxWindow *window, const IrValue *data);

// In that case: the data, padded with `fill` at run time.
IrValue *build_same_padding(OnnxNode *node, const OnnxWindow *window, IrValue *data, double fill);

// "nn.conv", 2 and "_transpose" give "nn.conv2d_transpose".
Label window_op_name(const char *stem, const OnnxWindow *window, const char *suffix);

#define WINDOW_ATTRS(window)                                                                       \
    {"strides", LIST_VALUE((window)->strides, (window)->rank)},                                    \
        {"dilation", LIST_VALUE((window)->dilations, (window)->rank)}, {                           \
        "padding", LIST_VALUE((window)->pads, 2 * (window)->rank)                                  \
    }
