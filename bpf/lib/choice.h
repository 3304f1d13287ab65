// Goes through the profiles that may fit a cgroup; see abi/choice.h.
#ifndef BULKHEAD_LIB_CHOICE_H
#define BULKHEAD_LIB_CHOICE_H

#include "abi/choice.h"
#include "lib/match.h"

// These are about the cgroup in BH_T_PATH. Returns its marks of BH_S_RESERVED.
SHARED u32 find_candidates(struct event *e) {
  if (!e) {
    return 0;
  }
  e->assignment &= BH_ASSIGNMENT_BANK;
  match_text(e, BH_S_CGROUP | ONLY_SHARED, BH_T_PATH);
  e->choice.candidates = e->run.row;
  e->choice.order = BH_MAX_PROFILES;
  return e->choice.reserved = match_text(e, BH_S_RESERVED, BH_T_PATH);
}

// Puts that candidate in e->assignment, or `default` after the last.
SHARED u32 take_candidate(struct event *e, u32 number) {
  if (!e) {
    return 0;
  }
  const u32 index = word_in_row(table_of(e), e->choice.candidates, number) & BH_ASSIGNMENT_PROFILE;
  e->assignment = (e->assignment & BH_ASSIGNMENT_BANK) | index;
  return index;
}

static long selecting_step(u32 number, struct event **given) {
  struct event *e = *given;
  if (!take_candidate(e, number)) {
    return STOP;
  }
  return (profile_flags(e) & BH_P_MAKES_SANDBOXES) &&
                 match_text(e, BH_S_CGROUP | ONLY_OWN, BH_T_PATH)
             ? STOP
             : CONTINUE;
}

// Whether the policy makes a sandbox of the cgroup. Inline, since the verifier allows eight frames.
INLINE bool is_selected(struct event *e) {
  const u32 reserved = find_candidates(e);
  repeat(bh_may_be_selected(reserved) * BH_MAX_PROFILES, selecting_step, e);
  const bool selected = (reserved & BH_R_EXEC) || (e->assignment & BH_ASSIGNMENT_PROFILE);
  e->assignment &= BH_ASSIGNMENT_BANK;
  return selected;
}

INLINE bool matches_patterns(struct event *e) {
  return match_text(e, BH_S_PROGRAM | ONLY_OWN, BH_T_EXE) &&
         match_text(e, BH_S_CGROUP | ONLY_OWN, BH_T_PATH) &&
         (match_text(e, BH_S_LAUNCHER, BH_T_EXE) ||
          match_text(e, BH_S_LAUNCHER, BH_T_PARENT_EXE)) &&
         match_number(e, BH_S_UID, e->head.of.sandbox.identity.uid, 8);
}

INLINE void take_profile(struct event *e, const struct bh_profile *profile) {
  e->assignment |= bh_if(profile->flags & BH_P_SUPERVISOR, BH_ASSIGNMENT_DISMISSED);
  e->choice.order = profile->order;
}

static long profile_step(u32 number, struct event **given) {
  struct event *e = *given;
  const struct bh_profile *profile = take_candidate(e, number) ? profile_in(e->assignment) : NULL;
  if (!profile) {
    return STOP;
  }
  const struct bh_identity *identity = &e->head.of.sandbox.identity;
  const enum bh_fit fit = bh_fit_of(profile, identity->kind, identity->runtime, e->choice.reserved);
  if (fit == BH_UNFIT || !matches_patterns(e)) {
    return CONTINUE;
  }
  take_profile(e, profile);
  if (fit == BH_FITS_IF_NAMED) {
    e->assignment = (e->assignment & BH_ASSIGNMENT_BANK) | BH_ASSIGNMENT_PENDING;
  }
  return STOP;
}

// Judges the identity and texts of an announcement, and leaves the profile in e->assignment.
// Returns its place in the order of trying, or BH_MAX_PROFILES for `default`.
SHARED u32 choose_profile(struct event *e) {
  if (!e) {
    return BH_MAX_PROFILES;
  }
  const u32 reserved = find_candidates(e);
  if (!(reserved & BH_R_EXEC)) {
    repeat(BH_MAX_PROFILES, profile_step, e);
    return e->choice.order;
  }
  e->assignment |= (reserved / BH_R_PROFILE) & BH_ASSIGNMENT_PROFILE;
  const struct bh_profile *profile = profile_in(e->assignment);
  if (profile) {
    take_profile(e, profile);
  }
  return e->choice.order;
}

#endif
