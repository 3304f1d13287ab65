// Finding a task's label, and the opening that all hooks share.
#ifndef BULKHEAD_LIB_LABEL_H
#define BULKHEAD_LIB_LABEL_H

#include "lib/task.h"

INLINE struct bh_label *stray_label(u64 task) {
  return state.strays ? bpf_map_lookup_elem(&stray_labels, &task) : NULL;
}

INLINE void drop_stray_label(u64 task) {
  if (state.strays && bpf_map_delete_elem(&stray_labels, &task) == 0) {
    __sync_fetch_and_sub(&state.strays, 1);
  }
}

INLINE void drop_label(struct task_struct *task, u64 address) {
  drop_stray_label(address);
  bpf_task_storage_delete(&labels, task);
}

// The address of any task's label, or 0. The helper needs a pointer that the verifier trusts, and
// on 6.1 fails while another task on the CPU is inside it; reading the storage list does neither.
SHARED u64 label_address(u64 address) {
  const struct task_struct *task = (const struct task_struct *)address;
  const struct bh_label *stray = stray_label(address);
  if (stray) {
    return stray->stray_address;
  }
  const struct hlist_node *node = READ(task, bpf_storage, list.first);
  for (int i = 0; node && i < 16; i++) {
    const struct bpf_local_storage_elem *item =
        CONTAINER(node, struct bpf_local_storage_elem, snode);
    const struct bpf_map *map = (const struct bpf_map *)READ(item, sdata.smap);
    if (READ(map, id) == state.label_map_id) {
      return (u64)item + OFFSET(struct bpf_local_storage_elem, sdata.data);
    }
    node = READ(node, next);
  }
  return 0;
}

#define FIELD_OF_LABEL(address, field) \
  ((typeof(((struct bh_label *)0)->field))read_word((address) + \
                                                    __builtin_offsetof(struct bh_label, field)))

INLINE u64 sandbox_id_of(u64 task) {
  const u64 label = label_address(task);
  return label ? read_word(label + __builtin_offsetof(struct bh_label, sandbox_id)) : 0;
}

// When the helper is busy, which only happens before 6.2, the hook works on a copy: it still
// judges, but notes are lost. Those kernels never run one program twice at once on a CPU, so a copy
// for each place that asks is safe from preemption. An address of 0 stands for the current task's.
#define LABEL_OF(task, address) find_label(task, address, __COUNTER__)
#define CURRENT_LABEL() LABEL_OF(bpf_get_current_task_btf(), 0)

INLINE struct bh_label *find_label(struct task_struct *task, u64 address, u32 copy) {
  // Written on every path. Otherwise 6.12's verifier can fail with "BUG backtracking", when it
  // carries what it knows of this stack slot over to a path that has no stack yet.
  volatile u64 key = address;
  struct bh_label *label = NULL;
  if (state.strays) {
    key = address ? address : bpf_get_current_task();
    label = bpf_map_lookup_elem(&stray_labels, (const void *)&key);
  }
  label = label ? label : bpf_task_storage_get(&labels, task, 0, 0);
  if (label || TYPED_CASTS || !task->bpf_storage) {
    return label;
  }
  const u64 stored = label_address(address ? address : bpf_get_current_task());
  if (!stored) {
    return NULL;
  }
  count_loss(BH_LOST_LABEL);
  label = array_item(&label_copies, copy);
  if (label) {
    bpf_probe_read_kernel(label, sizeof(*label), (const void *)stored);
  }
  return label;
}

// Turns a pointer that the verifier tracks into an address that a global function accepts.
INLINE u64 address_of(struct bh_label *label, const void *pointer) {
  *(volatile u64 *)&label->scalar = (u64)pointer;
  return *(volatile u64 *)&label->scalar;
}

INLINE bool in_charge(void) {
  return state.instance == instance;
}

// Whether the workload of a launch has started.
SHARED bool has_entry_started(u32 entry_id, const struct bh_sandbox *box) {
  if (!box) {
    return false;
  }
  u64 found = 0;
#pragma unroll
  for (int i = 0; i < BH_STARTED_ENTRIES; i++) { // the top bit is set if equal, without a branch
    found |= masked((u64)(box->started_entries[i] ^ entry_id) - 1, ~0ULL);
  }
  return found >> 63;
}

INLINE void note_started(const struct bh_label *label, struct bh_sandbox *box) {
  const u32 later = __sync_fetch_and_add(&box->entries_started, 1) % (BH_STARTED_ENTRIES - 1);
  box->started_entries[masked(label->first_entry ? 0 : later + 1, BH_STARTED_ENTRIES - 1)] =
      label->entry_id;
}

// A helper that never executes leaves set-up when the workload of its launch starts. gVisor never
// runs another program; its start is over when it has put on its own seccomp filter.
SHARED int review_setup(struct bh_label *label, struct bh_sandbox *box) {
  if (!label || !box) {
    return 0;
  }
  const struct task_struct *task = bpf_get_current_task_btf();
  if ((label->is_wall && task->seccomp.mode != 0) || has_entry_started(label->entry_id, box)) {
    label->phase = BH_WORKLOAD;
    label->mnt_ns = namespace_of(bpf_get_current_task(), BH_NS_MNT);
  }
  return 0;
}

INLINE bool is_probe(const struct bh_label *label) {
  return label && label->phase >= BH_PROBE;
}

// True for a task of a self-test, which runs before its programs are in charge.
INLINE bool answered_probe(const struct bh_label *label, const struct bh_probe *reply) {
  if (!is_probe(label)) {
    return false;
  }
  if (label->entry_id == instance) {
    bpf_map_update_elem(&probe_answers, reply, reply, BPF_ANY);
  }
  return true;
}

enum admission { SKIP, JUDGE, REFUSE };

// Whether a hook should judge the current task, which is no probe. A doomed one is signalled.
SHARED int admit_task(struct bh_label *label) {
  struct bh_sandbox *box = label ? slot_at(label->slot) : NULL;
  if (!box || !box->id || box->id != label->sandbox_id || is_dismissed(box) || !in_charge()) {
    return SKIP;
  }
  if (box->assignment & BH_ASSIGNMENT_DOOMED) {
    bpf_send_signal(SIGKILL);
    return REFUSE;
  }
  if (label->phase == BH_SETUP) {
    review_setup(label, box);
  }
  return JUDGE;
}

INLINE bool admits(struct bh_label *label, const struct bh_probe *reply) {
  return label && !answered_probe(label, reply) && admit_task(label) == JUDGE;
}

// While this holds, hooks look at the task even if the operation is of no interest.
INLINE bool is_vigilant(void) {
  return state.doomed | state.probing;
}

#define PROBE_REPLY(name) static const struct bh_probe name##_reply = {#name}

// Defines a program whose body runs only for a sandbox's tasks, and only if `matters`, which goes
// by the arguments alone. Its name needs a row in userspace/kernel/hook_table.cpp.
#define HOOK_IF(section, name, matters) \
  INLINE int name##_body(const u64 *args, struct bh_label *label); \
  PROBE_REPLY(name); \
  SEC(section) int name(const u64 *args) { \
    struct bh_label *label = (matters) || is_vigilant() ? CURRENT_LABEL() : NULL; \
    if (label && admits(label, &name##_reply) && (matters)) { \
      name##_body(args, label); \
    } \
    return 0; \
  } \
  INLINE int name##_body(const u64 *args __attribute__((unused)), struct bh_label *label)

#define HOOK(section, name) HOOK_IF(section, name, true)
#define EXIT_HOOK(function, name) HOOK("fexit/" function, name)
#define EXIT_HOOK_IF(function, name, matters) HOOK_IF("fexit/" function, name, matters)
#define ARG(index) address_of(label, (const void *)args[index])

#endif
