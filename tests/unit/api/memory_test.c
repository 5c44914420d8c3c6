// A VM holds no more memory than its recent calls need.
#include "tests/unit/api/host.h"

enum { MEGABYTE = 1 << 20 };

static void call_often(const tl_function *function, int32_t n, int count) {
    tl_value *argument = integer(n);
    for (int i = 0; i < count; i++) {
        tl_value *result;
        OK(tl_call(vm, function, &argument, 1, &result));
        tl_value_release(result);
    }
}

// Each takes many megabytes for a large %n: in tensors, a workspace, a kernel's scratch, a list, or
// frames.
static const char *const HUNGRY[] = {
    "def @main(%n: int32) { cumsum(dyn.ones(stack((%n, 8)), dtype=\"float32\")) }",
    "def @main(%n: int32) {"
    "  if (%n < 9) { %n } else { max(cumsum(broadcast_to(%n, shape=[2000000]))) } }",
    "def @main(%n: int32) { sort(dyn.ones(stack((%n,)), dtype=\"float64\")) }",
    LIST_TYPE "def @list(%n: int32, %l: List[int32]) -> List[int32] {"
              "  if (%n == 0) { %l } else { @list(%n - 1, Cons(%n, %l)) } }"
              "def @main(%n: int32) { @list(%n, Nil) }",
    "def @main(%n: int32) -> int32 { if (%n < 280000) { 0 } else { @main(%n - 1) + 1 } }",
};
enum { HUNGRY_COUNT = sizeof HUNGRY / sizeof *HUNGRY, LARGE = 300000, DEEPEST = HUNGRY_COUNT - 1 };

START_TEST(small_calls_give_back_what_a_large_one_took) {
    const tl_function *function = compile_main(HUNGRY[_i]);
    call_often(function, 2, 1);
    long settled = ledger.live_bytes;
    call_often(function, LARGE, 1);
    ck_assert(_i == DEEPEST || ledger.live_bytes > settled + 2L * MEGABYTE);
    call_often(function, 2, 100);
    ck_assert_int_lt(ledger.live_bytes, settled + MEGABYTE);
}

START_TEST(large_calls_that_keep_coming_do_not_reach_the_allocator) {
    const tl_function *function = compile_main(HUNGRY[_i]);
    tl_value *sizes[] = {integer(LARGE), integer(2)};
    long requests = 0;
    for (int i = 0; i < 240; i++) {
        requests = i == 40 ? ledger.requests : requests;
        tl_value *result;
        OK(tl_call(vm, function, &sizes[i % 20 > 0], 1, &result));
        tl_value_release(result);
    }
    ck_assert_int_eq(ledger.requests, requests);
}

// @tie makes a cycle that holds a tensor of %size elements.
#define CYCLES                                                                                     \
    LIST_TYPE                                                                                      \
    "def @tie(%size: int32) {"                                                                     \
    "  let %x = dyn.ones(stack((%size,)), dtype=\"int32\");"                                       \
    "  let %cell = ref(fn (%n: int32) { %n });"                                                    \
    "  ref_write(%cell, fn (%n: int32) { if (%n == 0) { sum(%x) } else { ref_read(%cell)(0) } });" \
    "  %cell }"                                                                                    \
    "def @use(%cell: ref(fn (int32) -> int32)) { ref_read(%cell)(1) }"                             \
    "def @listed(%size: int32) { Cons(@use(@tie(%size)), Nil) }"                                   \
    "def @loop(%turns: int32, %size: int32, %kept: ref(fn (int32) -> int32)) -> int32 {"           \
    "  if (%turns == 0) { @use(%kept) } else { @use(@tie(%size)); @loop(%turns - 1, %size, "       \
    "%kept) } }"

START_TEST(cycles_are_freed_whatever_the_signature) {
    const tl_function *function = find(compile(CYCLES), _i ? "tie" : "listed");
    call_often(function, 1000, 10);
    long settled = ledger.live_bytes;
    call_often(function, 1000, 2000);
    ck_assert_int_lt(ledger.live_bytes, settled + 1000);
}

START_TEST(cycles_are_freed_within_a_loop_and_held_ones_are_not) {
    tl_module *module = compile(CYCLES);
    tl_value *kept = call(find(module, "tie"), VALUES(integer(7)));
    OK(tl_set(vm, TL_MEMORY_LIMIT, 6 * MEGABYTE));
    tl_value *turns = integer(_i ? 100 : 200000);
    CHECK_TEXT(call(find(module, "loop"), VALUES(turns, integer(_i ? MEGABYTE / 4 : 1), kept)),
               "7");
    CHECK_TEXT(call(find(module, "use"), &kept, 1), "7");
}

// Every node points to the one before and the one after.
START_TEST(a_long_ring_survives_while_it_is_held) {
    tl_module *module = compile(
        "type Node { Node(ref(Node), ref(Node)), End }"
        "def @grow(%n: int32, %last: Node) -> Node { if (%n == 0) { %last } else {"
        "  let %new = Node(ref(%last), ref(End));"
        "  match (%last) { Node(_, %next) => ref_write(%next, %new), End => () };"
        "  @grow(%n - 1, %new) } }"
        "def @count(%node: Node, %n: int32) -> int32 {"
        "  match (%node) { Node(%before, _) => @count(ref_read(%before), %n + 1), End => %n } }"
        "def @forth(%node: Node) -> Node { match (%node) { End => End, Node(%before, _) =>"
        "  match (ref_read(%before)) { Node(_, %next) => ref_read(%next), End => End } } }"
        "def @main(%n: int32) { @count(@forth(@grow(%n, End)), 0) }");
    long settled = ledger.live_bytes;
    CHECK_TEXT(call(find(module, "main"), VALUES(integer(100000))), "100000");
    call_often(find(module, "main"), 2, 100);
    ck_assert_int_lt(ledger.live_bytes, settled + MEGABYTE);
}

void add_tests(TCase *tests) {
    add_host_fixture(tests);
    tcase_add_loop_test(tests, small_calls_give_back_what_a_large_one_took, 0, HUNGRY_COUNT);
    tcase_add_loop_test(tests, large_calls_that_keep_coming_do_not_reach_the_allocator, 0, 2);
    tcase_add_loop_test(tests, cycles_are_freed_whatever_the_signature, 0, 2);
    tcase_add_loop_test(tests, cycles_are_freed_within_a_loop_and_held_ones_are_not, 0, 2);
    tcase_add_test(tests, a_long_ring_survives_while_it_is_held);
}
