// Takes from what a profile enforces the rules that an exception lifts for this act.
#ifndef BULKHEAD_LIB_EXCEPTIONS_H
#define BULKHEAD_LIB_EXCEPTIONS_H

#include "lib/match.h"

INLINE bool has_address(const struct event *e) {
  const u64 kinds = 1 << BH_CONNECT | 1 << BH_DNS | 1 << BH_LISTEN;
  return ((kinds >> (e->evidence.kind & 63)) & 1) && !(e->evidence.facts & BH_F_UNIX);
}

INLINE void append_endpoint(struct event *e, u64 port) {
  const u32 *words = (const u32 *)e->head.of.act.address;
  for (int i = 0; i < 4; i++) {
    append_hex(e, bpf_ntohl(words[i]), 8);
  }
  append_hex(e, port, 4);
}

// Where an aspect's text is. It may be left past the end of the others. An empty one is absent.
SHARED u32 find_aspect(struct event *e, u32 aspect) {
  static const u8 texts[] = {BH_T_EXE, BH_T_PATH, BH_T_HOST_PATH, BH_T_DETAIL, BH_T_DETAIL};
  if (!e) {
    return 0;
  }
  const u32 kind = e->evidence.kind;
  const u32 at = e->text_used;
  if (aspect < BH_X_ADDRESS) {
    const struct bh_span *span = span_of(e, texts[at_most(aspect, BH_X_ADDRESS - 1)]);
    const bool is_absent =
        aspect >= BH_X_DOMAIN && kind != (aspect == BH_X_DOMAIN ? BH_CONNECT : BH_DNS);
    return is_absent ? 0 : (u32)span->at << 16 | span->length;
  }
  put_byte(e, 0); // room for the aspect's own byte
  if (aspect == BH_X_ADDRESS && has_address(e)) {
    append_endpoint(e, kind == BH_DNS ? 53 : e->head.of.act.value);
  } else if (aspect == BH_X_KIND || aspect == BH_X_OPERATION) {
    append_hex(e, aspect == BH_X_KIND ? kind : e->head.operation, 2);
  } else if (aspect == BH_X_CAPABILITY && kind == BH_CAPABILITY) {
    append_hex(e, e->head.of.act.value, 2);
  }
  const u32 length = e->text_used - at - 1;
  e->text_used = at;
  return (at + 1) << 16 | length;
}

SHARED int place_aspects(struct event *e) {
#pragma nounroll
  for (u32 i = 0; e && i <= BH_ASPECTS; i++) {
    const u32 text = find_aspect(e, i == BH_ASPECTS ? BH_X_PATH : i);
    match_byte(e, BH_S_EXCEPTED, i == BH_ASPECTS ? BH_X_PROGRAM : i);
    match_range(e, GO_ON, text >> 16, (u16)text);
    e->enforcement.rows[i] = (u16)text ? e->run.row : e->run.plain_row;
  }
  return 0;
}

// One bit for each aspect on which the test holds. For an exec, its script counts as its program.
SHARED u32 run_test(const struct event *e, u32 test) {
  if (!e) {
    return 0;
  }
  void *table = table_of(e);
  const u32 words = policy_in(e->assignment)->exceptions.words;
  u32 holds = 0;
#pragma nounroll
  for (u32 i = 0; i <= BH_ASPECTS; i++) {
    const u32 number = ((i == BH_ASPECTS ? BH_X_PROGRAM : i) * words) + (test / 32);
    holds |= ((word_in_row(table, e->enforcement.rows[i], number) >> (test % 32)) & 1) << i;
  }
  const bool has_script = e->evidence.kind == BH_EXEC && e->head.texts[BH_T_PATH].length;
  return (holds | (has_script ? holds >> BH_ASPECTS : 0)) & ((1 << BH_ASPECTS) - 1);
}

#define HAS_BIT(words, index) \
  (((words)[masked((index) / 64, (sizeof(words) / 8) - 1)] >> ((index) % 64)) & 1)

INLINE bool is_entered(const struct event *e, u64 key) {
  const u64 own = bh_mix(key, e->head.sandbox_id);
  return find_entry(&sandbox_keys, &own);
}

struct excepting {
  struct event *e;
  const struct bh_exceptions *table;
  const struct bh_excepted *own;
  const struct bh_identity *identity;
};

// Until the daemon has said whether the sandbox is one that an exception is for, it may be.
static long exception_step(u32 index, struct excepting *loop) {
  struct event *e = loop->e;
  const struct bh_exception *exception = &loop->table->all[masked(index, BH_MAX_TESTS - 1)];
  const u32 kind = loop->identity->kind;
  if (!HAS_BIT(loop->own->exceptions, index) || run_test(e, index) != (1 << BH_ASPECTS) - 1 ||
      bpf_ktime_get_boot_ns() + state.wall_clock_ns >= exception->until_ns ||
      (exception->only_containers && kind != BH_CONTAINER &&
       loop->identity->runtime != BH_RUNTIME_OCI) ||
      (exception->key && is_entered(e, loop->table->answered_key + kind) &&
       !is_entered(e, exception->key))) {
    return CONTINUE;
  }
  e->enforcement.lifted[0] |= exception->lifts[0];
  e->enforcement.lifted[1] |= exception->lifts[1];
  return CONTINUE;
}

static long guard_step(u32 index, struct excepting *loop) {
  struct event *e = loop->e;
  struct enforcement *left = &e->enforcement;
  const struct bh_guard *guard = &loop->table->guards[masked(index, BH_MAX_GUARDS - 1)];
  if (!((guard->kinds >> (e->evidence.kind & 63)) & 1) || HAS_BIT(left->lifted, index)) {
    return CONTINUE;
  }
  const u64 denies = HAS_BIT(loop->own->denies, index);
  const u64 kills = HAS_BIT(loop->own->kills, index);
  left->denies |= guard->verdicts * denies;
  left->kills |= guard->verdicts * kills;
  const u32 absent = has_address(e) ? 1 << BH_X_HOST_PATH : 1 << BH_X_ADDRESS;
  if (guard->aspects && (run_test(e, guard->test) & guard->aspects & ~absent)) {
    left->by_rule |= (denies * BH_M_RULE_DENIES) | (kills * BH_M_RULE_KILLS);
  }
  return CONTINUE;
}

// The event has its program's path, and its aspects are placed.
SHARED int apply_exceptions(struct event *e, const struct bh_sandbox *box) {
  const struct bh_profile *profile = e ? profile_in(e->assignment) : NULL;
  if (!e || !box || !profile) {
    return 0;
  }
  struct excepting loop = {e, &policy_in(e->assignment)->exceptions, &profile->excepted,
                           &box->identity};
  struct enforcement *left = &e->enforcement;
  left->lifted[0] = left->lifted[1] = 0;
  LOOP(loop.table->count, exception_step, &loop);
  if (left->lifted[0] | left->lifted[1]) {
    const u64 named = left->by_rule;
    left->denies = left->kills = 0;
    left->by_rule = named / (BH_M_FIRM_DENIES / BH_M_RULE_DENIES);
    LOOP(loop.table->guard_count, guard_step, &loop);
    left->by_rule &= named;
  }
  // The rest of a long path might have met an exception, so that kill is left to the engine.
  if (e->head.cut || (e->evidence.facts & BH_F_TRUNCATED)) {
    left->kills = 0;
    left->by_rule &= ~BH_M_RULE_KILLS;
  }
  return 0;
}

#endif
