// Runs the policy's automata over an event's texts.
#ifndef BULKHEAD_LIB_MATCH_H
#define BULKHEAD_LIB_MATCH_H

#include "lib/event.h"

// Added to a subject, or in place of one.
enum {
  SUBJECT_BITS = 0xff,
  ONLY_OWN = 0x100,
  ONLY_SHARED = 0x200,
  GO_ON = 0x400, // from the states in e->run
  BACKWARDS = 0x800,
};

struct matching {
  struct event *e;
  union {
    void *table;
    const struct bh_known_path *anchor; // see anchors.h
  };
};

INLINE void *table_of(const struct event *e) {
  return array_item(&tables, bank_of(e->assignment));
}

INLINE const struct bh_page *page_at(void *table, u32 address) {
  return array_item(table, bh_page_number(address));
}

SHARED int start_match(struct event *e, u32 subject, u32 at, u32 length) {
  if (!e) {
    return 0;
  }
  const u32 backwards = masked(subject / BACKWARDS, 1);
  struct policy_run *run = &e->run;
  run->from = at + (backwards * (length - 1));
  run->stride = 1 - (2 * backwards);
  run->length = length;
  run->part = run->done = run->tally.marks = run->tally.level = 0;
  const struct bh_profile *profile = subject & GO_ON ? NULL : find_profile(e->assignment);
  if (!profile) {
    return 0;
  }
  const u64 which = at_most(subject & SUBJECT_BITS, BH_SUBJECTS - 1);
  const struct bh_own *own = &profile->own[which];
  const struct bh_shared *shared = &policy_in(e->assignment)->shared[which];
  // Without branches, which the verifier would follow. A dead state is 0.
  const u32 has_own = masked(subject / ONLY_SHARED, 1) - 1;
  const u32 has_shared = masked(subject / ONLY_OWN, 1) - 1;
  run->states =
      (struct bh_states){{own->starts[BH_OWN_PLAIN] & has_own, own->starts[BH_OWN_WILD] & has_own,
                          shared->start & has_shared}};
  run->plain_row = shared->plain_row & has_shared;
  run->tally.unless_allowed = own->unless_allowed & has_own;
  run->tally.rule_class = profile->rule_class & has_own;
  return 0;
}

// Takes a byte in the part in hand, or adds that part's row to the tally and goes to the next.
static long match_step(u32 index __attribute__((unused)), struct matching *loop) {
  struct event *e = loop->e;
  struct policy_run *run = &e->run;
  const u64 part = at_most(run->part, BH_SHARED);
  const u32 state = run->states.of[part];
  u32 row = 0;
  if (state != BH_DEAD_STATE) {
    const struct bh_page *page = page_at(loop->table, state);
    if (!page) {
      return STOP;
    }
    if (run->done < run->length && !bh_is_final(page, state)) {
      u32 done = run->done;
      if (bh_can_idle(page, state) && run->stride == 1) {
        const u32 idle = bh_idle_bytes(page, state, *(const u64 *)text_at(e, run->from + done));
        done = at_most(done + idle, run->length - 1);
      }
      run->states.of[part] =
          bh_next_state(page, state, *text_at(e, run->from + (done * run->stride)));
      run->done = done + 1;
      return CONTINUE;
    }
    row = bh_row_of(page, state);
  }
  run->done = 0;
  const bool is_shared = run->part++ >= BH_SHARED;
  run->row = row = !row && is_shared ? run->plain_row : row;
  const struct bh_page *page = row ? page_at(loop->table, row) : NULL;
  if (page && is_shared) {
    bh_tally_shared(&run->tally, page, row);
  } else if (page) {
    bh_tally_own(&run->tally, page, row);
  }
  return is_shared ? STOP : CONTINUE;
}

// For those who cannot spare a frame: the verifier allows eight.
INLINE u32 finish_match(struct event *e) {
  struct matching loop = {.e = e, .table = table_of(e)};
  if (loop.table) {
    HOT_LOOP(BH_PARTS * (BH_TEXT_BYTES + 1), match_step, &loop);
  }
  return bh_marks_of(&e->run.tally);
}

// The marks of a text for the sandbox's profile. Leaves e->run.
SHARED u32 match_range(struct event *e, u32 subject, u32 at, u32 length) {
  if (!e) {
    return 0;
  }
  start_match(e, subject, at, length);
  return finish_match(e);
}

INLINE u32 match_byte(struct event *e, u32 subject, u8 byte) {
  *text_at(e, e->text_used) = byte;
  return match_range(e, subject, e->text_used, 1);
}

// Whether nothing that starts with the text just matched can match a pattern.
INLINE bool is_dead_end(const struct event *e) {
  const u32 *states = e->run.states.of;
  return (states[BH_OWN_PLAIN] | states[BH_OWN_WILD] | states[BH_SHARED]) == BH_DEAD_STATE;
}

INLINE u32 word_in_row(void *table, u32 row, u32 number) {
  const struct bh_page *page = table && row ? page_at(table, row) : NULL;
  return page ? bh_word(page, row, number) : 0;
}

INLINE u32 profile_flags(const struct event *e) {
  return flags_of_profile(e->assignment);
}

INLINE u32 match_text(struct event *e, u32 subject, u32 which) {
  const struct bh_span *span = span_of(e, which);
  return match_range(e, subject, span->at, span->length);
}

INLINE u32 match_number(struct event *e, u32 subject, u64 value, u32 digits) {
  const u32 at = e->text_used;
  append_hex(e, value, digits);
  e->text_used = at;
  return match_range(e, subject, at, digits);
}

static long hash_step(u32 index, struct event **given) {
  struct event *e = *given;
  e->match.state = bh_hash_byte(e->match.state, *text_at(e, e->match.from + index));
  return CONTINUE;
}

SHARED u64 hash_from(struct event *e, u32 which, u32 skipped, u64 seed) {
  if (!e || span_of(e, which)->length < skipped) {
    return 0;
  }
  e->match.state = seed;
  e->match.from = span_of(e, which)->at + skipped;
  repeat(span_of(e, which)->length - skipped, hash_step, e);
  return e->match.state;
}

INLINE u64 hash_text(struct event *e, u32 which, u32 skipped) {
  return hash_from(e, which, skipped, BH_HASH_SEED);
}

#endif
