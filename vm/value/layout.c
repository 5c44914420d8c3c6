#include "vm/value/layout.h"

bool parse_layout(const char *text, BlockedLayout *layout) {
    *layout = (BlockedLayout){0};
    uint32_t split_set = 0;
    for (; *text && layout->rank < MAX_RANK; text++) {
        bool is_inner = *text >= '0' && *text <= '9';
        int64_t block = 0;
        for (; *text >= '0' && *text <= '9' && block <= INT32_MAX; text++) {
            block = block * 10 + (*text - '0');
        }
        int letter = *text - (is_inner ? 'a' : 'A');
        uint32_t *seen = is_inner ? &split_set : &layout->letter_set;
        if (letter < 0 || letter >= ALPHABET || *seen >> letter & 1 || (is_inner && block == 0)) {
            return false;
        }
        *seen |= 1U << letter;
        layout->blocks[letter] += block;
        layout->letters[layout->rank] = letter;
        layout->is_inner[layout->rank++] = is_inner;
    }
    layout->has_blocks = split_set != 0;
    return !*text && (split_set & ~layout->letter_set) == 0;
}
