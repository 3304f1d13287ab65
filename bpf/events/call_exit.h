// The hooks that see whole system calls: sys_exit, which is the heart of the tracepoint set, and
// the inline set's view of some rare calls and of those that seccomp refuses. None can undo a call;
// a kill from here lands before the caller returns to user space.
#ifndef BULKHEAD_EVENTS_CALL_EXIT_H
#define BULKHEAD_EVENTS_CALL_EXIT_H

#include "events/families.h"

INLINE s64 true_result(const struct bh_label *label, const struct pt_regs *regs, s64 result) {
  const struct task_struct *task = bpf_get_current_task_btf();
  result = label->call.compat ? (s32)result : result;
  const bool trapped =
      (u32)result == undone_result(regs) && (task->pending.signal.sig[0] & (1UL << (SIGSYS - 1)));
  return trapped ? -EPERM : result;
}

// A call that changes a file's attributes may ask for a capability too. It is one act.
INLINE int on_privileged_call(struct bh_label *label, u32 stage) {
  if (!(on_attribute_call(label) & VIOLATED)) {
    on_kernel_call(label, stage);
  }
  on_raw_call(label);
  label->checked = UNCHECKED;
  return 0;
}

#define FAMILY_CASE(family, handler) \
  case family##_CALL: \
    handler(label, AFTER); \
    break;

INLINE void on_call(struct bh_label *label, const struct pt_regs *regs, s64 result) {
  const int family = load_call(label);
  label->call.args[0] = first_argument(regs, label->call.compat);
  label->call.result = true_result(label, regs, result);
  switch (family) {
    CALL_FAMILIES(FAMILY_CASE) // NOLINT(bugprone-branch-clone)
  default:
    break;
  }
}

PROBE_REPLY(tp_call_exit);

SHARED int on_call_exit(s64 result) {
  struct task_struct *task = bpf_get_current_task_btf();
  const struct pt_regs *regs = (const struct pt_regs *)bpf_task_pt_regs(task);
  const u32 number = call_number(regs);
  const u8 id = call_id_of(task, number);
  if (id == NO_CALL && !state.doomed) {
    return 0;
  }
  struct bh_label *label = task->bpf_storage || state.strays ? LABEL_OF(task, 0) : NULL;
  if (label && admits(label, &tp_call_exit_reply)) {
    // The commonest calls first.
    if (number == NATIVE_NUMBER(openat) && id == CALL_openat && result >= 0 &&
        result != undone_result(regs)) {
      on_opened_fd(label, result, third_native_argument(regs));
    } else if (id != CALL_write && id != CALL_writev) { // only their capability checks count
      on_call(label, regs, result);
    }
  } else if (id == CALL_unshare && result == 0 && in_charge()) { // see in_unshare
    const u64 flags = first_argument(regs, is_compat_call(&task->thread_info));
    note_namespaces(bpf_get_current_task(), label, new_namespaces(flags), false);
  }
  return 0;
}

// Runs for every system call on the host, so each instruction counts. Most numbers that matter to
// 32-bit callers alone are common calls of 64-bit ones.
SEC("tp_btf/sys_exit") int tp_call_exit(const u64 *args) {
  const struct pt_regs *regs = (const struct pt_regs *)args[0];
  const u16 ids = *(const u16 *)call_ids[masked(call_number(regs), NO_SUCH_CALL)];
  if (state.doomed || (ids != 0 && ((u8)ids != NO_CALL ||
                                    is_compat_call(&bpf_get_current_task_btf()->thread_info)))) {
    on_call_exit((s64)args[1]);
  }
  return 0;
}

// The cookie numbers the entry points, from 0.
INLINE int on_rare_call(u64 *args) {
  const u8 entry = bpf_get_attach_cookie(args);
  struct bh_label *label = find_label(bpf_get_current_task_btf(), 0, LABEL_COPIES - 1 - entry);
  const struct bh_probe reply = {{BH_ENTRY_PROBE, (char)entry}};
  if (answered_probe(label, &reply)) {
    return 0;
  }
  if (!label || admit_task(label) != JUDGE) {
    return 0;
  }
  const int family = load_call(label);
  label->call.result = label->call.compat ? (s32)args[1] : (s64)args[1];
  if (take_denial(label)) {
    return 0;
  }
  if (family == MOUNT_CALL) {
    on_mount(label, AFTER);
  } else if (family == SETNS_CALL) {
    on_setns(label, AFTER);
  } else if (family == TRACE_CALL) {
    on_trace(label, AFTER);
  } else {
    on_kernel_call(label, AFTER);
  }
  return 0;
}

// The loader puts a tail call to one of these on each entry point of those calls. That joins only
// functions of one prototype, down to the argument's name, of which kernels have two. Its own tail
// call leads nowhere, and keeps the kernel from giving it one stack for each CPU, which its many
// callers would share.
#define RARE_CALL_PROGRAM(name) \
  MAP(to_##name, PROG_ARRAY, u32, u32, 2, 0); \
  SEC("fexit") int name(u64 *args) { \
    bpf_tail_call(args, &to_##name, 1); \
    return on_rare_call(args); \
  }

RARE_CALL_PROGRAM(rare_call)
RARE_CALL_PROGRAM(other_call)

// Runs for each call of a task under a seccomp filter. Newer kernels dropped the function's
// argument, and then renamed it and turned its answer round.
PROBE_REPLY(in_seccomp);

SHARED int on_seccomp_refusal(void) {
  struct bh_label *label = CURRENT_LABEL();
  if (label && admits(label, &in_seccomp_reply)) {
    const struct pt_regs *regs =
        (const struct pt_regs *)bpf_task_pt_regs(bpf_get_current_task_btf());
    on_call(label, regs, call_result(regs));
  }
  return 0;
}

SEC("fexit/__secure_computing") int in_seccomp(u64 *args) {
  u64 result;
  bpf_get_func_ret(args, &result);
  if (seccomp_permits ? (u8)result == 0 : (s32)result != 0) {
    on_seccomp_refusal();
  }
  return 0;
}

#endif
