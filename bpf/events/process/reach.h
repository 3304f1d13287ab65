// Reaching another process: ptrace and its relatives, and signals.
#ifndef BULKHEAD_EVENTS_PROCESS_REACH_H
#define BULKHEAD_EVENTS_PROCESS_REACH_H

#include "lib/calls.h"
#include "lib/sandbox.h"

enum { PTRACE_ATTACH = 16, PTRACE_SEIZE = 0x4206, SIGCHLD = 17, SI_TIMER = -2, SEND_SIG_PRIV = 1 };

// The task that a pidfd names, or 0.
SHARED u64 task_of_pidfd(u64 address) {
  const struct file *file = (const struct file *)address;
  const struct inode *inode = READ(file, f_inode);
  const u64 magic = READ(inode, i_sb, s_magic);
  if (magic == PIDFS_MAGIC) {
    return (u64)task_of_pid(READ(inode, i_private));
  }
  if (magic == PROC_SUPER_MAGIC) {
    return (u64)task_of_proc_inode(inode);
  }
  const bool is_pidfd =
      magic == ANON_INODE_FS_MAGIC && short_name(READ(file, f_path.dentry)) == WORD("[pidfd]");
  return is_pidfd ? (u64)task_of_pid(READ(file, private_data)) : 0; // before 6.9
}

INLINE u64 named_task(const struct bh_label *label) {
  const struct call_shape *shape = shape_of(label);
  if (shape->fd != NO) {
    return task_of_pidfd((u64)own_file(argument(label, shape->fd)));
  }
  const s32 pid = (s32)argument(label, shape->path);
  return pid > 0 ? find_task(pid) : 0;
}

INLINE int judge_reach(struct bh_label *label, u64 target, u32 stage) {
  const struct call_shape *shape = shape_of(label);
  const u64 given = argument(label, shape->flags);
  const u64 request = label->call.narrow ? (u32)given : given;
  if (!target ||
      (label->call.id == CALL_ptrace && request != PTRACE_ATTACH && request != PTRACE_SEIZE)) {
    return 0;
  }
  struct work *w = begin(label, BH_PTRACE, shape->operation, stage);
  if (!w) {
    return 0;
  }
  struct event *e = &w->event;
  e->head.of.act.value = request;
  set_result(e, label->call.result);
  set_target(e, target);
  set_act(e, e->head.of.act.target.pid);
  return conclude(w, label) & DENY;
}

SHARED int on_trace(struct bh_label *label, u32 stage) {
  return label ? judge_reach(label, named_task(label), stage) : 0;
}

// /proc/PID/mem is left to the file hooks, and the checks behind `ps` are not attempts.
GATE_HOOK("security_ptrace_access_check", in_ptrace_gate) {
  return load_call(label) == TRACE_CALL ? judge_reach(label, args[0], GATE) : 0;
}

GATE_AGAIN("ptrace_access_check", in_ptrace_gate, true)

// Only signals that leave the sandbox are events.
SHARED int on_signal(struct bh_label *label, u64 target, u32 signal, u32 stage, u64 facts) {
  if (!label || !target || signal == 0 || signal == SIGCHLD ||
      is_member(sandbox_of(label), target)) {
    return 0;
  }
  struct work *w = begin(label, BH_SIGNAL, BH_OP_kill, stage);
  if (!w) {
    return 0;
  }
  struct event *e = &w->event;
  e->evidence.facts |= facts;
  e->head.of.act.value = signal;
  set_result(e, label->call.result);
  set_target(e, target);
  if (!(e->evidence.facts & BH_F_OUTSIDE)) {
    return abandon(w);
  }
  set_act(e, e->head.of.act.target.pid);
  return conclude(w, label) & DENY;
}

// A signal that was sent has been reported already, once for each process that it reached.
INLINE void on_signal_call(struct bh_label *label, u32 stage) {
  if (label->call.result == -EPERM) {
    on_signal(label, named_task(label), argument(label, shape_of(label)->flags), stage, 0);
  }
}

// Also fires for the kernel's own signals, and for a timer that interrupts the call. Some kernels
// pass no siginfo for kill(), which reads as SI_USER.
PROBE_REPLY(signal_sent);
SEC("tp_btf/signal_generate") int signal_sent(const u64 *args) {
  struct bh_label *label = CURRENT_LABEL();
  if (!label || answered_probe(label, &signal_sent_reply)) {
    return 0;
  }
  const struct kernel_siginfo *info = (const struct kernel_siginfo *)ARG(1);
  // Not admit(): this runs inside the sending of the signal that ends a doomed task.
  const struct bh_sandbox *box = sandbox_of(label);
  if ((u64)info == SEND_SIG_PRIV || READ(info, si_code) > 0 || !box || is_dismissed(box) ||
      !in_charge() || load_call(label) != SIGNAL_CALL ||
      (u32)args[0] != (u32)argument(label, shape_of(label)->flags)) {
    return 0;
  }
  on_signal(label, ARG(2), args[0], AFTER, READ(info, si_code) == SI_TIMER ? BH_F_GUESSED : 0);
  return 0;
}

GATE_HOOK("security_task_kill", in_signal_gate) {
  return load_call(label) == SIGNAL_CALL ? on_signal(label, args[0], args[2], GATE, 0) : 0;
}

EXIT_HOOK_IF("check_kill_permission", in_signal_refused, (s32)args[3] < 0) {
  if (!take_denial(label) && load_call(label) == SIGNAL_CALL) {
    label->call.result = (s32)args[3];
    on_signal(label, ARG(2), args[0], AFTER, 0);
  }
  return 0;
}

#endif
