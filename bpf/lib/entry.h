// Decides what an unlabelled task becomes when it enters a cgroup or a PID namespace. The outermost
// sandbox wins. The result is left in entry->label, already counted.
#ifndef BULKHEAD_LIB_ENTRY_H
#define BULKHEAD_LIB_ENTRY_H

#include "lib/sandbox.h"

enum { PID_LEVELS = 33 }; // MAX_PID_NS_LEVEL, and the host's

struct entry {
  struct bh_label label;
  u64 cgroup;
  u32 level;
  u32 marks; // its runtime, or BH_M_SELECTED
  struct owner owner;
  u64 pid;
  u64 unowned_namespace;
  struct mount_walk given; // see report_given_mounts()
};

struct classifying {
  struct entry *entry;
  struct event *e;
};

// Takes a slot for a sandbox in entry->cgroup whose one task is `address`, and names it in
// entry->label. Returns 0 if there is none.
SHARED int create_sandbox(struct entry *entry, u64 address, u32 kind, u32 runtime) {
  const struct task_struct *task = (const struct task_struct *)address;
  u32 slot = BH_MAX_SANDBOXES;
  bpf_map_pop_elem(&free_slots, &slot);
  struct bh_sandbox *box = slot_at(slot);
  if (!entry || !box) {
    count_loss(BH_LOST_SLOT);
    return 0;
  }
  __builtin_memset(box, 0, __builtin_offsetof(struct bh_sandbox, lost));
  set_home(box, (const struct cgroup *)entry->cgroup);
  box->tasks = 1;
  box->totals.peak_tasks = 1;
  box->userns_level = READ(task, real_cred, user_ns, level);
  box->identity.kind = kind;
  box->identity.runtime = runtime;
  box->identity.start_ns = bpf_ktime_get_boot_ns();
  box->identity.uid = READ(task, real_cred, uid.val);
  box->identity.main_pid = READ(task, tgid);
  box->id = __sync_fetch_and_add(&state.next_id, 1);
  box->assignment = (box->id << BH_ASSIGNMENT_ID_SHIFT) | BH_ASSIGNMENT_PENDING;
  entry->label.sandbox_id = box->id;
  entry->label.slot = slot;
  entry->label.first_entry = 1;
  return 1;
}

INLINE bool in_scope(const struct cgroup *cgroup) {
  return is_within(cgroup, scope_id, scope_level);
}

INLINE bool holds_sensor(const struct cgroup *cgroup) {
  const u32 level = READ(cgroup, level);
  return level == 0 ||
         state.sensor_cgroups[masked(level, BH_MAX_CGROUP_DEPTH - 1)] == READ(cgroup, kn, id);
}

INLINE bool may_be_labelled(const struct task_struct *task) {
  const u32 pid = READ(task, tgid);
  return pid > 1 && !(READ(task, flags) & (PF_KTHREAD | PF_EXITING)) &&
         (pid != state.sensor_pid ||
          READ(task, group_leader, start_boottime) != state.sensor_start_ns) &&
         in_scope(cgroup_of(task));
}

// True if the process is alone in its cgroup.
SHARED bool is_alone(u64 address) {
  const struct task_struct *task = (const struct task_struct *)address;
  const struct cgroup *cgroup = cgroup_of(task);
  const int sets = HAS(struct cgroup, nr_populated_csets) ? READ(cgroup, nr_populated_csets)
                                                          : READ(cgroup, self.nr_populated_csets);
  return sets == 1 && READ(task, cgroups, nr_tasks) <= READ(task, signal, nr_threads) &&
         !holds_sensor(cgroup);
}

static long classify_step(u32 index, struct classifying *loop) {
  struct entry *entry = loop->entry;
  struct event *e = loop->e;
  const struct cgroup *cgroup = append_cgroup_name(e, entry->cgroup, index + 1);
  if (!cgroup) {
    return STOP;
  }
  if (!in_scope(cgroup) || holds_sensor(cgroup)) {
    return CONTINUE;
  }
  const u64 id = READ(cgroup, kn, id);
  const struct owner *owner = find_entry(&cgroup_owners, &id);
  const struct bh_sandbox *box = owner ? sandbox_at(owner->slot, owner->sandbox_id) : NULL;
  if (box && is_dismissed(box)) {
    return CONTINUE;
  }
  if (box) {
    entry->owner = *owner;
  }
  *span_of(e, BH_T_PATH) = (struct bh_span){0, e->text_used};
  entry->marks = match_text(e, BH_S_SHAPE, BH_T_PATH);
  entry->marks |= bh_if(!entry->marks && is_selected(e), BH_M_SELECTED);
  if (!entry->owner.sandbox_id && !entry->marks) {
    return CONTINUE;
  }
  entry->level = index + 1;
  return STOP;
}

// Finds the outermost cgroup above the task that is or should be a sandbox, and leaves it in
// entry->cgroup with its marks and owner. Returns 0, leaving the task's own cgroup, if none is.
SHARED int classify_cgroup(struct entry *entry, struct event *e, u64 task) {
  if (!entry || !e) {
    return 0;
  }
  const struct cgroup *cgroup = cgroup_of((const struct task_struct *)task);
  entry->cgroup = (u64)cgroup;
  entry->level = 0;
  entry->marks = 0;
  entry->owner.sandbox_id = 0;
  e->text_used = 0;
  struct classifying loop = {entry, e};
  LOOP(BH_MAX_CGROUP_DEPTH - 1, classify_step, &loop);
  if (entry->level != 0) {
    entry->cgroup = (u64)ancestor_at(cgroup, entry->level);
  }
  return entry->level != 0;
}

static long pid_level_step(u32 index, struct entry **given) {
  struct entry *entry = *given;
  const struct upid *upid = upid_at((const struct pid *)entry->pid, index + 1);
  const struct pid_namespace *ns = READ(upid, ns);
  const struct owner *owner = namespace_owner(READ(ns, ns.inum));
  const struct bh_sandbox *box = owner ? sandbox_at(owner->slot, owner->sandbox_id) : NULL;
  if (!box) {
    entry->unowned_namespace = entry->unowned_namespace ? entry->unowned_namespace : (u64)ns;
    return CONTINUE;
  }
  if (is_dismissed(box)) {
    return CONTINUE;
  }
  entry->owner = *owner;
  return STOP;
}

// True if one of the task's PID namespaces is a sandbox's, which is left in entry->owner.
// Otherwise entry->unowned_namespace is the outermost one that nobody owns, or 0.
SHARED bool classify_pid_namespace(struct entry *entry, u64 address) {
  const struct task_struct *task = (const struct task_struct *)address;
  if (!entry) {
    return false;
  }
  const struct pid *pid = READ(task, thread_pid);
  entry->pid = (u64)pid;
  entry->unowned_namespace = 0;
  entry->owner.sandbox_id = 0;
  repeat(at_most(READ(pid, level), PID_LEVELS), pid_level_step, entry);
  return entry->owner.sandbox_id != 0;
}

INLINE u64 program_size(const struct task_struct *task) {
  return READ(task, mm, exe_file, f_inode, i_size);
}

// Starts entry->label as a new entry, in set-up.
SHARED int start_entry(struct entry *entry, u64 address) {
  const struct task_struct *task = (const struct task_struct *)address;
  if (!entry) {
    return 0;
  }
  struct bh_label *label = &entry->label;
  __builtin_memset(label, 0, sizeof(*label));
  label->phase = BH_SETUP;
  label->entry_id = __sync_fetch_and_add(&state.next_id, 1);
  label->entry_ns = bpf_ktime_get_boot_ns();
  label->entry_root = root_of(task).dentry;
  label->launcher_size = program_size(task);
  return 0;
}

INLINE bool join_owner(struct entry *entry) {
  struct bh_sandbox *box = sandbox_at(entry->owner.slot, entry->owner.sandbox_id);
  if (!box || !gain_task(box)) {
    return false;
  }
  entry->label.sandbox_id = entry->owner.sandbox_id;
  entry->label.slot = entry->owner.slot;
  return true;
}

INLINE void own_cgroup(const struct bh_sandbox *box, u32 slot) {
  const struct owner owner = {box->id, slot, 0};
  put_entry(&cgroup_owners, &box->identity.cgroup_id, &owner, BPF_ANY);
}

// The name of the launcher is a description only: it earns no exemption.
SHARED u32 runtime_by_name(u64 address) {
  const struct task_struct *task = (const struct task_struct *)address;
  const u64 name = short_name(READ(task, mm, exe_file, f_path.dentry));
  if (name == WORD("bwrap")) {
    return BH_RUNTIME_BUBBLEWRAP;
  }
  // These may run from a sealed copy of themselves, whose name is the copy's.
  const bool oci = name == WORD("runc") || name == WORD("crun") || name == WORD("memfd:ru") ||
                   name == WORD("memfd:cr");
  return oci ? BH_RUNTIME_OCI : BH_RUNTIME_NONE;
}

enum entered { NOTHING, JOINED, CREATED };

// The task's cgroup is, or becomes, a sandbox.
SHARED int enter_by_cgroup(struct entry *entry, struct event *e, u64 task) {
  if (!entry || !e || !classify_cgroup(entry, e, task)) {
    return NOTHING;
  }
  // What enters after the main process is gone, or into a kill, starts afresh.
  const struct bh_sandbox *old = sandbox_at(entry->owner.slot, entry->owner.sandbox_id);
  const bool doomed = old && (old->assignment & BH_ASSIGNMENT_DOOMED);
  const bool reused = old && old->main_exited && !doomed;
  if (!reused && !doomed && join_owner(entry)) {
    return JOINED;
  }
  u32 runtime = entry->marks & BH_RUNTIME_MASK;
  if (!runtime && is_namespace_init((const struct task_struct *)task)) {
    runtime = BH_RUNTIME_OCI;
  }
  if (!entry->marks ||
      !create_sandbox(entry, task, runtime ? BH_CONTAINER : BH_CGROUP_SANDBOX, runtime)) {
    return NOTHING;
  }
  struct bh_sandbox *box = sandbox_of(&entry->label);
  if (box) {
    box->identity.reused = reused;
    own_cgroup(box, entry->label.slot);
  }
  return CREATED;
}

// The task is the first of a PID namespace. `placed` says that it or its launcher was put in an
// empty cgroup.
SHARED int enter_by_namespace(struct entry *entry, u64 task, bool placed) {
  if (!entry) {
    return NOTHING;
  }
  const u32 runtime = runtime_by_name(task);
  const bool container = placed && runtime != BH_RUNTIME_BUBBLEWRAP;
  entry->cgroup = (u64)cgroup_of((const struct task_struct *)task);
  return create_sandbox(entry, task, container ? BH_CONTAINER : BH_NAMESPACE_SANDBOX,
                        container ? BH_RUNTIME_OCI : runtime)
             ? CREATED
             : NOTHING;
}

// Makes the task's innermost PID namespace the sandbox's, or with no label nobody's.
SHARED int own_pid_namespace(u64 task, const struct bh_label *label) {
  const struct upid *upid = innermost_upid((const struct task_struct *)task);
  struct owner owner = {};
  if (label) {
    owner = (struct owner){label->sandbox_id, label->slot, label->phase == BH_WORKLOAD};
  }
  return own_namespace(READ(upid, ns, ns.inum), &owner);
}

INLINE void announce_entry(const struct entry *entry, struct event *e) {
  announce(e, entry->label.slot, entry->cgroup, BH_CREATED, WITH_CREATOR | CHOOSE_PROFILE);
}

// A task with no sandbox was moved to a cgroup, or born into one. True if it gets a label.
SHARED bool enter_cgroup(struct entry *entry, struct event *e, u64 address) {
  const struct task_struct *task = (const struct task_struct *)address;
  if (!entry || !e || !may_be_labelled(task)) {
    return false;
  }
  start_entry(entry, address);
  if (classify_pid_namespace(entry, address) && join_owner(entry)) {
    return true;
  }
  int entered = enter_by_cgroup(entry, e, address);
  const bool is_init = is_namespace_init(task);
  if (entered == NOTHING && is_init) {
    entered = enter_by_namespace(entry, address, is_alone(address));
  }
  if (entered == NOTHING) {
    entry->label.phase = BH_CANDIDATE;
    return is_alone(address);
  }
  if (is_init) {
    own_pid_namespace(address, &entry->label);
  }
  if (entered == CREATED) {
    e->task = address;
    announce_entry(entry, e);
  }
  return true;
}

INLINE struct bh_label *make_room_for_label(struct task_struct *task, u64 address) {
  static const struct bh_label blank = {};
  struct bh_label *label = stray_label(address);
  label = label ? label : bpf_task_storage_get(&labels, task, 0, BPF_LOCAL_STORAGE_GET_F_CREATE);
  if (label) {
    return label;
  }
  __sync_fetch_and_add(&state.rescans_wanted, 1);
  if (bpf_map_update_elem(&stray_labels, &address, &blank, BPF_NOEXIST) == 0) {
    __sync_fetch_and_add(&state.strays, 1);
  }
  label = stray_label(address);
  if (label) {
    label->stray_address = (u64)label;
  }
  return label;
}

// Gives a task a copy of `source`, whose sandbox has already counted it, in place of any it had.
INLINE struct bh_label *give_label(struct task_struct *task, u64 address,
                                   const struct bh_label *source, struct bh_label *spare) {
  struct bh_label *label = make_room_for_label(task, address);
  struct bh_sandbox *box = sandbox_of(source);
  if (!label) {
    count_loss(BH_LOST_LABEL);
    if (spare) {
      spare->counted = 1;
      lose_task(spare, address);
    } else if (box) { // a parent's label keeps the count above zero
      __sync_fetch_and_sub(&box->tasks, 1);
    }
    return NULL;
  }
  lose_task(label, address);
  __builtin_memcpy(label, source, __builtin_offsetof(struct bh_label, counted));
  label->is_process = task->pid == task->tgid;
  label->counted = box != NULL;
  if (box && label->is_process) {
    __sync_fetch_and_add(&box->processes, 1);
  }
  return label;
}

#endif
