// The table that holds a policy's automata, and how to take a step in one. A state is the address
// of one of these:
//   a byte below BH_FINAL  the only byte that can follow; the next state is at the next address
//   a node                 its kind; the first and last byte of its map; where that is in the page,
//                          in 16 bits; the address of its row, or 0; then the next states
// A map says which of those states each byte leads to. Bytes outside it lead to the first. A row is
// the number of its last word, then its words, of which the last stands for all further ones. All
// else is 32 bits wide, nothing is aligned, and nothing crosses from one page to the next.
#ifndef BULKHEAD_ABI_TABLE_H
#define BULKHEAD_ABI_TABLE_H

#include <linux/types.h>

#define BH_INLINE static inline __attribute__((always_inline, unused))
// The verifier follows each way through an inline function on to the end of its caller.
#ifdef __bpf__
#define BH_APART __attribute__((noinline))
#else
#define BH_APART BH_INLINE
#endif

#define BH_PAGE_BYTES 65536U
#define BH_DEAD_STATE 0U // nothing can match any more

enum bh_node_kind { BH_FINAL = 0xfe, BH_BRANCH }; // every byte leads from a final state to itself
enum bh_node_field { BH_N_KIND, BH_N_FIRST, BH_N_LAST, BH_N_MAP, BH_N_ROW = 5, BH_N_NEXT = 9 };
#define BH_LARGEST_NODE_BYTES (BH_N_NEXT + (4 * 256))

struct bh_page {
  __u8 bytes[BH_PAGE_BYTES + 2048]; // the slack is only there for the verifier
};

BH_INLINE __u32 bh_page_number(__u32 address) {
  return address / BH_PAGE_BYTES;
}

BH_INLINE const __u8 *bh_in_page(const struct bh_page *page, __u32 address) {
  return page->bytes + (address % BH_PAGE_BYTES);
}

BH_INLINE __u32 bh_load(const __u8 *at) {
#ifdef __bpf__ // the compiler would take it byte by byte
  return *(const __u32 *)at;
#else
  __u32 word = 0;
  __builtin_memcpy(&word, at, sizeof(word));
  return word;
#endif
}

// Each of these takes the page of the address that it is given.

BH_INLINE __u32 bh_is_final(const struct bh_page *page, __u32 state) {
  return *bh_in_page(page, state) == BH_FINAL ? 1 : 0;
}

// From a state that is not final.
BH_INLINE __u32 bh_next_state(const struct bh_page *page, __u32 state, __u8 byte) {
  const __u8 *node = bh_in_page(page, state);
  if (node[BH_N_KIND] != BH_BRANCH) {
    return node[BH_N_KIND] == byte ? state + 1 : BH_DEAD_STATE;
  }
  __u64 way = 0;
  if (byte >= node[BH_N_FIRST] && byte <= node[BH_N_LAST]) {
    way = *bh_in_page(page, bh_load(node + BH_N_MAP) + byte - node[BH_N_FIRST]);
  }
  return bh_load(node + BH_N_NEXT + (4 * way));
}

// Whether the state is that of a wildcard, which only a range of ASCII bytes can end.
BH_INLINE __u32 bh_can_idle(const struct bh_page *page, __u32 state) {
  const __u8 *node = bh_in_page(page, state);
  return node[BH_N_KIND] == BH_BRANCH && bh_load(node + BH_N_NEXT) == state &&
                 node[BH_N_LAST] < 0x80
             ? 1
             : 0;
}

// How many of eight bytes, from the lowest, are sure to leave such a state as it is. Each byte is
// compared with both ends of the map by a sum that carries into its top bit.
BH_INLINE __u32 bh_idle_bytes(const struct bh_page *page, __u32 state, __u64 bytes) {
  const __u8 *node = bh_in_page(page, state);
  const __u64 ones = 0x0101010101010101;
  const __u64 low = bytes & (ones * 0x7f);
  const __u64 mapped = (low + (ones * (0x80 - node[BH_N_FIRST]))) &
                       ~(low + (ones * (0x7f - node[BH_N_LAST]))) & (ones * 0x80);
  return (((((mapped - 1) & ~mapped) >> 7) & ones) * ones) >> 56;
}

BH_INLINE __u32 bh_row_of(const struct bh_page *page, __u32 state) {
  const __u8 *node = bh_in_page(page, state);
  return node[BH_N_KIND] < BH_FINAL ? 0 : bh_load(node + BH_N_ROW);
}

BH_INLINE __u32 bh_word(const struct bh_page *page, __u32 row, __u32 number) {
  const __u32 last = bh_load(bh_in_page(page, row));
  return bh_load(bh_in_page(page, row + 4 + (4 * (number < last ? number : last))));
}

#endif
