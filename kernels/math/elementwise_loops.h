// Elementwise loops: the macros that write one for the compiler to vectorise, and the table of
// those that are written on vectors.
#pragma once

#include "kernels/simd/dispatch.h"
#include "vm/value/element_loop.h"

// Precedes the body of an ElementLoop over [begin, end), whose narrowest elements have this size.
#define ELEMENT_LOOP(name, size)                                                                   \
    static inline void name##_wide(void *out, const void *const *in, const ElementKernel *self,    \
                                   int64_t count);                                                 \
    __attribute__((noinline)) static void name(void *out, const void *const *in, size_t count,     \
                                               const ElementKernel *self) {                        \
        name##_wide(out, in, self, (int64_t)count);                                                \
    }                                                                                              \
    WIDE_LOOP(name##_wide, WIDEST_VECTOR / (size),                                                 \
              (void *out, const void *const *in, const ElementKernel *self), (out, in, self))

// `expression` sees the operands `a` and `b`, their type `Element`, and the `kernel`.
#define LOOP_BODY(In, Out, operands, expression)                                                   \
    {                                                                                              \
        typedef In Element;                                                                        \
        __attribute__((unused)) const ElementKernel kernel = *self;                                \
        const Element *first = in[0];                                                              \
        const Element *last = in[operands - 1];                                                    \
        _Pragma("omp simd") for (int64_t i = begin; i < end; i++) {                                \
            __attribute__((unused)) const Element a = first[i], b = last[i];                       \
            ((Out *)out)[i] = (Out)(expression);                                                   \
        }                                                                                          \
    }
#define LOOP(name, In, Out, operands, expression)                                                  \
    ELEMENT_LOOP(name, min_int(sizeof(In), sizeof(Out)))                                           \
    LOOP_BODY(In, Out, operands, expression)

// Has only the baseline build: for what has no vector instruction, or has a loop in the table
// below.
#define PLAIN_LOOP(name, In, operands, expression)                                                 \
    static void name(void *out, const void *const *in, size_t count, const ElementKernel *self) {  \
        const int64_t begin = 0, end = (int64_t)count;                                             \
        LOOP_BODY(In, In, operands, expression)                                                    \
    }

// The forms of loop.
#define UNARY(name, In, expression) LOOP(name, In, In, 1, expression)
#define BINARY(name, In, expression) LOOP(name, In, In, 2, expression)
#define PLAIN_UNARY(name, In, expression) PLAIN_LOOP(name, In, 1, expression)
#define PLAIN_BINARY(name, In, expression) PLAIN_LOOP(name, In, 2, expression)
#define TEST(name, In, expression) LOOP(name, In, uint8_t, 1, expression)
#define COMPARISON(name, In, expression) LOOP(name, In, uint8_t, 2, expression)

// Chooses between two operands by a bool.
#define SELECTION(name, Element, unused)                                                           \
    ELEMENT_LOOP(name, 1) {                                                                        \
        (void)self;                                                                                \
        const uint8_t *condition = in[0];                                                          \
        const Element *if_true = in[1];                                                            \
        const Element *if_false = in[2];                                                           \
        _Pragma("omp simd") for (int64_t i = begin; i < end; i++) {                                \
            Element mask = (Element)(0 - (Element)condition[i]);                                   \
            ((Element *)out)[i] = (Element)((if_true[i] & mask) | (if_false[i] & ~mask));          \
        }                                                                                          \
    }

// `a`, confined between two of the kernel's parameters.
#define CLIPPED(bounds)                                                                            \
    (a < (Element)bounds[0] ? (Element)bounds[0] : a > (Element)bounds[1] ? (Element)bounds[1] : a)

typedef enum VectorOperation {
    VECTOR_NONE,
    // These are steps of a chain.
    VECTOR_ADD,
    VECTOR_SUBTRACT,
    VECTOR_MULTIPLY,
    VECTOR_DIVIDE,
    VECTOR_MAXIMUM,
    VECTOR_MINIMUM,
    VECTOR_CLIP,
    VECTOR_NEGATIVE,
    VECTOR_ABS,
    VECTOR_RELU,
    // The rest are functions, with loops of their own.
    VECTOR_POWER,
    VECTOR_EXP,
    VECTOR_LOG,
    VECTOR_LOG2,
    VECTOR_LOG10,
    VECTOR_TANH,
    VECTOR_ERF,
    VECTOR_SIGMOID,
    VECTOR_SILU,
    VECTOR_GELU,
    VECTOR_GELU_TANH,
    VECTOR_SIN,
    VECTOR_COS,
    VECTOR_TAN,
    VECTOR_ASIN,
    VECTOR_ACOS,
    VECTOR_ATAN,
    VECTOR_SINH,
    VECTOR_COSH,
    VECTOR_ASINH,
    VECTOR_ACOSH,
    VECTOR_ATANH,
    VECTOR_OPERATION_COUNT,
} VectorOperation;

static inline bool can_chain(VectorOperation operation) {
    return operation >= VECTOR_ADD && operation <= VECTOR_RELU;
}

#ifdef SIMD_NAME
ChainLoop SIMD_SYMBOL(run_chain);
#endif

// An entry is NULL where there is no vector loop.
typedef struct ElementwiseLoops {
    struct {
        ElementLoop *float32;
        ElementLoop *float64;
    } functions[VECTOR_OPERATION_COUNT];
    ChainLoop *chain; // for the float32 operations that `can_chain`
} ElementwiseLoops;

SIMD_DECLARE(ElementwiseLoops, elementwise_loops)
