// Writes that may put a program in place; see lib/written.h.
#ifndef BULKHEAD_EVENTS_FILE_PROGRAMS_H
#define BULKHEAD_EVENTS_FILE_PROGRAMS_H

#include "lib/calls.h"
#include "lib/written.h"

enum { RENAME_EXCHANGE = 2 };

INLINE bool is_exchange(const struct bh_label *label) {
  return label->call.id == CALL_renameat2 && (label->call.args[4] & RENAME_EXCHANGE);
}

// Whether the change gives the path new contents, in a sandbox where that can matter.
SHARED bool may_place_program(const struct event *e, const struct bh_label *label,
                              bool makes_name) {
  const struct bh_sandbox *box = label ? sandbox_of(label) : NULL;
  if (!e || !box || e->head.error || (e->evidence.facts & (BH_F_SETUP | BH_F_PSEUDO)) ||
      !(runs_image(box) || (profile_flags(e) & BH_P_LISTS_EXEC))) {
    return false;
  }
  return e->head.operation == BH_OP_open ||
         ((e->evidence.facts & BH_F_MOVES) &&
          (makes_name || (e->head.operation == BH_OP_rename && is_exchange(label))));
}

// For the write just matched. Where `allow.write` has own storage, it has the sandbox's name for
// it.
INLINE bool is_planted(struct event *e) {
  const u32 flags = e->evidence.profile_flags = profile_flags(e);
  if (!(flags & BH_P_LISTS_EXEC) || (match_placed(e, BH_S_EXEC, BH_T_PATH) & BH_M_NOT_ALLOWED)) {
    return false;
  }
  const u32 marks =
      e->evidence.facts & BH_F_OWN ? match_text(e, BH_S_WRITE, BH_T_PATH) : e->evidence.marks;
  return !(flags & BH_P_LISTS_WRITES) ||
         ((marks & BH_M_NOT_ALLOWED) && !bh_lacks_anchor(&e->evidence));
}

SHARED int note_program(struct event *e, const struct bh_label *label) {
  const struct bh_sandbox *box = label ? sandbox_of(label) : NULL;
  if (!e || !box) {
    return 0;
  }
  const u32 marks = runs_image(box) && !(label->roles & INSTALLING_ROLES)
                        ? match_text(e, BH_S_SYSTEM, BH_T_PATH)
                        : 0;
  const u32 bits = bh_if(marks & BH_M_SYSTEM, WAS_DROPPED) | bh_if(is_planted(e), WAS_PLANTED);
  if (bits || find_entry(&written, &box->id)) {
    note_written(box->id, hash_from(e, BH_T_PATH, 0, state.seed), bits);
  }
  return 0;
}

// Whether a write beside the one just described, in own storage, might have to be noted.
SHARED bool may_hold_programs(struct event *e, u32 name_length) {
  if (!e || span_of(e, BH_T_PATH)->length <= name_length) {
    return false;
  }
  match_range(e, BH_S_SYSTEM, span_of(e, BH_T_PATH)->at,
              span_of(e, BH_T_PATH)->length - name_length);
  return !is_dead_end(e) || (profile_flags(e) & BH_P_LISTS_EXEC);
}

#endif
