// An event in the making: how it is judged, and the head and texts that go to the daemon.
#ifndef BULKHEAD_LIB_EVENT_H
#define BULKHEAD_LIB_EVENT_H

#include "abi/judge.h"
#include "lib/maps.h"

enum { CHAIN_LENGTH = 512 }; // components kept of a path: those nearest the root

// When a hook runs, relative to the operation.
enum stage {
  AFTER = 0,
  CAN_DENY = 1 << 0,
  ONLY_IF_ENFORCED = 1 << 1, // a later hook reports it, with its outcome
  SILENT = 1 << 2,           // already reported
  GATE = CAN_DENY | ONLY_IF_ENFORCED,
};

// A path on its way into a text; see path.h.
struct path_walk {
  struct bh_place at;
  struct bh_place root;
  u64 tail; // the address of what a look-up left unresolved, or 0
  u64 noted_dentry;
  u32 noted_length;
  u32 depth;
  u32 reached_root;
  u32 limit;
  u32 overflowed;
  u64 chain[CHAIN_LENGTH];
};

// A pass over a text, to hash it or compare it.
struct text_match {
  u64 from;
  u64 state;
  u64 row;
};

// A run of the policy's automata over a text; see match.h.
struct policy_run {
  struct bh_states states;
  struct bh_tally tally;
  u32 row; // of the shared part
  u32 plain_row;
  u32 from;
  u32 length;
  u32 stride;
  u32 part;
  u32 done; // bytes, by that part
};

// Where the automata stand after what lies below each anchor, and then after the whole path.
struct placed_states {
  struct bh_states after[BH_ANCHORS + 1];
};

// What the sandbox's profile enforces for the event, less what exceptions lift; see exceptions.h.
struct enforcement {
  u64 denies;
  u64 kills;
  u64 by_rule;
  u64 lifted[BH_MAX_GUARDS / 64];
  u32 rows[BH_ASPECTS + 1]; // the last is that of a script
};

struct event {
  u32 stage;
  u32 has_arguments;
  u64 assignment; // read once, so that one policy judges the event from start to end
  u64 verdict;
  struct bh_evidence evidence;
  u64 task;   // whose event this is
  u64 target; // the task that it is aimed at, or 0
  u64 ancestor;
  struct enforcement enforcement;
  struct path_walk walk;
  struct text_match match;
  struct policy_run run;
  struct placed_states placed;
  struct {
    u32 place;
    u32 at;
    u32 covered;
    u32 marks;
  } pass; // see anchors.h
  struct {
    u32 candidates; // a row
    u32 reserved;
    u32 order;
  } choice;           // see choice.h
  u32 argument_bytes; // that are to be kept
  u32 text_used;
  u32 given_place; // of the file last located, below a container's writable mount; see anchors.h
  u32 unused;
  struct bh_event head;
  u8 text[BH_TEXT_BYTES + PATH_BYTES]; // the slack is only there for the verifier
};

INLINE u8 *text_at(struct event *e, u64 offset) {
  return e->text + masked(offset, BH_TEXT_BYTES - 1);
}

INLINE struct bh_span *span_of(struct event *e, u32 which) {
  return &e->head.texts[at_most(which, BH_TEXTS - 1)];
}

INLINE void begin_text(struct event *e, u32 which) {
  span_of(e, which)->at = e->text_used;
}

INLINE void end_text(struct event *e, u32 which) {
  struct bh_span *span = span_of(e, which);
  span->length = e->text_used - span->at;
}

INLINE void mark_cut(struct event *e, u32 which) {
  e->head.cut |= 1U << (which & 15);
}

INLINE void put_byte(struct event *e, u8 byte) {
  *text_at(e, e->text_used++) = byte;
}

// Returns the number of bytes appended, or less than 0 if they could not be.
SHARED int append_text(struct event *e, u64 address, u64 limit, u32 memory) {
  if (!e || address == 0 || e->text_used + limit >= BH_TEXT_BYTES) {
    return -1;
  }
  u8 *to = text_at(e, e->text_used);
  const u64 size = at_most(limit, PATH_BYTES);
  const void *from = (const void *)address;
  long length = 0;
  if (memory == KERNEL_STRING) {
    length = bpf_probe_read_kernel_str(to, size, from) - 1;
  } else if (memory == USER_STRING) {
    length = bpf_probe_read_user_str(to, size, from);
    length -= length != 0; // some kernels do not count an empty string's terminator
  } else if (memory == KERNEL_BYTES) {
    length = bpf_probe_read_kernel(to, size, from) == 0 ? (long)size : -1;
  } else {
    length = bpf_probe_read_user(to, size, from) == 0 ? (long)size : -1;
  }
  if (length > 0) {
    e->text_used += length;
  }
  return (int)length;
}

INLINE void set_text(struct event *e, u32 which, u64 address, u64 limit, enum memory memory) {
  begin_text(e, which);
  if (append_text(e, address, limit, memory) == (int)limit - 1 && memory <= USER_STRING) {
    mark_cut(e, which);
  }
  end_text(e, which);
}

#define APPEND_LITERAL(e, literal) \
  do { \
    __builtin_memcpy(text_at(e, (e)->text_used), literal, sizeof(literal) - 1); \
    (e)->text_used += sizeof(literal) - 1; \
  } while (0)

// Appends the low `digits` hex digits of `value`.
SHARED int append_hex(struct event *e, u64 value, u32 digits) {
  for (u32 i = 0; e && i < 16 && i < digits; i++) {
    const u64 digit = (value >> (((digits - 1 - i) * 4) & 63)) & 15;
    // Branch-free, which keeps the verifier to one path.
    put_byte(e, '0' + digit + ((masked(digit + 6, 16) >> 4) * ('a' - '0' - 10)));
  }
  return 0;
}

#endif
