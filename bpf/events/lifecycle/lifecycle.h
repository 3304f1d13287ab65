// Labels: set on entry to a sandbox, copied at fork, dropped at exit. Both hook sets use these.
// A label that cannot be stored is counted, and the daemon repairs it with a scan.
#ifndef BULKHEAD_EVENTS_LIFECYCLE_LIFECYCLE_H
#define BULKHEAD_EVENTS_LIFECYCLE_LIFECYCLE_H

#include "events/lifecycle/fork.h"
#include "events/lifecycle/user_namespace.h"
#include "lib/workload.h"

#define NEW_NAMESPACE_FLAGS \
  (CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWUSER | \
   CLONE_NEWCGROUP | CLONE_NEWTIME)

INLINE struct bh_sandbox *active_sandbox(const struct bh_label *label) {
  struct bh_sandbox *box = label ? sandbox_of(label) : NULL;
  return box && !is_dismissed(box) ? box : NULL;
}

// A workload is outside its cgroup subtree. Returns 0.
SHARED int on_cgroup_exit(struct bh_label *label, u64 task) {
  const struct bh_sandbox *box = label ? sandbox_of(label) : NULL;
  if (!box) {
    return 0;
  }
  const bool by_itself = sandbox_id_of(bpf_get_current_task()) == box->id;
  // The manager of a login may rearrange it.
  if (label->cgroup_reported || (!by_itself && BH_SHARES_CGROUP(box->identity.kind))) {
    label->cgroup_reported = 0;
    return 0;
  }
  struct work *w = begin(label, BH_CGROUP, BH_OP_move, AFTER);
  if (w) {
    struct event *e = &w->event;
    e->task = task;
    e->evidence.facts |= by_itself ? BH_F_OUTSIDE : BH_F_OUTSIDE | BH_F_GUESSED;
    set_cgroup_path(e, (u64)cgroup_of((const struct task_struct *)task));
    conclude(w, label);
  }
  return 0;
}

INLINE bool is_at_home(const struct bh_sandbox *box, u64 task) {
  return is_within(cgroup_of((const struct task_struct *)task), box->identity.cgroup_id,
                   box->cgroup_level);
}

// A task in set-up has started the sandbox's PID namespace, so this is a container.
SHARED int on_container_init(struct bh_label *label, u64 address) {
  const struct task_struct *task = (const struct task_struct *)address;
  struct bh_sandbox *box = label ? sandbox_of(label) : NULL;
  if (!box || box->started) {
    return 0;
  }
  box->identity.main_pid = READ(task, tgid);
  struct work *w = box->identity.kind == BH_CGROUP_SANDBOX ? claim_work() : NULL;
  if (w) {
    struct event *e = &w->event;
    box->identity.kind = BH_CONTAINER;
    box->identity.runtime = BH_RUNTIME_OCI;
    announce(e, label->slot, home_of(box, task), BH_UPDATED, WITH_CREATOR | CHOOSE_PROFILE);
    release_work(w);
  }
  return 0;
}

// The child of a task that is in no sandbox. True if entry->label is for it.
SHARED bool on_host_child(struct entry *entry, struct event *e, const struct bh_label *parent,
                          u64 address, u64 flags) {
  const struct task_struct *child = (const struct task_struct *)address;
  const bool is_init = !(flags & CLONE_THREAD) && is_namespace_init(child);
  if (!entry || !e) {
    return false;
  }
  if (is_init) {
    own_pid_namespace(address, NULL);
  }
  if ((flags & CLONE_INTO_CGROUP) || !may_be_labelled(child)) {
    return false;
  }
  start_entry(entry, address);
  if (classify_pid_namespace(entry, address)) {
    return join_owner(entry);
  }
  if (!is_init || !enter_by_namespace(entry, address, parent && parent->phase == BH_CANDIDATE)) {
    return false;
  }
  own_pid_namespace(address, &entry->label);
  announce_entry(entry, e);
  return true;
}

INLINE u64 task_argument(const u64 *args, int index) {
  return read_word((u64)&args[index]);
}

// Not sched_process_fork, which io_uring's workers skip.
PROBE_REPLY(new_task);
SEC("tp_btf/task_newtask") int new_task(const u64 *args) {
  struct task_struct *child = (struct task_struct *)args[0];
  const u64 flags = args[1];
  struct bh_label *parent = CURRENT_LABEL();
  const bool nested = child->thread_pid->level != 0;
  if ((!parent && !nested && !(flags & (NEW_NAMESPACE_FLAGS | CLONE_INTO_CGROUP))) ||
      answered_probe(parent, &new_task_reply) || !in_charge()) {
    return 0;
  }
  const u64 address = task_argument(args, 0);
  struct bh_sandbox *box = active_sandbox(parent);
  struct bh_label *label = NULL;
  if (!box) {
    struct work *w = claim_work();
    if (w) {
      struct event *e = &w->event;
      struct entry *entry = OWN(w, struct entry);
      if (on_host_child(entry, e, parent, address, flags) ||
          ((flags & CLONE_INTO_CGROUP) && enter_cgroup(entry, e, address))) {
        label = give_label(child, address, &entry->label, &entry->label);
      }
      release_work(w);
    }
  }
  if (!label && parent) {
    struct bh_sandbox *inherited = sandbox_of(parent);
    label = !inherited || gain_task(inherited) ? give_label(child, address, parent, NULL) : NULL;
  }
  if (flags & NEW_NAMESPACE_FLAGS) {
    note_namespaces(address, label, new_namespaces(flags), false);
  }
  if (!box || !parent || !label) {
    return 0;
  }
  if (box->assignment & BH_ASSIGNMENT_DOOMED) { // the gate can be skipped; this hook cannot
    bpf_send_signal(SIGKILL);
  }
  if (parent->phase == BH_SETUP) {
    review_setup(parent, box);
    label->phase = parent->phase;
    label->mnt_ns = parent->mnt_ns;
  }
  if (!(flags & CLONE_THREAD)) {
    if (label->phase == BH_SETUP && is_namespace_init((const struct task_struct *)address)) {
      own_pid_namespace(address, label);
      on_container_init(label, address);
    }
    if ((flags & CLONE_INTO_CGROUP) && label->phase == BH_WORKLOAD && !is_at_home(box, address)) {
      on_cgroup_exit(label, address);
    }
    if (flags & CLONE_NEWUSER) {
      on_user_namespace(parent, address);
    }
    on_fork(parent, AFTER, 0);
  }
  return 0;
}

// crun and nspawn start the PID namespace first, and then give it a cgroup.
SHARED int on_init_moved(struct entry *entry, struct event *e, const struct bh_label *label,
                         u64 task) {
  struct bh_sandbox *box = label ? sandbox_of(label) : NULL;
  if (!entry || !e || !box) {
    return 0;
  }
  const bool named = classify_cgroup(entry, e, task) && !entry->owner.sandbox_id;
  if (!named && (entry->owner.sandbox_id || !is_alone(task))) {
    return 0;
  }
  const u32 runtime = named ? entry->marks & BH_RUNTIME_MASK : 0;
  set_home(box, (const struct cgroup *)entry->cgroup);
  box->identity.kind = BH_CONTAINER;
  box->identity.runtime = runtime ? runtime : BH_RUNTIME_OCI;
  if (named) {
    own_cgroup(box, label->slot);
  }
  e->task = task;
  announce(e, label->slot, entry->cgroup, BH_UPDATED, WITH_CREATOR | CHOOSE_PROFILE);
  return 0;
}

PROBE_REPLY(cgroup_entry);
SEC("tp_btf/cgroup_attach_task") int cgroup_entry(const u64 *args) {
  const struct cgroup *cgroup = (const struct cgroup *)args[0];
  struct task_struct *task = (struct task_struct *)args[2];
  if (cgroup->root->hierarchy_id != 0) {
    return 0;
  }
  const u64 address = task_argument(args, 2);
  struct bh_label *label = LABEL_OF(task, address);
  if (answered_probe(label, &cgroup_entry_reply) || !in_charge()) {
    return 0;
  }
  const struct bh_sandbox *box = active_sandbox(label);
  if (label && box && label->phase == BH_WORKLOAD) {
    return is_at_home(box, address) ? 0 : on_cgroup_exit(label, address);
  }
  struct work *w = claim_work();
  if (!w) {
    return 0;
  }
  struct event *e = &w->event;
  struct entry *entry = OWN(w, struct entry);
  if (box && classify_pid_namespace(entry, address)) {
    if (!box->started && is_namespace_init((const struct task_struct *)address) &&
        (box->identity.kind == BH_NAMESPACE_SANDBOX || !is_at_home(box, address))) {
      on_init_moved(entry, e, label, address);
    }
  } else if (box && is_at_home(box, address)) {
    // A launcher arranging its own subtree.
  } else if (enter_cgroup(entry, e, address)) {
    give_label(task, address, &entry->label, &entry->label);
    if (entry->label.sandbox_id && task->signal->nr_threads > 1) { // only the leader is at hand
      __sync_fetch_and_add(&state.rescans_wanted, 1);
    }
  } else if (label && (box || label->phase == BH_CANDIDATE)) {
    lose_task(label, address);
    drop_label(task, address);
  }
  release_work(w);
  return 0;
}

SHARED int on_process_exit(struct bh_label *label, struct bh_sandbox *box) {
  const struct task_struct *task = current_address();
  if (!label || !box) {
    return 0;
  }
  u64 facts = READ(task, signal, oom_mm) && label->is_process ? BH_F_OOM : 0;
  if (READ(task, signal, live.counter) == 0 && (u32)READ(task, tgid) == box->identity.main_pid &&
      !box->main_exited) {
    box->main_exited = box->started;
    box->identity.main_pid = box->started ? box->identity.main_pid : 0;
    facts |= box->started ? BH_F_MAIN : 0;
  }
  struct work *w = facts || label->has_executed ? begin(label, BH_EXIT, BH_OP_exit, AFTER) : NULL;
  if (w) {
    struct event *e = &w->event;
    e->evidence.facts |= facts;
    e->head.of.act.value = (u32)READ(task, exit_code);
    conclude(w, label);
  }
  return 0;
}

PROBE_REPLY(task_exit);
SEC("tp_btf/sched_process_exit") int task_exit(const u64 *args __attribute__((unused))) {
  if ((u32)bpf_get_current_pid_tgid() == state.sensor_pid) {
    state.sensor_is_down = 1;
  }
  struct bh_label *label = CURRENT_LABEL();
  const bool of_self_test = answered_probe(label, &task_exit_reply);
  if (!label || !in_charge()) {
    return 0;
  }
  struct bh_sandbox *box = sandbox_of(label);
  if (box) {
    const struct task_struct *task = bpf_get_current_task_btf();
    __sync_fetch_and_add(&box->totals.cpu_ns, task->se.sum_exec_runtime);
    if (HAS(struct task_io_accounting, write_bytes)) {
      __sync_fetch_and_add(&box->totals.written_bytes, task->ioac.write_bytes);
    }
    if (!is_dismissed(box) && !of_self_test) {
      on_process_exit(label, box);
    }
    lose_task(label, bpf_get_current_task());
  }
  drop_stray_label(bpf_get_current_task());
  return 0;
}

#endif
