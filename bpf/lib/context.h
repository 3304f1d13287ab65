// What an event says of its actor: who it is, what it runs, and what led to it.
#ifndef BULKHEAD_LIB_CONTEXT_H
#define BULKHEAD_LIB_CONTEXT_H

#include "lib/label.h"
#include "lib/path.h"

// A program's start, a violation and whatever a rule looks at keep more of the arguments than the
// plain events that are only recorded.
enum { ARGUMENT_BYTES = 4 * PATH_BYTES, FEW_ARGUMENT_BYTES = 1024 };
enum { ANCESTORS = 24, ANCESTOR_BYTES = 2048 };

// A packet that leaves later than its call has no task, and comes with its sender described.
SHARED int describe_actor(struct event *e) {
  if (!e || !e->task) {
    return 0;
  }
  const struct task_struct *task = (const struct task_struct *)e->task;
  const struct cred *cred = READ(task, real_cred);
  const u64 parent = (u64)READ(task, real_parent);
  e->head.tid = READ(task, pid);
  e->head.uid = READ(cred, euid.val);
  e->head.gid = READ(cred, gid.val);
  describe_process(&e->head.process, e->task);
  describe_process(&e->head.parent, parent);
  const u64 label = label_address(e->task);
  e->head.of.act.execution = FIELD_OF_LABEL(label, execution);
  if (e->head.kind != BH_EXEC) {
    read_words(&e->head.of.act.program, sizeof(struct bh_program),
               (const void *)(label + __builtin_offsetof(struct bh_label, file)));
    e->head.facts |= bh_if(FIELD_OF_LABEL(label, is_new), BH_F_NEW_PROGRAM);
  }
  const u64 above = label_address(parent);
  if (FIELD_OF_LABEL(above, sandbox_id) == e->head.sandbox_id) {
    e->head.of.act.parent_execution = FIELD_OF_LABEL(above, execution);
  }
  return 0;
}

INLINE bool is_pressing(const struct event *e) {
  return (e->verdict & BH_V_VIOLATIONS) || e->head.enforced ||
         (e->evidence.facts & (BH_F_MAIN | BH_F_OOM));
}

// Whether the daemon is to hear of the event at once, and with all its arguments.
SHARED bool is_urgent(const struct event *e) {
  return e &&
         (is_pressing(e) || ((policy_in(e->assignment)->urgent_kinds >> (e->head.kind & 63)) & 1));
}

// They come last, so that an event that finds no room can shed most of them.
SHARED int add_arguments(struct event *e) {
  if (!e || e->has_arguments) {
    return 0;
  }
  const struct mm_struct *memory = READ(current_address(), mm);
  const u64 start = READ(memory, arg_start);
  const u64 size = READ(memory, arg_end) - start;
  const u64 room = e->head.kind == BH_EXEC || is_urgent(e) ? ARGUMENT_BYTES : FEW_ARGUMENT_BYTES;
  e->argument_bytes = e->task == bpf_get_current_task() ? at_most(size, room) : 0;
  begin_text(e, BH_T_ARGS);
  for (u64 done = 0; done < ARGUMENT_BYTES && done < e->argument_bytes; done += PATH_BYTES) {
    if (append_text(e, start + done, at_most(e->argument_bytes - done, PATH_BYTES), USER_BYTES) <
        0) {
      break;
    }
  }
  end_text(e, BH_T_ARGS);
  if (span_of(e, BH_T_ARGS)->length != size) {
    mark_cut(e, BH_T_ARGS);
  }
  return 0;
}

// Inline, because the verifier allows eight frames and the path walk takes three.
INLINE void name_own_program(struct event *e) {
  if (e->head.texts[BH_T_EXE].length == 0) {
    set_program_path(e, BH_T_EXE, e->task);
  }
}

INLINE void name_programs(struct event *e) {
  const struct task_struct *task = (const struct task_struct *)e->task;
  name_own_program(e);
  set_program_path(e, BH_T_PARENT_EXE, (u64)READ(task, real_parent));
  if (e->target) {
    set_program_path(e, BH_T_TARGET_EXE, e->target);
  }
}

static long forebear_step(u32 generation, struct event **given) {
  struct event *e = *given;
  e->ancestor = (u64)READ((const struct task_struct *)e->ancestor, real_parent);
  if (sandbox_id_of(e->ancestor) != e->head.sandbox_id) {
    return STOP;
  }
  if (generation == ANCESTORS || e->text_used - span_of(e, BH_T_ANCESTORS)->at > ANCESTOR_BYTES) {
    mark_cut(e, BH_T_ANCESTORS);
    return STOP;
  }
  if (find_program(e, e->ancestor)) {
    spell_view_path(e, BH_T_WORK, e->ancestor, &e->walk.at, 1024);
  }
  put_byte(e, 0);
  return CONTINUE;
}

// Inline for the same reason. Execs and connects have it too, since a later act can make an alert
// of one.
INLINE void add_context(struct event *e) {
  if (!e->task || (e->head.kind > BH_CONNECT && !is_urgent(e))) {
    return;
  }
  e->walk.at = cwd_of((const struct task_struct *)e->task);
  set_view_path(e, BH_T_FOLDER, e->task, &e->walk.at, 1024);
  e->ancestor = e->task;
  begin_text(e, BH_T_ANCESTORS);
  repeat(ANCESTORS + 1, forebear_step, e);
  end_text(e, BH_T_ANCESTORS);
}

#endif
