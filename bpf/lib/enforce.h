// Judges an event, and blocks or dooms as its profile asks. None of it depends on the ring buffer.
#ifndef BULKHEAD_LIB_ENFORCE_H
#define BULKHEAD_LIB_ENFORCE_H

#include "lib/match.h"

// Marks the sandbox, so that each of its tasks is signalled at its next hook.
INLINE u8 doom(struct bh_sandbox *box) {
  if (!(box->assignment & BH_ASSIGNMENT_DOOMED) &&
      !bh_take_kill(&state, kills_per_minute, bpf_ktime_get_boot_ns())) {
    return BH_KILL_CAPPED;
  }
  if (!(__sync_fetch_and_or(&box->assignment, BH_ASSIGNMENT_DOOMED) & BH_ASSIGNMENT_DOOMED)) {
    __sync_fetch_and_add(&state.doomed, 1);
    __sync_fetch_and_add(&state.kills, 1);
  }
  return BH_DOOMED;
}

INLINE u64 granted_on(const struct event *e, u32 kind, u64 target) {
  const u64 key = bh_grant_key(e->head.sandbox_id, kind, target);
  const struct bh_grant *grant = bpf_map_lookup_elem(&grants, &key);
  return grant && bpf_ktime_get_boot_ns() < grant->until_ns ? grant->verdicts | BH_V_SEEN : 0;
}

// What a person has allowed this act to break, or 0. kernel/knowledge.cpp makes the same keys.
SHARED u64 granted_verdicts(struct event *e) {
  if (!e || (e->evidence.facts & (BH_F_TRUNCATED | BH_F_GARBLED))) {
    return 0;
  }
  const u32 kind = e->evidence.kind;
  const u64 facts = e->evidence.facts;
  if (kind == BH_DNS || (kind == BH_CONNECT && !(facts & BH_F_UNIX))) {
    const u64 *address = (const u64 *)e->head.of.act.address;
    const u64 port = kind == BH_DNS ? BH_EVERY_PORT : e->head.of.act.value;
    const u64 name = hash_from(e, BH_T_DETAIL, 0, state.seed);
    return granted_on(e, BH_DNS, bh_mix(name, port)) |
           granted_on(e, BH_DNS, bh_mix(name, BH_EVERY_PORT)) |
           (facts & BH_F_BY_NAME
                ? 0
                : granted_on(e, kind,
                             bh_mix(bh_mix(bh_mix(state.seed, address[0]), address[1]), port)));
  }
  u32 which = facts & BH_F_OWN ? BH_T_PATH : BH_T_HOST_PATH;
  if (kind == BH_EXEC) {
    which = span_of(e, BH_T_PATH)->length ? BH_T_PATH : BH_T_EXE;
  }
  return granted_on(e, kind, hash_from(e, which, 0, state.seed));
}

INLINE bool only_watches(const struct bh_profile *profile, u64 assignment) {
  return dry_run || (profile->flags & BH_P_DRY_RUN) ||
         (assignment & (BH_ASSIGNMENT_PENDING | BH_ASSIGNMENT_WHILE_DOWN)) == BH_ASSIGNMENT_PENDING;
}

enum ruling { LET_BE, ENFORCE, ENFORCE_UNLESS_EXCEPTED };

// Sets e->verdict and e->enforcement. Returns a ruling.
SHARED int decide(struct event *e, u64 granted) {
  const struct bh_profile *profile = e ? profile_in(e->assignment) : NULL;
  if (!e || !profile) {
    return LET_BE;
  }
  e->evidence.profile_flags = profile->flags;
  e->evidence.operation = e->head.operation;
  e->verdict = bh_judge(&e->evidence);
  if (granted && !(e->verdict & BH_V_VIOLATIONS & ~granted)) {
    e->evidence.facts |= BH_F_GRANTED;
    e->verdict = BH_V_SEEN;
    return LET_BE;
  }
  const u64 kind = at_most(e->evidence.kind, BH_KINDS - 1);
  struct enforcement *asked = &e->enforcement;
  asked->denies = profile->denies[kind];
  asked->kills = profile->kills[kind];
  asked->by_rule = e->verdict & BH_V_SEEN ? e->evidence.marks | e->evidence.second_marks : 0;
  if (!((e->verdict & asked->denies) | (asked->by_rule & BH_RULE_MARKS)) ||
      only_watches(profile, e->assignment) || bh_only_alerts(e->evidence.facts, profile->flags)) {
    return LET_BE;
  }
  return ENFORCE + (int)((policy_in(e->assignment)->exceptions.kinds >> kind) & 1);
}

// Sets e->head.enforced.
SHARED int enforce(struct event *e, struct bh_sandbox *box) {
  if (!e || !box) {
    return 0;
  }
  // The engine waits for the home, and then judges whether the act was listed.
  const u64 sure = e->verdict & ~bh_if(bh_lacks_home(&e->evidence), BH_V_NOT_ALLOWED);
  const u64 by_rule = e->enforcement.by_rule;
  if ((e->stage & CAN_DENY) && ((sure & e->enforcement.denies) || (by_rule & BH_M_RULE_DENIES))) {
    e->head.enforced = BH_BLOCKED;
    e->evidence.facts |= bh_if(e->assignment & BH_ASSIGNMENT_WHILE_DOWN, BH_F_WHILE_DOWN);
    e->head.error = EPERM;
    e->head.outcome_known = 1;
  }
  // The rest of a long path might have met a rule's `unless`.
  const bool rule_kills = (by_rule & BH_M_RULE_KILLS) && !(e->evidence.facts & BH_F_TRUNCATED);
  if (!(e->verdict & BH_V_UNCERTAIN) && !(e->assignment & BH_ASSIGNMENT_UNSURE) &&
      ((sure & e->enforcement.kills) || rule_kills)) {
    e->head.enforced |= doom(box);
  }
  if (e->head.enforced & BH_DOOMED) { // a kill is always news
    e->stage &= ~SILENT;
  }
  if ((e->head.enforced & BH_BLOCKED) && !(e->stage & SILENT)) {
    __sync_fetch_and_add(&state.blocks, 1);
  }
  return 0;
}

#endif
