#include "assembler/onnx/file/wire.h"

#include <inttypes.h>
#include <pb_decode.h>

#include "vm/value/dtype.h"

static bool read_bytes(pb_istream_t *stream, pb_byte_t *to, size_t size) {
    return reader_read(stream->state, to, size);
}

static pb_istream_t open_stream(const Message *message) {
    message->reader->position = message->position;
    return (pb_istream_t){read_bytes, message->reader, message->end - message->position};
}

static bool refuse(const Message *at, const char *fault) {
    return reader_fail(at->reader,
                       "is truncated, damaged or not an ONNX model: %s at byte %" PRIu64, fault,
                       at->position);
}

static bool decode_number(pb_istream_t *stream, pb_wire_type_t wire_type, uint64_t *out_bits) {
    *out_bits = 0;
    switch (wire_type) {
    case PB_WT_VARINT:
    case PB_WT_STRING:
        return pb_decode_varint(stream, out_bits);
    case PB_WT_32BIT:
        return pb_decode_fixed32(stream, out_bits);
    case PB_WT_64BIT:
        return pb_decode_fixed64(stream, out_bits);
    default:
        return false;
    }
}

// Lengths are decoded here because nanopb's substreams end at 4 GiB, and skip by reading.
bool message_next(Message *message, Field *out_field) {
    Reader *reader = message->reader;
    if (reader->failed || message->position == message->end) {
        return false;
    }
    pb_istream_t stream = open_stream(message);
    bool at_end;
    if (!pb_decode_tag(&stream, &out_field->wire_type, &out_field->number, &at_end) ||
        !out_field->number || !decode_number(&stream, out_field->wire_type, &out_field->bits)) {
        return refuse(message, "there is no valid field");
    }
    uint64_t length = out_field->wire_type == PB_WT_STRING ? out_field->bits : 0;
    if (length > stream.bytes_left) {
        return refuse(message, "a field is longer than what holds it");
    }
    out_field->content = (Message){reader, reader->position, reader->position + length};
    message->position = out_field->content.end;
    return true;
}

static bool expect_wire_type(const Field *field, pb_wire_type_t wire_type) {
    return field->wire_type == wire_type || refuse(&field->content, "a field is of the wrong kind");
}

Message field_message(const Field *field) {
    expect_wire_type(field, PB_WT_STRING);
    return field->content;
}

int64_t field_int(const Field *field) {
    return expect_wire_type(field, PB_WT_VARINT) ? (int64_t)field->bits : 0;
}

float field_float(const Field *field) {
    return expect_wire_type(field, PB_WT_32BIT) ? float_from_bits((uint32_t)field->bits) : 0;
}

const char *field_text(const Field *field, Arena *arena) {
    Message bytes = field_message(field);
    bytes.reader->position = bytes.position;
    const char *string = reader_string(bytes.reader, arena, bytes.end - bytes.position, "a string");
    return string ? string : "";
}

const char *field_string(const Field *field, Arena *arena) {
    const char *string = field_text(field, arena);
    Message bytes = field->content;
    // Two names that differ only after a null character would pass for one.
    if (!bytes.reader->failed && strlen(string) != bytes.end - bytes.position) {
        reader_report(bytes.reader, "has a null character in the string at byte %" PRIu64,
                      bytes.position);
    }
    return string;
}

bool numbers_next(Numbers *numbers, uint64_t *out_bits) {
    Message *packed = &numbers->field.content;
    if (numbers->field.wire_type != PB_WT_STRING) {
        bool is_new = !numbers->is_spent && expect_wire_type(&numbers->field, numbers->wire_type);
        numbers->is_spent = true;
        *out_bits = numbers->field.bits;
        return is_new;
    }
    if (packed->reader->failed || packed->position == packed->end) {
        return false;
    }
    pb_istream_t stream = open_stream(packed);
    if (!decode_number(&stream, numbers->wire_type, out_bits)) {
        return refuse(packed, "there is no valid number");
    }
    packed->position = packed->reader->position;
    return true;
}
