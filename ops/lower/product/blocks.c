// Products with block-quantised weights, which stay in their codes.
#include "kernels/gemm/blocks.h"

#include "ops/lower/layer.h"
#include "ops/lower/lowerings.h"
#include "ops/qnn/blocks.h"

static bool block_product_kernel(OpCall *call) {
    Gemm gemm;
    if (!layer_describe_product(call, &gemm)) {
        return false;
    }
    // The plan may know the depth only to within its last block.
    Weights weights = *gemm.b;
    weights.depth = call->in[BLOCK_DATA].dims[call->in[BLOCK_DATA].rank - 1];
    gemm.b = &weights;
    return gemm_run_blocks(call->context, gemm);
}

static Label describe_block_product(const OpCall *call) {
    const Weights *weights = &((const Layer *)call->state)->weights;
    bool has_int8 = weights->microkernel->format == WEIGHTS_BLOCKS_BY_INT8;
    Label label = {""};
    label_append(&label, "gemm of %s data, weights of %d bits in blocks of %" PRId64 " on %s",
                 has_int8 ? "int8" : "float32", weights->coding.bits, weights->coding.size,
                 weights->microkernel->name);
    return label;
}

// The codes' packer writes the scales and the zeros too. These only let them be recovered.
typedef struct PackedPart {
    const PackedWeights *whole;
    int64_t part;
} PackedPart;

static bool pack_nothing(Context *context, const void *recipe, void *packed) {
    (void)context, (void)recipe, (void)packed;
    return true;
}

static void unpack_part(const void *recipe, const void *packed, void *elements) {
    (void)packed;
    const PackedPart *part = recipe;
    blocks_unpack(part->whole->recipe, part->whole->data, (BlockPart)part->part, elements);
}

static const float *keep_codebook(Graph *graph, const double *codebook) {
    float *kept = codebook ? graph_keep(graph, CODEBOOK_SIZE, sizeof *kept) : NULL;
    if (kept) {
        dtype_convert(kept, DTYPE_FLOAT32, codebook, DTYPE_FLOAT64, CODEBOOK_SIZE);
    }
    return kept;
}

static bool pack_blocks(Graph *graph, Node *node) {
    static const Packer PART_PACKER = {pack_nothing, unpack_part};
    Layer *layer = node->state;
    int operands = layer->stand_in.operand_count;
    OpCall call = node_call(graph, node);
    BlockWeights stored;
    call.in_count = operands;
    if (graph->failed || !block_weights_read(&call, &stored)) {
        return false;
    }
    BlockCoding coding = {stored.scales->data,
                          stored.zeros ? stored.zeros->data : NULL,
                          .size = stored.block_size,
                          .bits = (int16_t)stored.bits,
                          .scale_dtype = stored.scales->dtype,
                          .zero_dtype = stored.zeros ? stored.zeros->dtype : DTYPE_UINT8};
    bool may_quantize_data = attr_bool(&call, "int8_data") && !stored.codebook;
    bool packed =
        layer_pack(graph, node,
                   weights_of_blocks(stored.codes->data, coding, stored.blocks * stored.block_size,
                                     stored.rows, may_quantize_data));
    // Each layer has its own copy, which must not keep them from sharing their packed codes.
    layer->weights.coding.codebook = keep_codebook(graph, stored.codebook);
    for (int operand = BLOCK_SCALES; packed && operand < operands; operand++) {
        PackedPart part = {layer->packed, operand - BLOCK_CODES};
        packed = graph_pack(graph, node->in[LAYER_WEIGHTS], &PART_PACKER, &part, sizeof part, 0) &&
                 stand_in_drop(graph, node, operand);
    }
    return packed && !graph->failed;
}

void lower_block_product(Graph *graph, const Node *node, Wire **results) {
    static const Tuning TUNING = {layer_absorb, pack_blocks, true};
    OpCall call = node_call(graph, node);
    BlockWeights stored;
    bool suits = !graph->failed && block_weights_read(&call, &stored) && stored.blocks > 0 &&
                 stored.rows > 0 && suits_packed_blocks(stored.block_size);
    for (int operand = BLOCK_CODES; operand < node->in_count; operand++) {
        suits &= node->in[operand]->constant != NULL;
    }
    Layer *layer = suits ? layer_create(graph, node, sizeof *layer, stored.rows,
                                        block_product_kernel, describe_block_product)
                         : NULL;
    results[0] = layer ? stand_in_add(graph, &layer->stand_in, node->in, &TUNING) : NULL;
}
