// Programs: the end of set-up, runtime hooks, outer walls, and what a profile lets a sandbox run.
// A copy of a denied program, or a file given to an interpreter, is not recognised as that program.
#ifndef BULKHEAD_EVENTS_EXEC_EXEC_H
#define BULKHEAD_EVENTS_EXEC_EXEC_H

#include "events/exec/roles.h"
#include "events/exec/selection.h"
#include "events/lifecycle/lifecycle.h"

enum { PROT_EXEC = 4 };

// A hook runs with the host's root. It is tainted if the image chose its code or its preloads.
// The environment is only looked at here, never recorded.
SHARED u64 hook_facts(struct word_list *list, struct bh_label *label,
                      const struct bh_place *program, u32 stage) {
  const struct task_struct *task = current_address();
  if (!list || !label || !program) {
    return 0;
  }
  // Runtimes start a hook in the new root filesystem, which is a mount of its own.
  const struct bh_place cwd = cwd_of(task);
  const struct mount *image = (const struct mount *)cwd.mount;
  const bool from_image = program->mount == cwd.mount && cwd.mount != root_of(task).mount &&
                          cwd.dentry == (u64)READ(image, mnt.mnt_root);
  return from_image || has_preload(list, label, stage) ? BH_F_TAINTED_HOOK : 0;
}

// The marks of a program's path, with the deny entries that were resolved inside this sandbox.
SHARED u32 match_program(struct work *w, const struct bh_label *label, const struct bh_place *place,
                         u32 which) {
  const struct bh_sandbox *box = label ? sandbox_of(label) : NULL;
  if (!w || !box) {
    return 0;
  }
  struct event *e = &w->event;
  e->given_place = 0;
  if (box->root_dentry && (e->evidence.profile_flags & BH_P_USES_WORKSPACE)) {
    const struct bh_span host_path = *span_of(e, BH_T_HOST_PATH);
    locate(&w->locator, e, label, place, BH_SUBJECTS);
    *span_of(e, BH_T_HOST_PATH) = host_path;
  }
  const u32 marks = match_placed(e, BH_S_EXEC, which);
  if (!(e->evidence.profile_flags & BH_P_DENIES_EXEC)) {
    return marks;
  }
  const u64 key = bh_mix(hash_text(e, which, 0), e->head.sandbox_id);
  return find_entry(&sandbox_keys, &key) ? marks | BH_M_DENIED : marks;
}

// A workload that rearranges its view cannot rename a denied program that way.
SHARED int match_given_name(struct work *w, const struct bh_label *label,
                            const struct bh_place *program) {
  const struct bh_sandbox *box = label ? sandbox_of(label) : NULL;
  const struct task_struct *task = current_address();
  if (!w || !box || !program || label->phase != BH_WORKLOAD ||
      (root_of(task).dentry == box->view_dentry && !mount_facts(label, program->mount) &&
       namespace_of((u64)task, BH_NS_MNT) == label->mnt_ns)) {
    return 0;
  }
  struct event *e = &w->event;
  e->evidence.facts |= BH_F_NEW_VIEW;
  if (locate(&w->locator, e, label, program, BH_SUBJECTS) == BH_F_OWN &&
      w->locator.host.under_own_root) {
    e->walk.root = (struct bh_place){0, box->root_dentry};
    begin_text(e, BH_T_HOST_PATH);
    append_path(e, 0, program->dentry, PATH_BYTES);
    end_text(e, BH_T_HOST_PATH);
  }
  e->evidence.marks |= match_text(e, BH_S_EXEC, BH_T_HOST_PATH) & BH_M_DENIED;
  return 0;
}

// The profile may have come to name the place since the program was written.
INLINE u64 current_origin(struct event *e, u64 dentry, u32 which) {
  const u64 facts = origin_facts(e, dentry, which);
  if (!(facts & BH_F_PLANTED) || !(e->evidence.profile_flags & BH_P_LISTS_WRITES) ||
      (match_placed(e, BH_S_WRITE, which) & BH_M_NOT_ALLOWED)) {
    return facts;
  }
  return facts & ~BH_F_PLANTED;
}

// A program may start itself again after its file has gone. A runtime runs a copy of itself, so
// that no container can write to the original. A package manager may keep a package's scripts in
// memory.
SHARED u64 file_facts(struct event *e, const struct bh_label *label) {
  if (!e || !label) {
    return 0;
  }
  const struct dentry *dentry = (const struct dentry *)label->place.dentry;
  const struct inode *inode = READ(dentry, d_inode);
  describe_program_file(&e->head.of.act.program, (u64)inode);
  const bool is_deleted = READ(inode, i_nlink) == 0 && !READ(dentry, d_hash.pprev);
  const bool is_itself =
      (u64)inode == label->program || ((label->roles & BH_A_RUNTIME) &&
                                       e->head.of.act.program.size_bytes == label->file.size_bytes);
  return current_origin(e, (u64)dentry, BH_T_EXE) |
         bh_if(label->roles & BH_A_INSTALLS_BY_SCRIPTS, BH_F_ROUTINE) |
         bh_if(is_deleted, BH_F_DELETED | bh_if(is_itself, BH_F_ROUTINE));
}

// So that the daemon can hash a program whose process and container have ended.
SHARED int add_host_program(struct work *w, const struct bh_label *label) {
  if (!w || !label || root_of(current_address()).mount == state.host_root_mount) {
    return 0;
  }
  struct event *e = &w->event;
  const struct bh_span host_path = *span_of(e, BH_T_HOST_PATH);
  span_of(e, BH_T_HOST_PATH)->length = 0;
  e->walk.tail = 0;
  locate(&w->locator, e, label, &label->place, BH_SUBJECTS);
  *span_of(e, BH_T_HOST_EXE) = *span_of(e, BH_T_HOST_PATH);
  *span_of(e, BH_T_HOST_PATH) = host_path;
  return 0;
}

// Fills in the event for the program at label->place.
INLINE void describe_program(struct work *w, struct bh_label *label) {
  struct event *e = &w->event;
  e->evidence.profile_flags = profile_flags(e);
  e->evidence.facts |= set_view_path(e, BH_T_EXE, e->task, &label->place, PATH_BYTES);
  e->evidence.marks = match_program(w, label, &label->place, BH_T_EXE);
  e->evidence.facts |= file_facts(e, label);
  if (e->evidence.profile_flags & BH_P_DENIES_EXEC) {
    match_given_name(w, label, &label->place);
  }
}

// By now only the interpreter's file is at hand. The inline gate has seen the script's.
SHARED int describe_script(struct work *w, struct bh_label *label, u64 name) {
  if (!w || !label) {
    return 0;
  }
  struct event *e = &w->event;
  if (!label->has_script) {
    if (!find_place(w, AT_FDCWD, name, KERNEL_STRING, FOLLOW_LAST)) {
      return 0;
    }
    label->second_place = w->lookup.at;
    e->evidence.facts |= BH_F_UNRESOLVED;
  }
  e->evidence.facts |= set_view_path(e, BH_T_PATH, e->task, &label->second_place, PATH_BYTES);
  e->evidence.second_marks = match_program(w, label, &label->second_place, BH_T_PATH);
  const u64 origin = has_tail(e) ? 0 : current_origin(e, label->second_place.dentry, BH_T_PATH);
  const bool adds = origin & ~e->evidence.facts & (BH_F_DROPPED | BH_F_PLANTED);
  e->evidence.facts |= origin | bh_if(adds && !label->has_script, BH_F_GUESSED);
  return 0;
}

struct copying_arguments {
  struct word_list *list;
  struct event *e;
};

// Sets `found` once the last one is in.
static long argv_step(u32 index, struct copying_arguments *loop) {
  struct word_list *list = loop->list;
  struct event *e = loop->e;
  const u64 argument = word_in(list, index);
  list->found = !argument;
  for (u64 done = 0; argument && done < ARGUMENT_BYTES; done += PATH_BYTES - 1) {
    const u64 room = at_most(list->text_limit - e->text_used, PATH_BYTES);
    const int length = room > 1 ? append_text(e, argument + done, room, USER_STRING) : -1;
    if (length < 0) {
      return STOP;
    }
    if ((u64)length + 1 < room) {
      put_byte(e, 0);
      return CONTINUE;
    }
  }
  return STOP;
}

// At the gate the process still has its old arguments, so they are taken from the call.
SHARED int add_new_arguments(struct word_list *list, struct event *e,
                             const struct bh_label *label) {
  if (!list || !e || !label) {
    return 0;
  }
  find_arguments(list, label);
  list->text_limit = e->text_used + ARGUMENT_BYTES;
  e->has_arguments = 1;
  begin_text(e, BH_T_ARGS);
  struct copying_arguments loop = {list, e};
  LOOP(ARGUMENT_BYTES, argv_step, &loop);
  end_text(e, BH_T_ARGS);
  if (!list->found) {
    mark_cut(e, BH_T_ARGS);
  }
  return 0;
}

enum role { WORKLOAD, LAUNCHER, RUNTIME_HOOK };

INLINE enum role role_of(const struct bh_label *label, u64 program) {
  if (label->phase == BH_WORKLOAD) {
    return WORKLOAD;
  }
  if (is_launcher_again(label, program)) {
    return LAUNCHER;
  }
  return ends_setup(label) ? WORKLOAD : RUNTIME_HOOK;
}

INLINE u64 denied_verdicts(const struct event *e) {
  const struct bh_profile *profile = profile_in(e->assignment);
  return profile ? profile->denies[BH_EXEC] : 0;
}

SHARED int on_exec(struct bh_label *label, u64 address, u32 role, u32 stage) {
  const struct linux_binprm *program = (const struct linux_binprm *)address;
  struct work *w = label ? begin(label, BH_EXEC, BH_OP_exec, stage) : NULL;
  if (!w) {
    return 0;
  }
  struct event *e = &w->event;
  const struct file *file = READ(program, file);
  const u64 inode = (u64)READ(file, f_inode);
  const u64 name = (u64)READ(program, filename);
  label->place = place_of_file(file);
  e->evidence.facts = role == WORKLOAD ? e->evidence.facts & ~BH_F_SETUP : BH_F_SETUP;
  if (stage != AFTER) {
    load_call(label);
  }
  if (role == RUNTIME_HOOK) {
    e->evidence.facts |= hook_facts(OWN(w, struct word_list), label, &label->place, stage);
  }
  if (label->is_wall && inode != label->program) {
    e->evidence.facts |= BH_F_FROM_WALL;
  }
  describe_program(w, label);
  set_text(e, BH_T_SOURCE, name, 1024, KERNEL_STRING);
  const u32 named = BH_M_DENIED | BH_M_EXACT;
  if ((e->evidence.profile_flags & BH_P_DENIES_EXEC) &&
      (match_text(e, BH_S_EXEC, BH_T_SOURCE) & named) == named) {
    e->evidence.marks |= BH_M_DENIED;
  }
  if (name != (u64)READ(program, interp)) {
    describe_script(w, label, name);
  }
  const u64 by_roles = BH_V_GUARD_OFF | BH_V_SHELL_ON_SOCKET | BH_V_KERNEL_PROBE;
  if (role == WORKLOAD && (stage == AFTER || (denied_verdicts(e) & by_roles))) {
    find_roles(w, label, name, stage);
  }
  if (stage == AFTER) {
    label->is_wall = (e->evidence.marks & BH_M_LISTED) != 0;
    label->is_loader = (e->evidence.marks & BH_M_LOADER) != 0;
    label->program = inode;
    label->file = e->head.of.act.program;
    label->is_new = (e->evidence.facts & BH_F_NEW_PROGRAM) != 0;
    label->has_script = 0;
    add_host_program(w, label);
  } else if (stage == CAN_DENY || (bh_judge(&e->evidence) & BH_V_VIOLATIONS) ||
             ((e->evidence.marks | e->evidence.second_marks) &
              BH_RULE_MARKS)) { // it may be reported
    add_host_program(w, label);
    add_new_arguments(OWN(w, struct word_list), e, label);
  }
  return conclude(w, label) & DENY;
}

// Argument `index` of the program just started is what some #! line held. Returns 0 if it is the
// script that was asked for, which comes last of those. If it is itself a script, it is judged.
SHARED int on_inner_script(struct bh_label *label, u64 address, u32 index) {
  enum { EXECUTABLE = 0111 };
  struct work *w = label ? begin(label, BH_EXEC, BH_OP_exec, AFTER) : NULL;
  if (!w) {
    return 0;
  }
  struct event *e = &w->event;
  const struct linux_binprm *program = (const struct linux_binprm *)address;
  find_arguments(OWN(w, struct word_list), NULL);
  const u64 argument = word_in(OWN(w, struct word_list), index);
  set_text(e, BH_T_SOURCE, (u64)READ(program, filename), 1024, KERNEL_STRING);
  set_text(e, BH_T_WORK, argument, 1024, USER_STRING);
  if (!argument || hash_text(e, BH_T_WORK, 0) == hash_text(e, BH_T_SOURCE, 0)) {
    return abandon(w);
  }
  const bool found = find_place(w, AT_FDCWD, argument, USER_STRING, FOLLOW_LAST) && !has_tail(e);
  const u32 mode = READ((const struct dentry *)w->lookup.at.dentry, d_inode, i_mode);
  // What follows `env` is a program that it goes on to execute, which is judged then.
  const bool for_env = index == 1 && short_name(READ(program, file, f_path.dentry)) == WORD("env");
  if (found && !for_env && (mode & S_IFMT) == S_IFREG && (mode & EXECUTABLE)) {
    e->evidence.profile_flags = profile_flags(e);
    e->evidence.facts |= BH_F_UNRESOLVED;
    set_view_path(e, BH_T_PATH, e->task, &w->lookup.at, PATH_BYTES);
    e->evidence.second_marks = match_program(w, label, &w->lookup.at, BH_T_PATH);
  }
  if (e->evidence.second_marks & (BH_EXEC_VIOLATION | BH_RULE_MARKS)) {
    conclude(w, label);
  } else {
    release_work(w);
  }
  return 1;
}

// A script's interpreter may be a script, four deep. Afterwards only the arguments tell of those in
// between.
INLINE void on_inner_scripts(struct bh_label *label, u64 address) {
  enum { ADDED_ARGUMENTS = 10 };
  const struct linux_binprm *program = (const struct linux_binprm *)address;
  if (READ(program, filename) != READ(program, interp)) {
    for (u32 index = 1; index <= ADDED_ARGUMENTS && on_inner_script(label, address, index);) {
      index++;
    }
  }
}

// The first file that the dynamic loader maps as code, when run as a program, is what it was given.
SHARED int on_load(struct bh_label *label, u64 file, u32 stage) {
  struct work *w = label && file ? begin(label, BH_EXEC, BH_OP_load, stage) : NULL;
  if (!w) {
    return 0;
  }
  label->place = place_of_file((const struct file *)file);
  describe_program(w, label);
  label->is_loader = conclude(w, label) & DENY;
  return label->is_loader;
}

INLINE int on_map_call(struct bh_label *label, u32 stage) {
  return label->is_loader && (label->call.args[2] & PROT_EXEC) && !is_error(label->call.result)
             ? on_load(label, (u64)own_file(label->call.args[4]), stage)
             : 0;
}

// The call is listed only so that the gate can tell where its arguments are.
#define on_exec_call(label, stage)

// A launcher alone in its cgroup is a runtime only until it runs something else. If that has a root
// of its own, it is a container in the host's PID namespace. True if it keeps a label.
SHARED bool on_candidate_exec(struct bh_label *label, u64 program) {
  const u64 task = bpf_get_current_task();
  if (!label || is_launcher_again(label, program)) {
    return true;
  }
  const bool built = root_of(current_address()).dentry != label->entry_root &&
                     namespace_of(task, BH_NS_MNT) != state.host_namespaces[BH_NS_MNT];
  struct work *w = built ? claim_work() : NULL;
  if (!w) {
    return false;
  }
  struct event *e = &w->event;
  struct entry *entry = OWN(w, struct entry);
  entry->label = *label;
  if (enter_by_namespace(entry, task, true)) {
    announce_entry(entry, e);
    *label = entry->label;
    label->phase = BH_SETUP;
    label->counted = 1;
    label->is_process = 0;
  }
  release_work(w);
  return label->sandbox_id != 0;
}

INLINE struct bh_label *label_selected(struct bh_label *label, u64 program) {
  const struct bh_policy_head *policy = policy_in((u64)state.bank * BH_ASSIGNMENT_BANK);
  struct work *w = policy->profile_flags & BH_P_BY_PROGRAM ? claim_work() : NULL;
  if (w) {
    struct bh_label *made = &OWN(w, struct selection)->entry.label;
    if (on_host_exec(w, program)) {
      label = give_label(bpf_get_current_task_btf(), bpf_get_current_task(), made, made);
    }
    release_work(w);
  }
  return label;
}

PROBE_REPLY(program_start);
SEC("tp_btf/sched_process_exec") int program_start(const u64 *args) {
  struct bh_label *label = CURRENT_LABEL();
  if (answered_probe(label, &program_start_reply) || !in_charge()) {
    return 0;
  }
  const u64 program = task_argument(args, 2);
  if (label && label->phase == BH_CANDIDATE && !on_candidate_exec(label, program)) {
    drop_label(bpf_get_current_task_btf(), bpf_get_current_task());
    label = NULL;
  }
  if (!active_sandbox(label)) {
    label = label_selected(label, program);
  }
  struct bh_sandbox *box = label ? sandbox_of(label) : NULL;
  if (!box || admit_task(label) != JUDGE) {
    return 0;
  }
  if (!label->is_process) { // a thread that executes becomes the leader
    label->is_process = 1;
    __sync_fetch_and_add(&box->processes, 1);
  }
  label->has_executed = 1;
  label->execution = __sync_fetch_and_add(&box->totals.execs, 1) + 1;
  const enum role role = role_of(label, program);
  if (role == WORKLOAD && label->phase == BH_SETUP) {
    start_workload(label);
  }
  label->unconfined = is_unconfined(box);
  on_exec(label, program, role, AFTER);
  if (role == WORKLOAD && !inline_hooks) {
    on_inner_scripts(label, program);
  }
  return 0;
}

// Runs for a script, and again for its interpreter. One that is itself a script is reported here.
GATE_HOOK("security_bprm_check", in_exec_gate) {
  const u64 program = args[0];
  const struct linux_binprm *about = (const struct linux_binprm *)program;
  const bool is_first = READ(about, filename) == READ(about, interp);
  const bool is_between =
      !is_first && (u16)read_word(program + OFFSET(struct linux_binprm, buf)) == WORD("#!");
  if (is_first) {
    label->second_place = place_of_file(READ(about, file));
    label->has_script = 1;
  }
  const struct bh_sandbox *box = sandbox_of(label);
  if (box && !is_between && label->phase == BH_WORKLOAD && !label->is_wall &&
      !(flags_of_profile(assignment_of(box)) & BH_P_GATES_EXEC)) {
    return 0;
  }
  return on_exec(label, program, role_of(label, program), is_between ? CAN_DENY : GATE);
}

GATE_HOOK_IF("security_mmap_file", in_load_gate, args[1] & PROT_EXEC) {
  return label->is_loader ? on_load(label, args[0], CAN_DENY) : 0;
}

#endif
