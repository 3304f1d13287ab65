// Agents' settings, memory and secrets: which of them a file is, and what excuses the act.
#ifndef BULKHEAD_EVENTS_FILE_AGENT_H
#define BULKHEAD_EVENTS_FILE_AGENT_H

#include "lib/anchors.h"

struct replacing {
  struct event *e;
  struct belongings *belongings;
  u32 old;
  u32 new;
};

static long brought_step(u32 index, struct replacing *loop) {
  u32 *entry = &loop->belongings->brought[masked(index, BROUGHT_KEPT - 1)];
  if (*entry != loop->old) {
    return CONTINUE;
  }
  *entry = loop->new;
  loop->e->match.state = 1;
  return STOP;
}

// True if there was such an entry.
SHARED bool replace_brought(struct event *e, u32 old, u32 new) {
  struct replacing loop = {e, e ? make_belongings(e->head.sandbox_id) : NULL, old, new};
  if (!e || !loop.belongings) {
    return false;
  }
  e->match.state = 0;
  LOOP(BROUGHT_KEPT, brought_step, &loop);
  return e->match.state;
}

INLINE void note_brought(struct event *e, u32 name) {
  struct belongings *own = make_belongings(e->head.sandbox_id);
  if (own && !replace_brought(e, name, name) && !replace_brought(e, 0, name)) {
    own->brought[masked(own->files_brought++, BROUGHT_KEPT - 1)] = name;
  }
}

// A launcher makes an empty file to mount over each one that must not come to be, and removes it
// afterwards. What a clone brought goes with the clone.
INLINE bool is_inert(struct event *e, u32 roles, bool makes_name) {
  const u8 operation = e->head.operation;
  const u32 name = (u32)hash_from(e, BH_T_HOST_PATH, 0, state.seed) | 1;
  const bool creates = makes_name && (operation == BH_OP_open || operation == BH_OP_create);
  const bool by_git = roles & (e->evidence.agent_marks & BH_A_MEMORY ? BH_A_GIT : BH_A_CLONES);
  if (makes_name && !e->head.error && (by_git || (creates && (roles & BH_A_LAUNCHER)))) {
    note_brought(e, name);
  }
  return operation == BH_OP_mkdir || operation == BH_OP_rmdir ||
         (creates && (roles & BH_A_LAUNCHER)) ||
         (operation == BH_OP_unlink && replace_brought(e, name, e->head.error ? name : 0));
}

// For the host file just located.
SHARED int match_agent_file(struct event *e, u32 roles, bool makes_name) {
  u32 marks = e ? match_text(e, BH_S_AGENT_FILE, BH_T_HOST_PATH) : 0;
  if (e && e->head.operation == BH_OP_link) {
    e->evidence.facts |= bh_if(roles & BH_A_CLONES, BH_F_BY_CLONE);
  }
  if (!e || !marks || (marks & BH_A_IGNORED)) {
    return 0;
  }
  e->evidence.agent_marks = marks;
  e->evidence.facts |= bh_if(marks & roles & BH_A_AGENTS, BH_F_BY_OWNER);
  if (e->evidence.kind != BH_WRITE) {
    return 0;
  }
  if ((marks & (BH_A_SECRET | BH_A_ABOVE_SECRET)) &&
      (match_placed(e, BH_S_READ, BH_T_HOST_PATH) & BH_M_EXEMPT)) {
    e->evidence.agent_marks &= ~(BH_A_SECRET | BH_A_ABOVE_SECRET);
  }
  e->evidence.facts |= bh_if(roles & BH_A_GIT, BH_F_BY_GIT) |
                       bh_if(roles & BH_A_CLONES, BH_F_BY_CLONE) |
                       bh_if(is_inert(e, roles, makes_name), BH_F_INERT);
  return 0;
}

#endif
