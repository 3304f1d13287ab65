// A sandbox's life: taking a slot, choosing a profile, gaining and losing tasks, ending. None of it
// waits for the daemon. A sandbox that finds no free slot goes unwatched, and is counted.
#ifndef BULKHEAD_LIB_SANDBOX_H
#define BULKHEAD_LIB_SANDBOX_H

#include "lib/choice.h"
#include "lib/report.h"

#define ENDED_TASKS (-(1LL << 40))

// Appends the name of the cgroup's ancestor at `level`, and returns that ancestor.
INLINE struct cgroup *append_cgroup_name(struct event *e, u64 below, u32 level) {
  struct cgroup *cgroup = ancestor_at((const struct cgroup *)below, level);
  if (cgroup) {
    put_byte(e, '/');
    append_text(e, (u64)READ(cgroup, kn, name), NAME_BYTES, KERNEL_STRING);
  }
  return cgroup;
}

struct cgroup_naming {
  struct event *e;
  u64 cgroup;
};

static long cgroup_name_step(u32 index, struct cgroup_naming *loop) {
  return append_cgroup_name(loop->e, loop->cgroup, index + 1) ? CONTINUE : STOP;
}

// Sets BH_T_PATH, unless `cgroup` is 0.
SHARED int set_cgroup_path(struct event *e, u64 cgroup) {
  if (e && cgroup) {
    struct cgroup_naming loop = {e, cgroup};
    begin_text(e, BH_T_PATH);
    LOOP(BH_MAX_CGROUP_DEPTH, cgroup_name_step, &loop);
    end_path(e, BH_T_PATH, false);
  }
  return 0;
}

enum announcement { WITH_CREATOR = 1 << 0, CHOOSE_PROFILE = 1 << 1 };

// Tells the daemon of a change. e->task is the creator, and `cgroup` the sandbox's or 0.
// Returns 0 if the ring had no room.
SHARED int announce(struct event *e, u32 slot, u64 cgroup, u32 change, u32 how) {
  struct bh_sandbox *box = slot_at(slot);
  if (!e || !box) {
    return 0;
  }
  __builtin_memset(&e->head, 0, sizeof(e->head));
  e->text_used = 0;
  e->head.type = BH_MSG_SANDBOX;
  e->head.slot = slot;
  e->head.sandbox_id = box->id;
  e->head.time_ns = bpf_ktime_get_boot_ns();
  e->head.operation = change;
  e->head.outcome_known = box->started;
  e->head.of.sandbox.identity = box->identity;
  e->head.of.sandbox.totals = box->totals;
  set_cgroup_path(e, cgroup);
  set_known_path(e, BH_T_HOST_PATH, box->id, BH_WORKSPACE_OF_SANDBOX);
  set_known_path(e, BH_T_DETAIL, box->id, BH_SESSION_OF_SANDBOX);
  if (how & WITH_CREATOR) {
    set_known_path(e, BH_T_EXE, box->id, BH_PROGRAM_OF_SANDBOX);
    name_programs(e);
  }
  if (how & CHOOSE_PROFILE) {
    choose_profile(e);
    box->assignment = (box->id << BH_ASSIGNMENT_ID_SHIFT) | e->assignment |
                      (box->assignment & BH_ASSIGNMENT_DOOMED);
  }
  e->assignment = assignment_of(box);
  if (!submit(e, true, (e->assignment & BH_ASSIGNMENT_DOOMED) != 0)) {
    box->announced = 0;
    count_loss(BH_LOST_LIFECYCLE);
    return 0;
  }
  if (how & WITH_CREATOR) {
    box->announced = instance;
  }
  return 1;
}

// The sandbox's cgroup, if `task` is still below it.
INLINE u64 home_of(const struct bh_sandbox *box, const struct task_struct *task) {
  const struct cgroup *cgroup = cgroup_of(task);
  return is_within(cgroup, box->identity.cgroup_id, box->cgroup_level)
             ? (u64)ancestor_at(cgroup, box->cgroup_level)
             : 0;
}

INLINE void set_home(struct bh_sandbox *box, const struct cgroup *cgroup) {
  box->identity.cgroup_id = READ(cgroup, kn, id);
  box->cgroup_level = READ(cgroup, level);
  box->cgroup = (u64)cgroup;
}

// Counts one more task. False if the sandbox has ended.
INLINE bool gain_task(struct bh_sandbox *box) {
  const s64 before = __sync_fetch_and_add(&box->tasks, 1);
  if (before >= (s64)box->totals.peak_tasks) {
    box->totals.peak_tasks = before + 1;
  }
  return before >= 0;
}

SHARED int end_sandbox(u32 slot, u64 last_task) {
  struct bh_sandbox *box = slot_at(slot);
  if (!box) {
    return 0;
  }
  const struct owner *owner = find_entry(&cgroup_owners, &box->identity.cgroup_id);
  if (owner && owner->sandbox_id == box->id) {
    drop_entry(&cgroup_owners, &box->identity.cgroup_id);
  }
  const u64 *root_owner = find_entry(&root_owners, &box->root_dentry);
  if (root_owner && *root_owner == box->id) {
    drop_entry(&root_owners, &box->root_dentry);
  }
  for (int i = 0; i < BH_REPEAT_SLOTS; i++) {
    report_repeats(box, slot, __sync_lock_test_and_set(&box->repeats[i], 0));
  }
  drop_entry(&belongings, &box->id);
  drop_entry(&answers, &box->id);
  drop_entry(&written, &box->id);
  bool told = false;
  struct work *w = claim_work();
  if (w) {
    told =
        announce(&w->event, slot, home_of(box, (const struct task_struct *)last_task), BH_ENDED, 0);
    release_work(w);
  }
  forget_path(box->id, BH_WORKSPACE_OF_SANDBOX);
  forget_path(box->id, BH_PROGRAM_OF_SANDBOX);
  forget_path(box->id, BH_SESSION_OF_SANDBOX);
  if (!told) {
    box->lost_end_ns = bpf_ktime_get_boot_ns();
    __sync_lock_test_and_set(&box->lost_end_id, box->id);
    __sync_lock_test_and_set(&state.lost_end_ns, box->lost_end_ns);
  }
  if (__sync_lock_test_and_set(&box->assignment, 0) & BH_ASSIGNMENT_DOOMED) {
    __sync_fetch_and_sub(&state.doomed, 1);
  }
  box->id = 0;
  bpf_map_push_elem(&free_slots, &slot, 0);
  return 0;
}

// Takes a task out of its sandbox's count, once, and ends the sandbox with its last task.
INLINE void lose_task(struct bh_label *label, u64 task) {
  struct bh_sandbox *box = sandbox_of(label);
  if (!box || !__sync_lock_test_and_set(&label->counted, 0)) {
    return;
  }
  if (label->is_process) {
    __sync_fetch_and_sub(&box->processes, 1);
  }
  if (__sync_fetch_and_sub(&box->tasks, 1) == 1 &&
      __sync_val_compare_and_swap(&box->tasks, 0, ENDED_TASKS) == 0) {
    end_sandbox(label->slot, task);
  }
}

// Once the table is half full, each sandbox may add only its share, so that none can use up
// another's room. One that is refused is never killed on what the table lacks.
SHARED int own_namespace(u32 inum, const struct owner *owner) {
  enum { SHARE = 256 };
  u32 key = inum;
  struct bh_sandbox *box = owner ? sandbox_at(owner->slot, owner->sandbox_id) : NULL;
  if (!owner || !box) {
    __sync_fetch_and_sub(&state.namespaces, drop_entry(&ns_owners, &key));
    return 0;
  }
  struct owner value = *owner;
  const bool is_new = !find_entry(&ns_owners, &key);
  const bool fits =
      !is_new || state.namespaces < state.namespace_room / 2 || box->namespaces++ < SHARE;
  if (fits && put_entry(&ns_owners, &key, &value, BPF_ANY) == 0) {
    __sync_fetch_and_add(&state.namespaces, is_new);
  } else {
    box->lost_namespaces = 1;
    count_loss(BH_LOST_NAMESPACE);
  }
  return 0;
}

// Records who made the task's namespaces, or with no sandbox forgets an earlier user of the number.
// `which` has a bit for each bh_namespace.
SHARED int note_namespaces(u64 task, const struct bh_label *label, u32 which, bool only_unowned) {
  struct owner owner = {};
  if (label) {
    owner = (struct owner){label->sandbox_id, label->slot,
                           label->phase == BH_WORKLOAD && !only_unowned};
  }
  for (u32 i = 0; i < BH_NAMESPACES; i++) {
    const u32 inum = (which >> i) & 1 ? namespace_of(task, i) : 0;
    if (inum == 0 || inum == state.host_namespaces[i] || (only_unowned && namespace_owner(inum))) {
      continue;
    }
    own_namespace(inum, &owner);
  }
  return 0;
}

enum { ALL_NAMESPACES = (1 << BH_NAMESPACES) - 1 };

SHARED u32 new_namespaces(u64 flags) {
  const u64 by_namespace[BH_NAMESPACES] = {CLONE_NEWNS,     CLONE_NEWPID, CLONE_NEWNET,
                                           CLONE_NEWIPC,    CLONE_NEWUTS, CLONE_NEWUSER,
                                           CLONE_NEWCGROUP, CLONE_NEWTIME};
  u32 which = 0;
#pragma unroll
  for (int i = 0; i < BH_NAMESPACES; i++) {
    which |= ((flags / by_namespace[i]) & 1) << i;
  }
  return which;
}

// BH_F_OWN_USERNS if the current task is under a user namespace that its workload made, or that a
// system container was given to run a whole system in.
SHARED u64 userns_facts(const struct bh_label *label) {
  const struct bh_sandbox *box = label ? sandbox_of(label) : NULL;
  const struct user_namespace *userns = READ(current_address(), real_cred, user_ns);
  const u32 level = READ(userns, level);
  if (!box || level < box->userns_level || level == 0) {
    return 0;
  }
  if (level == box->userns_level) {
    return bh_if(runs_whole_system(box), BH_F_OWN_USERNS);
  }
  const struct owner *owner = namespace_owner(READ(userns, ns.inum));
  if (!owner) {
    return BH_F_GUESSED;
  }
  return owner->sandbox_id == box->id ? BH_F_OWN_USERNS : 0;
}

INLINE bool owns_namespace(const struct bh_sandbox *box, u32 inum) {
  const struct owner *owner = namespace_owner(inum);
  return owner && owner->sandbox_id == box->id;
}

// Whether a task is the sandbox's. Others can see a task before it has its label: when it has just
// been forked, or put in the sandbox's cgroup.
SHARED bool is_member(const struct bh_sandbox *box, u64 address) {
  const struct task_struct *task = (const struct task_struct *)address;
  // First, since by the time that it is no longer new it has its label.
  const bool is_passing = (READ(task, __state) & TASK_NEW) || (READ(task, flags) & PF_EXITING);
  u64 id = sandbox_id_of(address);
  id = id ? id : sandbox_id_of((u64)READ(task, group_leader));
  if (!box || id) {
    return box && id == box->id;
  }
  u64 home = box->identity.cgroup_id;
  const struct owner *owner = find_entry(&cgroup_owners, &home);
  if (owner && owner->sandbox_id == box->id &&
      is_within(cgroup_of(task), home, box->cgroup_level)) {
    return true;
  }
  const struct upid *upid = innermost_upid(task);
  return is_passing && (sandbox_id_of((u64)READ(task, real_parent)) == box->id ||
                        owns_namespace(box, READ(upid, ns, ns.inum)));
}

// Sets the event's target to a task, with facts about whose it is.
SHARED int set_target(struct event *e, u64 address) {
  if (!e) {
    return 0;
  }
  e->target = address;
  struct bh_process *target = &e->head.of.act.target;
  describe_process(target, address);
  if (is_member(sandbox_at(e->head.slot, e->head.sandbox_id), address)) {
    return 0;
  }
  e->evidence.facts |= BH_F_OUTSIDE;
  if (target->pid == state.sensor_pid && target->start_ns == state.sensor_start_ns) {
    e->evidence.facts |= BH_F_SENSOR;
  }
  return 0;
}

#endif
