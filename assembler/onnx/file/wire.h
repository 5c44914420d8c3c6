// Protocol buffers, read in place: a message is a range of the file, and can be visited again.
#pragma once

#include <pb.h>

#include "vm/file/reader.h"

typedef struct Message {
    Reader *reader;
    uint64_t position;
    uint64_t end;
} Message;

typedef struct Field {
    uint32_t number;
    pb_wire_type_t wire_type;
    uint64_t bits;   // of a number
    Message content; // of a string, a packed list or a message
} Field;

// False at the end, and once the reader has failed.
bool message_next(Message *message, Field *out_field);

// These fail the reader, and give nothing, if the field is of another kind.
Message field_message(const Field *field);
int64_t field_int(const Field *field);
float field_float(const Field *field);
const char *field_string(const Field *field, Arena *arena); // never NULL

// The same for free text, which ends at a null character instead of being refused for one.
const char *field_text(const Field *field, Arena *arena);

// The items of a repeated field, which may be packed or come one to a field.
typedef struct Numbers {
    Field field;
    pb_wire_type_t wire_type; // of an item
    bool is_spent;
} Numbers;

bool numbers_next(Numbers *numbers, uint64_t *out_bits);
