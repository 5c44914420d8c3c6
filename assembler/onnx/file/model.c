// The numbers in the switches are the fields of onnx.proto.
#include "assembler/onnx/file/model.h"

// Appends to an array, and fails the message's reader if memory ran out.
#define KEEP(message, arena, array, ...)                                                           \
    note_outcome((message).reader,                                                                 \
                 (message).reader->failed || ARRAY_PUSH(arena, array, __VA_ARGS__))

// Reading the item may itself have failed the reader, which a successful append must not undo.
static void note_outcome(Reader *reader, bool is_kept) { reader->failed |= !is_kept; }

static GraphProto *read_graph(Message message, Arena *arena, const GraphProto *earlier);

static const char *read_domain(const Field *field, Arena *arena) {
    const char *domain = field_string(field, arena);
    return strcmp(domain, "ai.onnx") == 0 ? "" : domain;
}

static void add_string(const Field *field, Arena *arena, Strings *strings) {
    KEEP(field->content, arena, strings, field_string(field, arena));
}

static void add_integers(const Field *field, Arena *arena, Integers *integers) {
    Numbers numbers = {*field, PB_WT_VARINT};
    for (uint64_t bits; numbers_next(&numbers, &bits);) {
        KEEP(field->content, arena, integers, (int64_t)bits);
    }
}

static void add_reals(const Field *field, Arena *arena, AttributeProto *attribute) {
    Numbers numbers = {*field, PB_WT_32BIT};
    for (uint64_t bits; numbers_next(&numbers, &bits);) {
        KEEP(field->content, arena, &attribute->reals, float_from_bits((uint32_t)bits));
    }
}

static void *keep_copy(Reader *reader, Arena *arena, const void *item, size_t size) {
    void *copy = reader->failed ? NULL : arena_copy(arena, item, 1, size);
    reader->failed = !copy;
    return copy;
}

typedef const char *StringReader(const Field *field, Arena *arena);

static StringEntry read_entry(Message message, Arena *arena, StringReader *read) {
    StringEntry entry = {"", ""};
    for (Field field; message_next(&message, &field);) {
        if (field.number <= 2) {
            *(field.number == 1 ? &entry.key : &entry.value) = read(&field, arena);
        }
    }
    return entry;
}

static void read_external_entry(Message message, Arena *arena, TensorProto *tensor) {
    StringEntry entry = read_entry(message, arena, field_string);
    const char *key = entry.key;
    const char *value = entry.value;
    if (strcmp(key, "location") == 0) {
        tensor->location = value;
    } else if (strcmp(key, "offset") == 0) {
        tensor->offset = value;
    } else if (strcmp(key, "length") == 0) {
        tensor->length = value;
    }
}

// `earlier` is what earlier parts of the message held, or NULL.
static TensorProto read_tensor(Message message, Arena *arena, const TensorProto *earlier) {
    TensorProto tensor = earlier ? *earlier
                                 : (TensorProto){"", .reader = message.reader, .location = "",
                                                 .offset = "", .length = ""};
    KEEP(message, arena, &tensor.parts, message);
    for (Field field; message_next(&message, &field);) {
        switch (field.number) {
        case 1:
            add_integers(&field, arena, &tensor.dims);
            break;
        case 2:
            tensor.data_type = field_int(&field);
            break;
        case 8:
            tensor.name = field_string(&field, arena);
            break;
        case 13:
            read_external_entry(field_message(&field), arena, &tensor);
            break;
        case 14:
            tensor.is_external = field_int(&field) == 1;
            break;
        default:
            break;
        }
    }
    return tensor;
}

// It has the name and type of its values.
static TensorProto read_sparse_tensor(Message message, Arena *arena) {
    TensorProto dense = read_tensor((Message){message.reader}, arena, NULL);
    TensorProto parts[] = {dense, dense};
    bool is_begun[] = {false, false};
    for (Field field; message_next(&message, &field);) {
        if (field.number == 1 || field.number == 2) {
            TensorProto *part = &parts[field.number - 1];
            *part =
                read_tensor(field_message(&field), arena, is_begun[field.number - 1] ? part : NULL);
            is_begun[field.number - 1] = true;
        } else if (field.number == 3) {
            add_integers(&field, arena, &dense.dims);
        }
    }
    dense.name = parts[0].name;
    dense.data_type = parts[0].data_type;
    dense.values = keep_copy(message.reader, arena, &parts[0], sizeof dense);
    dense.indices = keep_copy(message.reader, arena, &parts[1], sizeof dense);
    return dense;
}

static AttributeProto read_attribute(Message message, Arena *arena) {
    enum { SPARSE_TENSOR = 11 };
    AttributeProto attribute = {"", "", .string = ""};
    for (Field field; message_next(&message, &field);) {
        switch (field.number) {
        case 1:
            attribute.name = field_string(&field, arena);
            break;
        case 2:
            attribute.real = field_float(&field);
            break;
        case 3:
            attribute.integer = field_int(&field);
            break;
        case 4:
            attribute.string = field_string(&field, arena);
            break;
        case 7:
            add_reals(&field, arena, &attribute);
            break;
        case 8:
            add_integers(&field, arena, &attribute.ints);
            break;
        case 9:
            add_string(&field, arena, &attribute.strings);
            break;
        case 5:
        case 22: {
            Message content = field_message(&field);
            TensorProto tensor = field.number == 5 ? read_tensor(content, arena, attribute.tensor)
                                                   : read_sparse_tensor(content, arena);
            attribute.tensor = keep_copy(message.reader, arena, &tensor, sizeof tensor);
            break;
        }
        case 6:
            attribute.graph = read_graph(field_message(&field), arena, attribute.graph);
            break;
        case 20:
            attribute.type = field_int(&field);
            attribute.type = attribute.type == SPARSE_TENSOR ? ATTRIBUTE_TENSOR : attribute.type;
            break;
        case 21:
            attribute.reference = field_string(&field, arena);
            break;
        default:
            break;
        }
    }
    return attribute;
}

static void add_attribute(const Field *field, Arena *arena, Attributes *attributes) {
    KEEP(field->content, arena, attributes, read_attribute(field_message(field), arena));
}

static void add_node(const Field *whole, Arena *arena, GraphProto *graph) {
    Message message = field_message(whole);
    NodeProto node = {"", "", "", ""};
    for (Field field; message_next(&message, &field);) {
        switch (field.number) {
        case 1:
            add_string(&field, arena, &node.inputs);
            break;
        case 2:
            add_string(&field, arena, &node.outputs);
            break;
        case 3:
            node.name = field_string(&field, arena);
            break;
        case 4:
            node.op_type = field_string(&field, arena);
            break;
        case 5:
            add_attribute(&field, arena, &node.attributes);
            break;
        case 7:
            node.domain = read_domain(&field, arena);
            break;
        case 8:
            node.overload = field_string(&field, arena);
            break;
        default:
            break;
        }
    }
    message.reader->failed = message.reader->failed || !context_poll(arena->context);
    node.position = graph->nodes.count;
    KEEP(message, arena, &graph->nodes, node);
}

static Dimension read_dimension(Message message, Arena *arena) {
    Dimension dimension = {-1, ""};
    for (Field field; message_next(&message, &field);) {
        if (field.number == 1) {
            dimension = (Dimension){field_int(&field), ""};
        } else if (field.number == 2) {
            dimension = (Dimension){-1, field_string(&field, arena)};
        }
    }
    return dimension;
}

static void read_shape(Message message, Arena *arena, ValueInfoProto *info) {
    info->has_shape = true;
    for (Field field; message_next(&message, &field);) {
        if (field.number == 1) {
            KEEP(message, arena, &info->dims, read_dimension(field_message(&field), arena));
        }
    }
}

static void read_tensor_type(Message message, Arena *arena, ValueInfoProto *info) {
    info->is_tensor = true;
    for (Field field; message_next(&message, &field);) {
        if (field.number == 1) {
            info->data_type = field_int(&field);
        } else if (field.number == 2) {
            read_shape(field_message(&field), arena, info);
        }
    }
}

enum { TENSOR_TYPE = 1, SEQUENCE_TYPE = 4, MAP_TYPE, DENOTATION = 6, OPTIONAL_TYPE = 9 };
enum { TYPE_LEVELS = 3 }; // an optional sequence of tensors

static void read_map_type(Message map, Arena *arena, ValueInfoProto *info) {
    for (Field field; message_next(&map, &field);) {
        info->key_type = field.number == 1 ? field_int(&field) : info->key_type;
        Message values = field.number == 2 ? field_message(&field) : (Message){map.reader};
        for (Field kind; message_next(&values, &kind);) {
            if (kind.number == TENSOR_TYPE) {
                read_tensor_type(field_message(&kind), arena, info);
            }
        }
    }
}

// `kinds` has the field that the type was last given as, and then those of the types within it.
// Another kind replaces what was read.
static void read_type(Message type, Arena *arena, ValueInfoProto *info, uint32_t kinds[TYPE_LEVELS],
                      int depth) {
    for (Field field; message_next(&type, &field);) {
        if (field.number == DENOTATION || field.number > OPTIONAL_TYPE) {
            continue;
        }
        if (kinds[depth] != field.number) {
            *info = (ValueInfoProto){info->name};
            memset(kinds + depth, 0, (size_t)(TYPE_LEVELS - depth) * sizeof *kinds);
            kinds[depth] = field.number;
        }
        info->is_optional = kinds[0] == OPTIONAL_TYPE;
        info->is_sequence = kinds[info->is_optional] == SEQUENCE_TYPE;
        if (field.number == TENSOR_TYPE) {
            read_tensor_type(field_message(&field), arena, info);
        } else if (field.number == MAP_TYPE && depth == 0) {
            read_map_type(field_message(&field), arena, info);
        } else if (depth < info->is_optional + info->is_sequence) {
            Message wrapper = field_message(&field);
            for (Field element; message_next(&wrapper, &element);) {
                if (element.number == 1) {
                    read_type(field_message(&element), arena, info, kinds, depth + 1);
                }
            }
        }
    }
}

static ValueInfoProto read_value_info(Message message, Arena *arena) {
    ValueInfoProto info = {""};
    uint32_t kinds[TYPE_LEVELS] = {0};
    for (Field field; message_next(&message, &field);) {
        if (field.number == 1) {
            info.name = field_string(&field, arena);
        } else if (field.number == 2) {
            read_type(field_message(&field), arena, &info, kinds, 0);
        }
    }
    return info;
}

static GraphProto *read_graph(Message message, Arena *arena, const GraphProto *earlier) {
    Reader *reader = message.reader;
    if (reader->failed || !context_enter(reader->context)) {
        reader->failed = true;
        return NULL;
    }
    GraphProto graph = earlier ? *earlier : (GraphProto){0};
    for (Field field; message_next(&message, &field);) {
        switch (field.number) {
        case 1:
            add_node(&field, arena, &graph);
            break;
        case 2:
            graph.name = field_text(&field, arena);
            break;
        case 10:
            graph.description = field_text(&field, arena);
            break;
        case 5:
            KEEP(message, arena, &graph.initializers,
                 read_tensor(field_message(&field), arena, NULL));
            break;
        case 11:
            KEEP(message, arena, &graph.inputs, read_value_info(field_message(&field), arena));
            break;
        case 12:
            KEEP(message, arena, &graph.outputs, read_value_info(field_message(&field), arena));
            break;
        case 15:
            KEEP(message, arena, &graph.initializers,
                 read_sparse_tensor(field_message(&field), arena));
            break;
        default:
            break;
        }
    }
    context_leave(reader->context);
    return keep_copy(reader, arena, &graph, sizeof graph);
}

// Sets the opset if this import is of the default domain.
static void read_opset(Message message, Arena *arena, int *opset) {
    const char *domain = "";
    int64_t version = 0;
    for (Field field; message_next(&message, &field);) {
        if (field.number == 1) {
            domain = read_domain(&field, arena);
        } else if (field.number == 2) {
            version = field_int(&field);
        }
    }
    if (!domain[0]) {
        *opset = (int)min_int(max_int(version, 0), INT32_MAX);
    }
}

static FunctionProto read_function(Message message, Arena *arena) {
    FunctionProto function = {"", "", ""};
    GraphProto *body = &function.body;
    for (Field field; message_next(&message, &field);) {
        switch (field.number) {
        case 1:
            function.name = field_string(&field, arena);
            break;
        case 4:
            KEEP(message, arena, &body->inputs, (ValueInfoProto){field_string(&field, arena)});
            break;
        case 5:
            KEEP(message, arena, &body->outputs, (ValueInfoProto){field_string(&field, arena)});
            break;
        case 6:
            add_string(&field, arena, &function.parameters);
            break;
        case 7:
            add_node(&field, arena, body);
            break;
        case 9:
            read_opset(field_message(&field), arena, &function.opset);
            break;
        case 10:
            function.domain = read_domain(&field, arena);
            break;
        case 11:
            add_attribute(&field, arena, &function.defaults);
            break;
        case 13:
            function.overload = field_string(&field, arena);
            break;
        default:
            break;
        }
    }
    return function;
}

static void read_about_model(const Field *field, Arena *arena, ModelProto *model) {
    switch (field->number) {
    case 2:
        model->producer_name = field_text(field, arena);
        break;
    case 3:
        model->producer_version = field_text(field, arena);
        break;
    case 4:
        model->domain = field_text(field, arena);
        break;
    case 5:
        model->version = field_int(field);
        model->has_version = true;
        break;
    case 6:
        model->description = field_text(field, arena);
        break;
    case 14:
        KEEP(field->content, arena, &model->metadata,
             read_entry(field_message(field), arena, field_text));
        break;
    default:
        break;
    }
}

bool model_read(Reader *reader, Arena *arena, ModelProto *out_model) {
    Message message = {reader, 0, reader->size};
    *out_model = (ModelProto){0};
    for (Field field; message_next(&message, &field);) {
        if (field.number == 1) {
            out_model->ir_version = field_int(&field);
        } else if (field.number == 7) {
            out_model->graph = read_graph(field_message(&field), arena, out_model->graph);
        } else if (field.number == 8) {
            read_opset(field_message(&field), arena, &out_model->opset);
        } else if (field.number == 25) {
            KEEP(message, arena, &out_model->functions,
                 read_function(field_message(&field), arena));
        } else {
            read_about_model(&field, arena, out_model);
        }
    }
    return out_model->graph ? !reader->failed
                            : reader_fail(reader, "is not an ONNX model: it holds no graph");
}
