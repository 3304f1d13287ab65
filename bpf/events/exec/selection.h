// A process of the host that executes what a profile's `match.program` selects becomes a sandbox.
#ifndef BULKHEAD_EVENTS_EXEC_SELECTION_H
#define BULKHEAD_EVENTS_EXEC_SELECTION_H

#include "events/exec/words.h"
#include "lib/notice.h"
#include "lib/workload.h"

// The names that a program goes by. Of those that choose one profile, the first names the sandbox.
enum program_name { AS_CALLED, SCRIPT_AS_GIVEN, REAL_SCRIPT, REAL_PROGRAM, PROGRAM_NAMES };

struct selection {
  struct entry entry;
  struct word_list list;
  u64 script; // the address of its name, or 0
  u32 script_memory;
  u32 unreadable; // a link on the way to the script
  u32 best_order;
  struct bh_span best;
};

// Sets BH_T_EXE to one of the names. Returns 0 if the program has none of that sort.
SHARED int name_program(struct work *w, u64 address, u32 which) {
  const struct linux_binprm *program = (const struct linux_binprm *)address;
  if (!w) {
    return 0;
  }
  struct event *e = &w->event;
  struct selection *own = OWN(w, struct selection);
  if (which == REAL_PROGRAM) {
    w->lookup.at = place_of_file(READ(program, file));
    e->walk.tail = 0;
  } else if (which == AS_CALLED) {
    find_place(w, AT_FDCWD, (u64)READ(program, filename), KERNEL_STRING, LEAVE_LAST);
  } else if (!own->script || !find_place(w, AT_FDCWD, own->script, own->script_memory,
                                         which == REAL_SCRIPT ? FOLLOW_LAST : LEAVE_LAST)) {
    return 0;
  } else if (which == REAL_SCRIPT && has_tail(e)) {
    // A script that is given to an interpreter may also be one that nothing has opened yet.
    own->unreadable = 1;
    return 0;
  }
  set_view_path(e, BH_T_PATH, e->task, &w->lookup.at, 1024);
  *span_of(e, BH_T_EXE) = *span_of(e, BH_T_PATH);
  return 1;
}

// Keeps the name in BH_T_EXE if it chooses an earlier profile than any so far.
SHARED int try_program_name(struct selection *own, struct event *e) {
  if (!own || !e) {
    return 0;
  }
  if (!match_text(e, BH_S_PROGRAM | ONLY_SHARED, BH_T_EXE)) {
    e->text_used = span_of(e, BH_T_EXE)->at;
    return 0;
  }
  const struct task_struct *task = (const struct task_struct *)e->task;
  e->walk.tail = 0;
  e->head.of.sandbox.identity.kind = BH_PROCESS_SANDBOX;
  e->head.of.sandbox.identity.uid = READ(task, real_cred, uid.val);
  set_cgroup_path(e, (u64)cgroup_of(task));
  set_program_path(e, BH_T_PARENT_EXE, (u64)READ(task, real_parent));
  const u32 order = choose_profile(e);
  if (order < own->best_order) {
    own->best_order = order;
    own->best = *span_of(e, BH_T_EXE);
  }
  return 0;
}

// Makes the sandbox of e->task, if one of its names has chosen a profile.
SHARED bool enter_by_program(struct selection *own, struct event *e) {
  if (!own || !e || own->best_order == BH_MAX_PROFILES) {
    return false;
  }
  own->entry.cgroup = (u64)cgroup_of((const struct task_struct *)e->task);
  if (!create_sandbox(&own->entry, e->task, BH_PROCESS_SANDBOX, BH_RUNTIME_NONE)) {
    return false;
  }
  *span_of(e, BH_T_EXE) = own->best;
  keep_path(e, BH_T_EXE, bh_path_key(own->entry.label.sandbox_id, BH_PROGRAM_OF_SANDBOX));
  return true;
}

// The current task, which is in no sandbox, has executed a program. True if it gets a label.
SHARED bool on_host_exec(struct work *w, u64 address) {
  const struct linux_binprm *program = (const struct linux_binprm *)address;
  if (!w || !may_be_labelled(current_address())) {
    return false;
  }
  struct event *e = &w->event;
  struct selection *own = OWN(w, struct selection);
  const u64 name = (u64)READ(program, filename);
  own->script = name != (u64)READ(program, interp) ? name : 0;
  own->script_memory = own->script ? KERNEL_STRING : USER_STRING;
  own->unreadable = 0;
  own->best_order = BH_MAX_PROFILES;
  name_program(w, address, REAL_PROGRAM);
  if (!own->script && (match_text(e, BH_S_AGENT_PROGRAM, BH_T_EXE) & BH_A_INTERPRETER)) {
    find_arguments(&own->list, NULL);
    own->script = script_argument(&own->list);
  }
#pragma nounroll
  for (u32 which = 0; which < PROGRAM_NAMES; which++) {
    if (name_program(w, address, which)) {
      try_program_name(own, e);
    }
  }
  e->walk.tail = 0;
  start_entry(&own->entry, e->task);
  own->entry.label.launcher_size = 0; // what it has executed is the workload, by whatever name
  if (enter_by_program(own, e)) {
    announce_entry(&own->entry, e);
    return true;
  }
  if (own->unreadable) {
    struct bh_notice notice = {.type = BH_MSG_SCRIPT, .uid = bpf_get_current_uid_gid()};
    send_notice(&notice, notices_of_user(~notice.uid), 1000);
  }
  return false;
}

// For a scan: a running process whose program the daemon has found to be selected.
SHARED bool adopt_program(struct selection *own, struct event *e, u64 address) {
  const struct task_struct *task = (const struct task_struct *)address;
  const u64 start_ns = READ(task, start_boottime);
  if (!own || !e) {
    return false;
  }
  e->task = address;
  e->text_used = 0;
  own->best_order = BH_MAX_PROFILES;
  if (!set_known_path(e, BH_T_EXE,
                      bh_process_key(READ(task, pid), start_ns / (BH_NS_PER_SECOND / 100)),
                      BH_PROGRAM_OF_PROCESS)) {
    return false;
  }
  own->entry.label.roles = match_text(e, BH_S_AGENT_PROGRAM, BH_T_EXE) & BH_A_AGENTS;
  own->entry.label.unconfined = 1;
  own->entry.label.entry_ns = start_ns; // so that its children follow
  try_program_name(own, e);
  return enter_by_program(own, e);
}

#endif
