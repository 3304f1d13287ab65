// The only part of a workload's environment that leaves the kernel: the variables that some
// profile's `session` names.
#ifndef BULKHEAD_LIB_SESSION_H
#define BULKHEAD_LIB_SESSION_H

#include "lib/anchors.h"
#include "lib/task.h"

enum { ENVIRONMENT_PIECES = 1 << 14 };

struct environment_walk {
  u64 at;
  u64 end;
  u64 within_entry;
};

struct keeping_session {
  struct event *e;
  struct environment_walk *walk;
};

static long variable_step(u32 index __attribute__((unused)), struct keeping_session *loop) {
  struct event *e = loop->e;
  struct environment_walk *walk = loop->walk;
  const u32 kept = e->text_used;
  const int length = walk->at < walk->end ? append_text(e, walk->at, PATH_BYTES, USER_STRING) : -1;
  if (length < 0) {
    return STOP;
  }
  const bool is_named = !walk->within_entry && match_range(e, BH_S_SESSION, kept, length);
  walk->within_entry = length == PATH_BYTES - 1;
  walk->at += length + !walk->within_entry;
  put_byte(e, 0);
  if (is_named && e->text_used >= BH_KNOWN_PATH_BYTES) {
    count_loss(BH_LOST_VARIABLE);
  }
  e->text_used = is_named && e->text_used < BH_KNOWN_PATH_BYTES ? e->text_used : kept;
  return CONTINUE;
}

// For the current task, which has just executed the sandbox's first workload.
SHARED int record_session(struct event *e, struct environment_walk *walk, u64 sandbox_id) {
  if (!e || !walk || !policy_in(e->assignment)->has_sessions) {
    return 0;
  }
  const struct mm_struct *memory = READ(current_address(), mm);
  *walk = (struct environment_walk){READ(memory, env_start), READ(memory, env_end), 0};
  struct keeping_session loop = {e, walk};
  e->text_used = 0;
  begin_text(e, BH_T_DETAIL);
  LOOP(ENVIRONMENT_PIECES, variable_step, &loop);
  end_text(e, BH_T_DETAIL);
  return e->text_used ? keep_path(e, BH_T_DETAIL, bh_path_key(sandbox_id, BH_SESSION_OF_SANDBOX))
                      : 0;
}

#endif
