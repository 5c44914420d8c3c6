#include "kernels/sort/order.h"

#include "kernels/copy/transpose.h"
#include "kernels/sort/network.h"
#include "vm/value/tensor.h"

enum {
    SHORTEST_NETWORK = 8,
    SHORT_LIST = 16,
    LONGEST_INSERTION_SORT = 48,
    DIGIT_BITS = 8,
    RADIX = 1 << DIGIT_BITS
};
// A sort this long is worth a look at the clock. The counting sort takes only one.
enum { POLLED_SORT = 1024, LONGEST_COUNTING_SORT = 1 << 20 };
// A long list's cutoff is guessed from a sample that holds about SAMPLE_HITS of the elements
// wanted. The guess lies two standard deviations beyond those, so it seldom lets too few through.
enum { LONG_LIST = 128, SAMPLE_HITS = 16, GUESS_RANK = 26 };

// The bits of infinity: any greater magnitude is NaN.
static const uint64_t INFINITIES[DTYPE_COUNT] = {[DTYPE_FLOAT16] = 0x7c00,
                                                 [DTYPE_BFLOAT16] = 0x7f80,
                                                 [DTYPE_FLOAT32] = 0x7f800000,
                                                 [DTYPE_FLOAT64] = 0x7ff0000000000000};

// A float's key is its magnitude, signed; an integer's is its value. Both are offset to be
// positive.
#define KEYS(name, Bits)                                                                           \
    WIDE_LOOP(name, WIDEST_VECTOR / sizeof(Bits),                                                  \
              (uint64_t * keys, const void *elements, const Sequence *sequence),                   \
              (keys, elements, sequence)) {                                                        \
        const Bits sign = (Bits)((Bits)1 << (sizeof(Bits) * 8 - 1));                               \
        const Bits infinity = (Bits)INFINITIES[sequence->dtype];                                   \
        const Bits is_float = infinity ? (Bits)-1 : 0;                                             \
        const Bits offset = dtype_in(sequence->dtype, UNSIGNED_INTEGERS | BOOLS) ? 0 : sign;       \
        const Bits toggle = sequence->descends ? (Bits)~offset : offset;                           \
        _Pragma("omp simd") for (int64_t i = begin; i < end; i++) {                                \
            const Bits bits = ((const Bits *)elements)[i];                                         \
            const Bits magnitude = bits & (Bits)~sign;                                             \
            const Bits negation = (Bits)(0 - (bits >> (sizeof(Bits) * 8 - 1)));                    \
            const Bits real =                                                                      \
                magnitude > infinity ? (Bits)~sign : (Bits)((magnitude ^ negation) - negation);    \
            keys[i] = (Bits)(((real & is_float) | (bits & ~is_float)) ^ toggle);                   \
        }                                                                                          \
    }
KEYS(keys_of_1_byte, uint8_t)
KEYS(keys_of_2_bytes, uint16_t)
KEYS(keys_of_4_bytes, uint32_t)
KEYS(keys_of_8_bytes, uint64_t)

void sequence_keys(Sequence sequence, int64_t first, int64_t count, uint64_t *out_keys) {
    static void (*const BY_SIZE[])(uint64_t *, const void *, const Sequence *, int64_t) = {
        [1] = keys_of_1_byte, [2] = keys_of_2_bytes, [4] = keys_of_4_bytes, [8] = keys_of_8_bytes};
    const int64_t size = (int64_t)dtype_size(sequence.dtype);
    const char *elements = sequence.data + first * sequence.stride * size;
    _Alignas(WIDEST_VECTOR) char gathered[KEY_BATCH * sizeof(uint64_t)];
    if (sequence.stride != 1) {
        transpose_block(gathered, 0, elements, sequence.stride * size, 1, count, size);
        elements = gathered;
    }
    BY_SIZE[size](out_keys, elements, &sequence, count);
}

// Puts the entry among the `count` sorted ones, after its equals.
static inline void insert(Ranked *entries, int64_t count, Ranked entry) {
    for (; count > 0 && entries[count - 1].key > entry.key; count--) {
        entries[count] = entries[count - 1];
    }
    entries[count] = entry;
}

static void insertion_sort(Ranked *entries, int64_t count) {
    for (int64_t i = 1; i < count; i++) {
        insert(entries, i, entries[i]);
    }
}

// The highest bit in which keys differ, or -1 if they are in order already or the run must stop.
static int highest_unsorted_bit(const Context *context, const Ranked *entries, int64_t count) {
    uint64_t differences = 0;
    bool is_sorted = true;
    for (int64_t i = 1; i < count; i++) {
        differences |= entries[i].key ^ entries[0].key;
        is_sorted &= entries[i - 1].key <= entries[i].key;
        if (stops_at(context, i)) {
            return -1;
        }
    }
    return is_sorted ? -1 : 63 - __builtin_clzll(differences);
}

// Groups the entries by one digit, in stable order, and gives the end of each group.
static bool distribute(const Context *context, Ranked *entries, Ranked *spare, int64_t count,
                       int shift, int64_t *out_ends) {
    memset(out_ends, 0, RADIX * sizeof *out_ends);
    for (int64_t i = 0; i < count; i++) {
        spare[i] = entries[i];
        out_ends[entries[i].key >> shift & (RADIX - 1)]++;
        if (stops_at(context, i)) {
            return false;
        }
    }
    for (int64_t digit = 0, start = 0; digit < RADIX; digit++) {
        int64_t size = out_ends[digit];
        out_ends[digit] = start;
        start += size;
    }
    for (int64_t i = 0; i < count; i++) {
        entries[out_ends[spare[i].key >> shift & (RADIX - 1)]++] = spare[i];
        if (stops_at(context, i)) {
            return false;
        }
    }
    return true;
}

static bool sort_entries(const Context *context, Ranked *entries, Ranked *spare, int64_t count);

// Entries are fetched again in the network's order, which is slow once they outgrow the cache.
static int64_t longest_network(void) { return min_int(networks()->of_8_bytes.longest, 1 << 16); }

// Sorts words that hold a key's bits from `bit` down, above its place, which keeps the order
// stable. Where a key's lowest bits do not fit, the entries that tie are sorted again.
static bool sort_by_network(const Context *context, Ranked *entries, Ranked *spare, int64_t count,
                            int bit) {
    const int place_bits = 64 - __builtin_clzll((uint64_t)count);
    const int dropped = (int)max_int(bit + 1 + place_bits - 64, 0);
    uint64_t *words =
        (void *)((char *)(spare + count) + -(uintptr_t)(spare + count) % WIDEST_VECTOR);
    memcpy(spare, entries, (size_t)count * sizeof *spare);
    for (int64_t i = 0; i < count; i++) {
        words[i] = entries[i].key >> dropped << place_bits | (uint64_t)i;
    }
    networks()->of_8_bytes.sort(context, words, words, count, DTYPE_UINT64, false, words);
    for (int64_t i = 0; i < count; i++) {
        entries[i] = spare[words[i] & ((1ULL << place_bits) - 1)];
    }
    for (int64_t start = 0, end = 1; dropped && start < count; start = end++) {
        while (end < count && entries[end].key >> dropped == entries[start].key >> dropped) {
            end++;
        }
        if (end - start > 1 && !sort_entries(context, entries + start, spare, end - start)) {
            return false;
        }
    }
    return true;
}

// One level of a radix sort from the top. It settles a digit, so there are at most eight.
static bool sort_by_digit(const Context *context, Ranked *entries, Ranked *spare, int64_t count,
                          int bit) {
    int64_t ends[RADIX];
    if (!distribute(context, entries, spare, count, (int)max_int(bit + 1 - DIGIT_BITS, 0), ends)) {
        return false;
    }
    for (int64_t digit = 0, start = 0; bit >= DIGIT_BITS && digit < RADIX; start = ends[digit++]) {
        int64_t size = ends[digit] - start;
        if (size > 1 && !sort_entries(context, entries + start, spare, size)) {
            return false;
        }
    }
    return true;
}

static bool sort_entries(const Context *context, Ranked *entries, Ranked *spare, int64_t count) {
    const bool fits_network = count >= SHORTEST_NETWORK && count <= longest_network();
    if (count <= LONGEST_INSERTION_SORT && !fits_network) {
        insertion_sort(entries, count);
        return true;
    }
    int bit = highest_unsorted_bit(context, entries, count);
    bool uses_network = fits_network && (bit >= DIGIT_BITS || count < RADIX / 2);
    return (bit < 0 || (uses_network ? sort_by_network : sort_by_digit)(context, entries, spare,
                                                                        count, bit)) &&
           (count < POLLED_SORT || !context_must_stop(context));
}

// A short list of the best so far is kept in order. A longer one has room for more than are wanted,
// and is sorted whenever that is full.
static int64_t capacity(int64_t length, int64_t wanted) {
    if (wanted <= SHORT_LIST && wanted < length / 4) {
        return wanted;
    }
    return wanted < length / (wanted >= LONG_LIST ? 4 : 8) ? 2 * wanted : length;
}

// The entries, a copy of them, and a network's words with room to align both their ends.
int64_t rank_workspace(int64_t length, int64_t wanted) {
    int64_t room = capacity(length, wanted);
    int64_t words = min_int(room, longest_network()) * (int64_t)sizeof(uint64_t);
    return 2 * room + ceil_divide(words + WIDEST_VECTOR + NETWORK_BLOCK, sizeof(Ranked));
}

// The first of the keys from `begin` on that is below the cutoff, or `end`.
static int64_t next_below(const uint64_t *keys, int64_t begin, int64_t end, uint64_t cutoff) {
#pragma GCC unroll 8
    for (int64_t i = begin; i < end; i++) {
        if (keys[i] < cutoff) {
            return i;
        }
    }
    return end;
}

// The entries that may yet be among those wanted.
typedef struct Shortlist {
    Ranked *entries;
    int64_t count;
    int64_t room;
    int64_t wanted;
} Shortlist;

static bool prune(const Context *context, Shortlist *list) {
    int64_t count = list->count;
    list->count = list->wanted;
    return sort_entries(context, list->entries, list->entries + list->room, count);
}

// The list has been pruned, so its last wanted key is a cutoff.
static bool admit(const Context *context, Shortlist *list, const uint64_t *keys, int64_t first,
                  int64_t begin, int64_t end) {
    Ranked *const entries = list->entries;
    const int64_t last = list->wanted - 1;
    for (int64_t i = begin; (i = next_below(keys, i, end, entries[last].key)) < end; i++) {
        if (list->room == list->wanted) {
            insert(entries, last, (Ranked){keys[i], first + i});
            continue;
        }
        entries[list->count++] = (Ranked){keys[i], first + i};
        if (list->count == list->room && !prune(context, list)) {
            return false;
        }
    }
    return true;
}

static bool rank_all(const Context *context, Sequence sequence, int64_t wanted, Ranked *workspace) {
    Shortlist list = {workspace, 0, capacity(sequence.length, wanted), wanted};
    for (int64_t first = 0; wanted > 0 && first < sequence.length; first += KEY_BATCH) {
        _Alignas(WIDEST_VECTOR) uint64_t keys[KEY_BATCH];
        const int64_t batch = min_int(KEY_BATCH, sequence.length - first);
        const int64_t taken = max_int(min_int(batch, list.room - first), 0);
        sequence_keys(sequence, first, batch, keys);
        for (int64_t i = 0; i < taken; i++) {
            workspace[first + i] = (Ranked){keys[i], first + i};
        }
        list.count += taken;
        if ((taken > 0 && list.count == list.room && !prune(context, &list)) ||
            (taken < batch && !admit(context, &list, keys, first, taken, batch))) {
            return false;
        }
        if (stops_at(context, first + batch - 1)) {
            return false;
        }
    }
    return list.count <= wanted || prune(context, &list);
}

// Lists the elements whose keys are below the cutoff, with no branch to mispredict.
static bool list_below(const Context *context, Sequence sequence, uint64_t cutoff,
                       Shortlist *list) {
    Ranked *const entries = list->entries;
    for (int64_t first = 0; first < sequence.length; first += KEY_BATCH) {
        _Alignas(WIDEST_VECTOR) uint64_t keys[KEY_BATCH];
        const int64_t batch = min_int(KEY_BATCH, sequence.length - first);
        sequence_keys(sequence, first, batch, keys);
        for (int64_t i = 0; (i = next_below(keys, i, batch, cutoff)) < batch;) {
            int64_t count = list->count;
            for (const int64_t end = min_int(batch, i + list->room - count); i < end; i++) {
                entries[count] = (Ranked){keys[i], first + i};
                count += keys[i] < cutoff;
            }
            list->count = count;
            if (count == list->room) {
                if (!prune(context, list)) {
                    return false;
                }
                cutoff = entries[list->wanted - 1].key;
            }
        }
        if (stops_at(context, first + batch - 1)) {
            return false;
        }
    }
    return true;
}

// A counting sort, which reads the bytes where they lie.
static bool rank_bytes(const Context *context, Sequence sequence, Ranked *entries) {
    const uint8_t *bytes = (const uint8_t *)sequence.data;
    const int toggle = (sequence.dtype == DTYPE_INT8 ? 0x80 : 0) ^ (sequence.descends ? 0xff : 0);
    int64_t starts[RADIX] = {0};
    for (int64_t i = 0; i < sequence.length; i++) {
        starts[bytes[i * sequence.stride]]++;
    }
    for (int64_t key = 0, start = 0; key < RADIX; key++) {
        int64_t size = starts[key ^ toggle];
        starts[key ^ toggle] = start;
        start += size;
    }
    for (int64_t i = 0; i < sequence.length; i++) {
        const uint8_t byte = bytes[i * sequence.stride];
        entries[starts[byte]++] = (Ranked){byte ^ toggle, i};
    }
    return sequence.length < POLLED_SORT || !context_must_stop(context);
}

bool sequence_rank(const Context *context, Sequence sequence, int64_t wanted, Ranked *workspace) {
    Shortlist list = {workspace, 0, capacity(sequence.length, wanted), wanted};
    if (dtype_size(sequence.dtype) == 1 && list.room == sequence.length &&
        sequence.length >= RADIX / 2 && sequence.length <= LONGEST_COUNTING_SORT) {
        return rank_bytes(context, sequence, workspace);
    }
    if (wanted >= LONG_LIST && list.room < sequence.length) {
        const int64_t step = wanted / SAMPLE_HITS | 1; // odd, to cross rows of even length
        Sequence sample = sequence;
        sample.length /= step;
        sample.stride *= step;
        if (!rank_all(context, sample, GUESS_RANK, workspace) ||
            !list_below(context, sequence, workspace[GUESS_RANK - 1].key + 1, &list)) {
            return false;
        }
        if (list.count >= wanted) {
            return prune(context, &list);
        }
    }
    return rank_all(context, sequence, wanted, workspace);
}
