// Runs neighbouring cheap float32 steps on a block of vectors that stays in registers, which saves
// a store and a load for each step.
#include "kernels/math/elementwise_loops.h"
#include "kernels/math/transcendental.h"
#include "vm/value/broadcast.h"

// The longer a block, the less it costs to decode each link.
enum { BLOCK = VECTOR_REGISTERS == 16 ? 12 : 16 };

// The vectors that a pass works on: `count` of them from `at`, of which the last may be partial.
typedef struct Block {
    size_t at;
    int count;
    int lanes;
} Block;

ALWAYS_INLINE Floats apply(VectorOperation operation, Floats a, Floats b) {
    switch (operation) {
    case VECTOR_ADD:
        return a + b;
    case VECTOR_SUBTRACT:
        return a - b;
    case VECTOR_MULTIPLY:
        return a * b;
    case VECTOR_DIVIDE:
        return a / b;
    case VECTOR_MAXIMUM:
        return larger(a, b);
    default:
        return smaller(a, b);
    }
}

ALWAYS_INLINE Floats fetch(const float *from, Block block, int i) {
    return block.lanes == LANES ? load(as_base(from + block.at) + i * LANES)
                                : load_some(from + block.at, block.lanes);
}

#define EACH_VECTOR(expression)                                                                    \
    UNROLLED for (int i = 0; i < block.count; i++) { held[i] = expression; }

ALWAYS_INLINE void combine(VectorOperation operation, Floats *held, const ChainLink *link,
                           const float *other, Block block) {
    if (link->is_uniform) {
        Floats value = splat(*other);
        if (link->is_reversed) {
            EACH_VECTOR(apply(operation, value, held[i]))
        } else {
            EACH_VECTOR(apply(operation, held[i], value))
        }
    } else if (link->is_reversed) {
        EACH_VECTOR(apply(operation, fetch(other, block, i), held[i]))
    } else {
        EACH_VECTOR(apply(operation, held[i], fetch(other, block, i)))
    }
}

#define BINARY_CASE(operation)                                                                     \
    case operation:                                                                                \
        combine(operation, held, link, other, block);                                              \
        break

ALWAYS_INLINE void advance(Floats *held, const ChainLink *link, const float *other, Block block) {
    switch (link->code) {
        BINARY_CASE(VECTOR_ADD);
        BINARY_CASE(VECTOR_SUBTRACT);
        BINARY_CASE(VECTOR_MULTIPLY);
        BINARY_CASE(VECTOR_DIVIDE);
        BINARY_CASE(VECTOR_MAXIMUM);
        BINARY_CASE(VECTOR_MINIMUM);
    case VECTOR_NEGATIVE:
        EACH_VECTOR(-held[i])
        break;
    case VECTOR_ABS:
        EACH_VECTOR(magnitude_of(held[i]))
        break;
    case VECTOR_RELU:
        EACH_VECTOR(at_least(held[i], splat(0)))
        break;
    default:
        EACH_VECTOR(at_least(at_most(held[i], splat(link->reals[1])), splat(link->reals[0])))
    }
}

ALWAYS_INLINE void run_block(const Chain *chain, Block block, bool streams) {
    Floats held[BLOCK] = {0};
    for (const ChainLink *link = chain->links; link < chain->links + chain->length; link++) {
        if (link->start != CHAIN_HELD) {
            const float *start = chain->slots[link->start];
            EACH_VECTOR(fetch(start, block, i))
        }
        advance(held, link, chain->slots[link->other], block);
        float *kept = as_base((const float *)chain->slots[link->result] + block.at);
        if (streams && link == chain->links + chain->length - 1) {
            UNROLLED for (int i = 0; i < block.count; i++) {
                store_past_cache(kept + i * LANES, held[i]);
            }
        } else if (link->is_kept && block.lanes < LANES) {
            store_some(kept, held[0], block.lanes);
        } else if (link->is_kept) {
            UNROLLED for (int i = 0; i < block.count; i++) { store(kept + i * LANES, held[i]); }
        }
    }
}

void SIMD_SYMBOL(run_chain)(const Chain *given, size_t count) {
    const Chain chain = *given;
    const char *out = chain.slots[chain.links[chain.length - 1].result];
    bool streams = chain.streams && (uintptr_t)out % sizeof(Floats) == 0;
    size_t at = 0;
    for (; at + BLOCK * LANES <= count; at += BLOCK * LANES) {
        run_block(&chain, (Block){at, BLOCK, LANES}, streams);
    }
    for (; at + 4 * LANES <= count; at += 4 * LANES) {
        run_block(&chain, (Block){at, 4, LANES}, false);
    }
    for (; at < count; at += LANES) {
        run_block(&chain, (Block){at, 1, count - at < LANES ? (int)(count - at) : LANES}, false);
    }
}
