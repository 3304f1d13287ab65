// Walks over all tasks, run by the daemon: to learn the host, to adopt sandboxes that were already
// running, and to list labelled tasks. One goes over the sandboxes instead.
#ifndef BULKHEAD_EVENTS_SCAN_SCAN_H
#define BULKHEAD_EVENTS_SCAN_SCAN_H

#include "events/exec/selection.h"
#include "events/lifecycle/lifecycle.h"
#include "lib/written.h"

INLINE u64 visited_address(const struct bpf_iter__task *visit) {
  return read_word((u64)visit + OFFSET(struct bpf_iter__task, task));
}

SHARED int survey_host(u64 init) {
  const struct task_struct *task = (const struct task_struct *)init;
  const struct task_struct *sensor = current_address();
  const struct bh_place root = root_of(task);
  state.host_mnt_ns = (u64)READ(task, nsproxy, mnt_ns);
  state.host_root_mount = root.mount;
  state.host_root_dentry = root.dentry;
  for (u32 i = 0; i < BH_NAMESPACES; i++) {
    state.host_namespaces[i] = namespace_of(init, i);
  }
  state.sensor_pid = READ(sensor, tgid);
  state.sensor_is_down = 0;
  state.sensor_is_contained = root_of(sensor).dentry != root.dentry;
  state.sensor_start_ns = READ(sensor, group_leader, start_boottime);
  return 0;
}

static long sensor_cgroup_step(u32 index, void *unused __attribute__((unused))) {
  const struct cgroup *cgroup = ancestor_at(cgroup_of(current_address()), index);
  state.sensor_cgroups[masked(index, BH_MAX_CGROUP_DEPTH - 1)] = cgroup ? READ(cgroup, kn, id) : 0;
  return CONTINUE;
}

// "The host" is what its PID 1 sees. Some kernels keep PID 1 out of task iterators; there it is
// what the sensor itself sees.
SEC("iter/task") int scan_survey(struct bpf_iter__task *visit) {
  const struct task_struct *task = visit->task;
  if (!task) {
    return 0;
  }
  if (task->pid == 1 || (task->pid == bpf_get_current_task_btf()->pid &&
                         state.sensor_start_ns != task->start_boottime)) {
    survey_host(visited_address(visit));
    LOOP(BH_MAX_CGROUP_DEPTH, sensor_cgroup_step, NULL);
  }
  return 0;
}

// Copies the label that a task missed from its thread group's leader, or from its parent.
SHARED bool repair(struct entry *entry, u64 address) {
  const struct task_struct *task = (const struct task_struct *)address;
  const bool is_thread = READ(task, group_leader) != task;
  const u64 source =
      label_address((u64)(is_thread ? READ(task, group_leader) : READ(task, real_parent)));
  if (!entry || !source) {
    return false;
  }
  bpf_probe_read_kernel(&entry->label, sizeof(entry->label), (const void *)source);
  entry->owner = (struct owner){entry->label.sandbox_id, entry->label.slot, 0};
  // A child from before its parent entered is not the sandbox's.
  return active_sandbox(&entry->label) &&
         (is_thread || READ(task, start_boottime) > entry->label.entry_ns) && join_owner(entry);
}

// The first task of a namespace sandbox was made by a launcher outside it, which describes it best.
INLINE u64 creator_of(const struct bh_sandbox *box, const struct task_struct *first) {
  const struct task_struct *parent = READ(first, real_parent);
  const bool launched =
      box->identity.kind == BH_NAMESPACE_SANDBOX && program_size(parent) == program_size(first);
  return (u64)(launched ? parent : first);
}

// Returns an `enum entered`. For a new sandbox, e->task is the task that stands for it.
SHARED int adopt(struct entry *entry, struct event *e, u64 address) {
  const struct task_struct *task = (const struct task_struct *)address;
  if (!entry || !e || !may_be_labelled(task)) {
    return NOTHING;
  }
  start_entry(entry, address);
  entry->label.phase = BH_WORKLOAD;
  entry->label.mnt_ns = namespace_of(address, BH_NS_MNT);
  entry->label.program = (u64)READ(task, mm, exe_file, f_inode);
  describe_program_file(&entry->label.file, entry->label.program);
  if (classify_pid_namespace(entry, address)) {
    return join_owner(entry) ? JOINED : NOTHING;
  }
  const struct pid_namespace *ns = (const struct pid_namespace *)entry->unowned_namespace;
  const struct task_struct *init = ns ? READ(ns, child_reaper) : NULL;
  const struct task_struct *launcher = READ(init, real_parent);
  const bool placed = init && cgroup_of(launcher) != cgroup_of(init);
  e->task = (u64)(placed ? init : task);
  int entered = enter_by_cgroup(entry, e, placed && may_be_labelled(init) ? (u64)init : address);
  if (entered == NOTHING && init && may_be_labelled(init)) {
    e->task = (u64)init;
    entered = enter_by_namespace(entry, (u64)init, placed && !holds_sensor(cgroup_of(init)));
  }
  if (entered != NOTHING && init && may_be_labelled(init)) {
    own_pid_namespace((u64)init, &entry->label);
  }
  return entered;
}

SHARED int note_adopted(struct work *w, u64 address, bool created) {
  if (!w) {
    return 0;
  }
  struct event *e = &w->event;
  struct entry *entry = OWN(w, struct entry);
  struct bh_sandbox *box = sandbox_of(&entry->label);
  if (!box) {
    return 0;
  }
  const struct task_struct *first = (const struct task_struct *)e->task;
  if (created) {
    box->identity.adopted = 1;
    box->identity.start_ns = READ(first, start_boottime);
    record_given(box, &entry->label, (u64)first);
    record_workspace(w, &entry->label, (u64)first);
    record_safeguards(w, box);
    e->task = creator_of(box, first);
    announce_entry(entry, e);
    e->task = (u64)first;
  }
  __builtin_memset(box->fewest_processes, 0,
                   sizeof(box->fewest_processes)); // adoption is not growth
  note_namespaces(address, &entry->label, ALL_NAMESPACES, true);
  e->text_used = 0;
  set_program_path(e, BH_T_WORK, address);
  entry->label.is_wall = (match_text(e, BH_S_EXEC, BH_T_WORK) & BH_M_LISTED) != 0;
  // Which script an interpreter runs is not known, so it may be any agent.
  const u32 roles = match_text(e, BH_S_AGENT_PROGRAM, BH_T_WORK);
  entry->label.roles |=
      roles | bh_if((roles & BH_A_INTERPRETER) && !entry->label.roles, BH_A_AGENTS);
  return 0;
}

// Describes a sandbox again, for a daemon that has restarted or that missed the first time.
SHARED int restate(struct event *e, const struct bh_label *label, u64 address) {
  const struct task_struct *task = (const struct task_struct *)address;
  const struct bh_sandbox *box = label ? sandbox_of(label) : NULL;
  if (e && box && box->announced != instance) {
    e->task = creator_of(box, task);
    announce(e, label->slot, home_of(box, task), BH_UPDATED, WITH_CREATOR);
  }
  return 0;
}

// The daemon asks about a process by pidfd, which finds only task storage.
INLINE void house_stray(struct task_struct *task, u64 address) {
  const struct bh_label *stray = stray_label(address);
  struct bh_label *label =
      stray ? bpf_task_storage_get(&labels, task, 0, BPF_LOCAL_STORAGE_GET_F_CREATE) : NULL;
  if (label) {
    *label = *stray;
    drop_stray_label(address);
  } else if (stray) {
    __sync_fetch_and_add(&state.rescans_wanted, 1);
  }
}

SEC("iter/task") int scan_adopt(struct bpf_iter__task *visit) {
  struct task_struct *task = visit->task;
  if (!task || (task->flags & (PF_KTHREAD | PF_EXITING))) {
    return 0;
  }
  const u64 address = visited_address(visit);
  house_stray(task, address);
  const struct bh_label *old = LABEL_OF(task, address);
  struct work *w = claim_work();
  if (!w) {
    return 0;
  }
  struct event *e = &w->event;
  struct entry *entry = OWN(w, struct entry);
  int entered = NOTHING;
  restate(e, old, address);
  if (active_sandbox(old) || (old && (old->phase == BH_CANDIDATE || old->phase >= BH_PROBE))) {
    // It has the label that it should.
  } else if (repair(entry, address)) {
    entered = JOINED;
    note_namespaces(address, &entry->label, ALL_NAMESPACES, true);
  } else if (!state.repairing) {
    entered = adopt(entry, e, address);
    if (entered == NOTHING && may_be_labelled((const struct task_struct *)address) &&
        adopt_program(OWN(w, struct selection), e, address)) {
      entered = CREATED;
    }
    if (entered != NOTHING) {
      note_adopted(w, address, entered == CREATED);
    }
  }
  struct bh_label *label =
      entered != NOTHING ? give_label(task, address, &entry->label, &entry->label) : NULL;
  if (label) {
    state.adopted++;
    if (entered == CREATED) {
      report_given_mounts(w);
    }
    if (task->flags & PF_EXITING) { // its exit hook may have run before it had a label
      lose_task(label, address);
    }
  }
  release_work(w);
  return 0;
}

SEC("iter/task") int scan_census(struct bpf_iter__task *visit) {
  struct task_struct *task = visit->task;
  if (!task || !(task->bpf_storage || state.strays)) {
    return 0;
  }
  const u64 address = visited_address(visit);
  const struct bh_label *label = LABEL_OF(task, address);
  const struct bh_sandbox *box = label ? sandbox_of(label) : NULL;
  if (!box || !label->counted) {
    return 0;
  }
  const bool in_setup = label->phase == BH_SETUP && !has_entry_started(label->entry_id, box);
  struct bh_task row = {
      .sandbox_id = label->sandbox_id,
      .cpu_ns = task->se.sum_exec_runtime,
      .written_bytes = HAS(struct task_io_accounting, write_bytes) ? task->ioac.write_bytes : 0,
      .setup_since_ns = in_setup ? label->entry_ns : 0,
      .tid = task->pid,
      .parent_pid = READ((const struct task_struct *)address, real_parent, tgid),
  };
  describe_process(&row.process, address);
  bpf_seq_write(visit->meta->seq, &row, sizeof(row));
  return 0;
}

static long activity_step(u32 slot, void *unused __attribute__((unused))) {
  struct bh_sandbox *box = slot_at(slot);
  if (box && box->id) {
    const u64 used_ns = READ((const struct cgroup *)box->cgroup, bstat.cputime.sum_exec_runtime);
    if (used_ns != box->seen_cpu_ns) {
      box->seen_cpu_ns = used_ns;
      state.have_run[masked(slot / 64, (BH_MAX_SANDBOXES / 64) - 1)] |= 1ULL << (slot % 64);
    }
  }
  return CONTINUE;
}

// Notes the sandboxes whose cgroups have used CPU time, as far as a read of some cpu.stat above
// them has brought that up to date. The daemon runs it on one task.
SEC("iter/task") int scan_activity(struct bpf_iter__task *visit) {
  if (visit->task) {
    HOT_LOOP(state.slots, activity_step, NULL);
  }
  return 0;
}

#endif
