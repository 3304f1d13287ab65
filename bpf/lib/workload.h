// The end of set-up: when it happens, and what is recorded then.
#ifndef BULKHEAD_LIB_WORKLOAD_H
#define BULKHEAD_LIB_WORKLOAD_H

#include "lib/given.h"
#include "lib/session.h"

// Runtimes run themselves again through /proc/self/exe or a descriptor, perhaps of a sealed copy.
// A shell that executes /bin/sh is starting a workload, so the name that it was called by matters.
SHARED bool is_launcher_again(const struct bh_label *label, u64 address) {
  const struct linux_binprm *program = (const struct linux_binprm *)address;
  u64 name[2] = {};
  bpf_probe_read_kernel_str(name, sizeof(name), READ(program, filename));
  const bool by_descriptor = name[0] == WORD("/dev/fd/") ||
                             (name[0] == WORD("/proc/se") &&
                              (name[1] == WORD("lf/exe") || (u32)name[1] == (u32)WORD("lf/f")));
  if (!label || !by_descriptor) {
    return false;
  }
  const struct file *file = READ(program, file);
  const struct dentry *dentry = READ(file, f_path.dentry);
  const bool is_executor = short_name(dentry) == WORD("systemd-") &&
                           read_word((u64)READ(dentry, d_name.name) + 8) == WORD("executor");
  // An image can name /proc/self/exe as its entry point. That is the workload, unless it is gVisor.
  return (is_executor || (u64)READ(file, f_inode, i_size) == label->launcher_size) &&
         (label->is_wall || root_of(current_address()).dentry == label->entry_root);
}

// Whether a set-up task's exec of another program starts the workload, rather than a runtime hook.
SHARED bool ends_setup(const struct bh_label *label) {
  const struct bh_sandbox *box = label ? sandbox_of(label) : NULL;
  if (!box) {
    return false;
  }
  const struct task_struct *task = current_address();
  const u32 mnt_ns = namespace_of((u64)task, BH_NS_MNT);
  return !is_container(box) || label->is_wall || root_of(task).dentry != label->entry_root ||
         is_namespace_init(task) || mnt_ns == state.host_namespaces[BH_NS_MNT] ||
         (box->started && mnt_ns == box->mnt_ns);
}

// A container's workload starts, and there is no daemon to find its names. If the daemon ran in a
// container, one in the host's PID namespace may be its successor, which nothing must stop.
SHARED int start_while_down(struct bh_sandbox *box) {
  const u64 assignment = box ? assignment_of(box) : 0;
  const struct bh_policy_head *policy = policy_in(assignment);
  if (!box || !is_container(box)) {
    return 0;
  }
  if (state.sensor_is_contained && (box->identity.host_namespaces & (1 << BH_NS_PID))) {
    __sync_fetch_and_or(&box->assignment, BH_ASSIGNMENT_PENDING);
  } else if ((assignment & BH_ASSIGNMENT_PENDING) && policy->while_down) {
    __sync_val_compare_and_swap(&box->assignment, assignment,
                                (assignment & ~BH_ASSIGNMENT_PROFILE) | BH_ASSIGNMENT_WHILE_DOWN |
                                    BH_ASSIGNMENT_UNSURE | (policy->while_down - 1));
  }
  return 0;
}

// The current task has executed the workload.
SHARED int start_workload(struct bh_label *label) {
  struct bh_sandbox *box = label ? sandbox_of(label) : NULL;
  if (!box) {
    return 0;
  }
  const struct task_struct *task = current_address();
  label->phase = BH_WORKLOAD;
  label->mnt_ns = namespace_of((u64)task, BH_NS_MNT);
  note_started(label, box);
  note_namespaces((u64)task, label, ALL_NAMESPACES, true);
  if (box->started || (!label->first_entry && box->identity.kind != BH_CGROUP_SANDBOX)) {
    return 0;
  }
  // A launcher that gave it a root of its own has built a container, in the host's PID namespace.
  const bool upgraded = box->identity.kind == BH_CGROUP_SANDBOX &&
                        root_of(task).dentry != label->entry_root &&
                        label->mnt_ns != state.host_namespaces[BH_NS_MNT];
  if (upgraded) {
    box->identity.kind = BH_CONTAINER;
    box->identity.runtime = BH_RUNTIME_OCI;
  }
  if (upgraded || !box->identity.main_pid || BH_SHARES_CGROUP(box->identity.kind)) {
    box->identity.main_pid = READ(task, tgid);
  }
  record_given(box, label, (u64)task);
  if (state.sensor_is_down) {
    start_while_down(box);
  }
  struct work *w = claim_work();
  if (w) {
    struct event *e = &w->event;
    struct entry *entry = OWN(w, struct entry);
    record_workspace(w, label, (u64)task);
    record_session(e, OWN(w, struct environment_walk), box->id);
    entry->label = *label;
    record_safeguards(w, box);
    announce(e, label->slot, home_of(box, task), BH_WORKLOAD_STARTED, 0);
    report_given_mounts(w);
    release_work(w);
  }
  return 0;
}

#endif
