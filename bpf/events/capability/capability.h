// Host-level capabilities, and the calls that hand code to the kernel. A check counts only inside a
// call that asks for that capability: the kernel makes many others in passing, and the tracepoint
// does not say which those are. Where no check is visible, use is inferred from the call.
#ifndef BULKHEAD_EVENTS_CAPABILITY_CAPABILITY_H
#define BULKHEAD_EVENTS_CAPABILITY_CAPABILITY_H

#include <linux/capability.h>

#include "events/lifecycle/lifecycle.h"
#include "events/mount/mount.h"
#include "events/network/traffic.h"
#include "events/process/setns.h"

enum { NO_CAPABILITY = 0, CAP_OPT_NOAUDIT = 2 }; // capability 0 is not a host-level one

enum checked { UNCHECKED, GRANTED, REFUSED };
enum { TIOCSTI = 0x5412, TIOCCONS = 0x541d };

INLINE u32 ioctl_capability(u32 request) {
  switch (request) {
  case TIOCSTI:
  case TIOCCONS:
  case 0xc0045877: // FIFREEZE
  case 0xc0185879: // FITRIM
    return CAP_SYS_ADMIN;
  case 1: // FIBMAP
    return CAP_SYS_RAWIO;
  case 0x4024700a: // RTC_SET_TIME
    return CAP_SYS_TIME;
  case 0x400454ca: // TUNSETIFF
  case 0x890b:     // SIOCADDRT
  case 0x890c:     // SIOCDELRT
  case 0x8914:     // SIOCSIFFLAGS
  case 0x8916:     // SIOCSIFADDR
  case 0x891c:     // SIOCSIFNETMASK
  case 0x8922:     // SIOCSIFMTU
  case 0x8923:     // SIOCSIFNAME
  case 0x8924:     // SIOCSIFHWADDR
  case 0x8943:     // SIOCSIFTXQLEN
  case 0x8953:     // SIOCDARP
  case 0x8955:     // SIOCSARP
  case 0x89a0:     // SIOCBRADDBR
  case 0x89a2:     // SIOCBRADDIF
    return CAP_NET_ADMIN;
  default:
    return NO_CAPABILITY;
  }
}

INLINE bool holds_capability(u32 capability) {
  const u64 cred = (u64)READ(current_address(), cred);
  return (read_word(cred + OFFSET(struct cred, cap_effective)) >> (capability & 63)) & 1;
}

// What the kernel's own check will say of the current task, in the user namespace at `address`. One
// that lies many levels below its own is the workload's own making, and is not followed.
SHARED bool is_granted(u32 capability, u64 address) {
  const struct cred *cred = READ(current_address(), cred);
  const struct user_namespace *own = READ(cred, user_ns);
  const struct user_namespace *ns = (const struct user_namespace *)address;
  for (int level = 0; level < 6 && ns && ns != own; level++) {
    const struct user_namespace *parent = READ(ns, parent);
    if (parent == own && READ(ns, owner.val) == READ(cred, euid.val)) {
      return true;
    }
    ns = parent;
  }
  return ns == own && holds_capability(capability);
}

// Calls that ordinary programs try on the off chance, and carry on without. Nobody sets the clock,
// unmounts or reboots that way.
INLINE bool is_tried_in_passing(const struct bh_label *label) {
  switch (shape_of(label)->operation) {
  case BH_OP_ioctl:
    return (u32)label->call.args[1] != TIOCSTI && (u32)label->call.args[1] != TIOCCONS;
  case BH_OP_fork:
  case BH_OP_unshare:
  case BH_OP_send:
  case BH_OP_setsockopt:
  case BH_OP_setxattr:
  case BH_OP_removexattr:
  case BH_OP_quotactl:
  case BH_OP_bpf:
  case BH_OP_perf_event_open:
    return true;
  default:
    return false;
  }
}

// A listing of sockets checks the capability only to decide whether to show their marks.
SHARED bool netlink_needs_admin(const struct bh_label *label) {
  enum { NETLINK_SOCK_DIAG = 4, SOCK_DESTROY = 21, MESSAGE_TYPE_AT = 4 };
  const struct sock *sock = label ? sock_of_fd(label->call.args[0]) : NULL;
  if (!label || READ(sock, __sk_common.skc_family) != AF_NETLINK) {
    return false;
  }
  return READ(sock, sk_protocol) != NETLINK_SOCK_DIAG ||
         (u16)read_user_word(first_data(label) + MESSAGE_TYPE_AT, true) == SOCK_DESTROY;
}

INLINE bool needs_net_admin(u32 level, u32 option) {
  enum { SOL_IP = 0, SOL_SOCKET = 1, SOL_IPV6 = 41, SO_DEBUG = 1, SO_MARK = 36 };
  enum { IP_TRANSPARENT = 19, IPV6_TRANSPARENT = 75, IPT_SO_SET_REPLACE = 64 };
  enum { SO_SNDBUFFORCE = 32, SO_RCVBUFFORCE = 33 };
  // Libraries try these two on the off chance, so a refusal means nothing.
  if (level == SOL_SOCKET && (option == SO_SNDBUFFORCE || option == SO_RCVBUFFORCE)) {
    return holds_capability(CAP_NET_ADMIN) && READ(current_address(), cred, user_ns, level) == 0;
  }
  return (level == SOL_SOCKET && (option == SO_MARK || option == SO_DEBUG)) ||
         (level == SOL_IP && (option == IP_TRANSPARENT || option == IPT_SO_SET_REPLACE)) ||
         (level == SOL_IPV6 && (option == IPV6_TRANSPARENT || option == IPT_SO_SET_REPLACE));
}

// The capability that the call in label->call asks for.
SHARED u32 asked_capability(const struct bh_label *label) {
  enum { ADJ_OFFSET_SS_READ = 0xa001 };
  if (!label) {
    return NO_CAPABILITY;
  }
  const u64 flags = call_flags(label);
  switch (shape_of(label)->operation) {
  case BH_OP_umount:
  case BH_OP_sethostname:
  case BH_OP_swapon:
  case BH_OP_quotactl:
    return CAP_SYS_ADMIN;
  case BH_OP_fork: // in `clone`, the bits of CLONE_NEWTIME are the exit signal
  case BH_OP_unshare:
    return (flags & NEW_NAMESPACE_FLAGS & ~CLONE_NEWTIME) && !(flags & CLONE_NEWUSER)
               ? CAP_SYS_ADMIN
               : NO_CAPABILITY;
  case BH_OP_setxattr:
  case BH_OP_removexattr:
    return read_user_word(flags, false) == WORD("trusted.") ? CAP_SYS_ADMIN : NO_CAPABILITY;
  case BH_OP_delete_module:
    return CAP_SYS_MODULE;
  case BH_OP_ioperm:
    return (u32)flags ? CAP_SYS_RAWIO : NO_CAPABILITY;
  case BH_OP_reboot:
    return CAP_SYS_BOOT;
  case BH_OP_settime:
    return CAP_SYS_TIME;
  case BH_OP_adjtimex: {
    const u32 modes = read_user_word(flags, true);
    return modes != 0 && modes != ADJ_OFFSET_SS_READ ? CAP_SYS_TIME : NO_CAPABILITY;
  }
  case BH_OP_bpf:
    return CAP_BPF;
  case BH_OP_perf_event_open:
    return CAP_PERFMON;
  case BH_OP_ioctl:
    return ioctl_capability(flags);
  case BH_OP_setsockopt:
    return needs_net_admin(label->call.args[1], flags) ? CAP_NET_ADMIN : NO_CAPABILITY;
  case BH_OP_send:
    return netlink_needs_admin(label) ? CAP_NET_ADMIN : NO_CAPABILITY;
  default:
    return NO_CAPABILITY;
  }
}

// CAP_SYS_ADMIN in the host's user namespace stands in for two of them.
INLINE u64 refusal_facts(const struct bh_label *label, u32 capability, bool refused) {
  const bool has_stand_in = (capability == CAP_BPF || capability == CAP_PERFMON) &&
                            holds_capability(CAP_SYS_ADMIN) &&
                            READ(current_address(), cred, user_ns, level) == 0;
  return bh_if(refused && (!has_stand_in || label->call.result == -EPERM) &&
                   is_tried_in_passing(label),
               BH_F_PROBE);
}

SHARED int judge_capability(struct bh_label *label, u32 capability, u32 stage, u64 facts,
                            bool refused) {
  if (!label) {
    return 0;
  }
  facts |= refusal_facts(label, capability, refused);
  struct work *w = label->phase == BH_WORKLOAD
                       ? begin(label, BH_CAPABILITY, shape_of(label)->operation, stage)
                       : NULL;
  if (!w) {
    return 0;
  }
  struct event *e = &w->event;
  e->evidence.facts |= facts | userns_facts(label);
  e->head.of.act.value = capability;
  e->evidence.marks = match_number(e, BH_S_CAPABILITY, capability, 2);
  set_result(e, label->call.result);
  set_text(e, BH_T_PATH, argument(label, shape_of(label)->path), 1024, USER_STRING);
  set_act(e, hash_text(e, BH_T_PATH, 0));
  return conclude(w, label) & DENY;
}

SHARED int on_capability_call(struct bh_label *label, u32 stage) {
  const u32 capability = asked_capability(label);
  if (!label || capability == NO_CAPABILITY) {
    return 0;
  }
  const u8 checked = label->checked;
  const s64 result = label->call.result;
  label->checked = UNCHECKED;
  if (checked || stage != AFTER) {
    return judge_capability(label, capability, stage, 0, checked == REFUSED);
  }
  const bool refused = result == -EPERM || (result == -EACCES && capability == CAP_PERFMON);
  const bool used = !sees_capability_checks && holds_capability(capability) && result != -EBADF &&
                    result != -EFAULT && result != -ENOTTY && result != -ENOSYS;
  return refused || used ? judge_capability(label, capability, stage, BH_F_INFERRED, refused) : 0;
}

INLINE bool hands_over_code(const struct bh_label *label) {
  return shape_of(label)->family == KERNEL_CALL &&
         (label->call.id != CALL_bpf || (u32)label->call.args[0] == BPF_PROG_LOAD);
}

INLINE int on_kernel_call(struct bh_label *label, u32 stage) {
  if (!hands_over_code(label)) {
    return on_capability_call(label, stage);
  }
  struct work *w = begin(label, BH_KERNEL, shape_of(label)->operation, stage);
  if (!w) {
    return 0;
  }
  struct event *e = &w->event;
  set_result(e, label->call.result);
  set_act(e, 0);
  return conclude(w, label) & DENY;
}

// Whether a hook will see this call's result. Otherwise the check itself is what gets reported.
INLINE bool result_follows(const struct bh_label *label) {
  const u8 family = shape_of(label)->family;
  return family != SOCKET_CALL &&
         (!inline_hooks || family != CAPABILITY_CALL || label->call.id == CALL_perf_event_open);
}

// Overlayfs and others borrow credentials.
INLINE bool is_own_check(u64 credentials) {
  return credentials == (u64)READ(current_address(), real_cred);
}

INLINE bool is_host_level(u32 capability) {
  const u64 host_level = 1ULL << CAP_SYS_ADMIN | 1ULL << CAP_SYS_MODULE | 1ULL << CAP_SYS_RAWIO |
                         1ULL << CAP_SYS_BOOT | 1ULL << CAP_SYS_TIME | 1ULL << CAP_NET_ADMIN |
                         1ULL << CAP_BPF | 1ULL << CAP_PERFMON | 1ULL << CAP_MAC_ADMIN |
                         1ULL << CAP_MAC_OVERRIDE;
  return (host_level >> (capability & 63)) & 1;
}

// Security modules ask for MAC_* only when it is really needed.
INLINE bool counts(const struct bh_label *label, u32 capability) {
  return capability == asked_capability(label) ||
         ((capability == CAP_MAC_ADMIN || capability == CAP_MAC_OVERRIDE) &&
          (label->call.id == CALL_write || shape_of(label)->operation == BH_OP_setxattr));
}

INLINE int on_check(struct bh_label *label, u32 capability, s32 result) {
  if (load_call(label) == NO_FAMILY || hands_over_code(label) || !counts(label, capability)) {
    return 0;
  }
  if (result_follows(label) && capability == asked_capability(label)) {
    label->checked = result == 0 ? GRANTED : REFUSED;
    return 0;
  }
  label->call.result = result;
  return take_denial(label) ? 0 : judge_capability(label, capability, AFTER, 0, result != 0);
}

HOOK_IF("tp_btf/cap_capable", tp_capability_check, is_host_level(args[3])) {
  return is_own_check(ARG(0)) ? on_check(label, args[3], (s32)args[4]) : 0;
}

#define IS_AUDITED (!(args[3] & CAP_OPT_NOAUDIT))

EXIT_HOOK_IF("security_capable", in_capability_check, IS_AUDITED &&is_host_level(args[2])) {
  return is_own_check(ARG(0)) ? on_check(label, args[2], (s32)args[4]) : 0;
}

// setns, mount_setattr and others have no security hook of their own, but all ask for a capability
// before they act. The saved registers say which call is asking.
GATE_HOOK_IF("security_capable", in_capability_gate, IS_AUDITED) {
  if (!is_own_check(args[0])) {
    return 0;
  }
  const int family = load_call(label);
  if (family == NO_FAMILY || family == OPEN_CALL || family == PATH_CALL || family == EXEC_CALL) {
    return 0;
  }
  const u32 stage = gate_stage(label);
  if (family == MOUNT_CALL) {
    return on_mount(label, stage);
  }
  if (family == SETNS_CALL) {
    return on_setns(label, stage);
  }
  if (hands_over_code(label)) {
    return on_kernel_call(label, stage);
  }
  const u32 capability = args[2];
  if (capability == CAP_SYS_ADMIN && was_denied(label) &&
      (family == KERNEL_CALL || label->call.id == CALL_perf_event_open)) {
    return DENY; // the fall-back for CAP_BPF and CAP_PERFMON
  }
  return is_host_level(capability) && counts(label, capability)
             ? judge_capability(label, capability, stage, 0, !is_granted(capability, args[1]))
             : 0;
}

GATE_AGAIN("capable", in_capability_gate, IS_AUDITED)

// Some programs load with no capability at all.
GATE_HOOK("security_bpf", in_bpf_gate) {
  return load_call(label) == KERNEL_CALL && hands_over_code(label)
             ? on_kernel_call(label, gate_stage(label))
             : 0;
}

INLINE int on_unshare(struct bh_label *label, u32 stage) {
  if (label->call.result == 0) {
    note_namespaces(bpf_get_current_task(), label, new_namespaces(label->call.args[0]), false);
    if (label->call.args[0] & CLONE_NEWUSER) {
      on_user_namespace(label, bpf_get_current_task());
    }
  }
  return on_capability_call(label, stage);
}

// Successful forks are counted where the task is made. A child also returns from the call, with 0.
INLINE int on_fork_result(struct bh_label *label, bool denied) {
  const s64 result = label->call.result;
  if ((result == -EAGAIN || result == -ENOMEM || denied) && !(call_flags(label) & CLONE_THREAD)) {
    on_fork(label, AFTER, result);
  }
  return result != 0 && !denied ? on_capability_call(label, AFTER) : 0;
}

INLINE int on_fork_call(struct bh_label *label, u32 stage __attribute__((unused))) {
  return on_fork_result(label, false);
}

EXIT_HOOK("kernel_clone", in_fork_result) {
  if (load_call(label) != FORK_CALL) {
    return 0;
  }
  label->call.result = (s32)args[1];
  return on_fork_result(label, take_denial(label) && label->call.result < 0);
}

// Any task's unshare may reuse a namespace number that a sandbox once had.
PROBE_REPLY(in_unshare);
SEC("fexit/ksys_unshare") int in_unshare(const u64 *args) {
  struct bh_label *label = CURRENT_LABEL();
  if (!label || !admits(label, &in_unshare_reply)) {
    return (s32)args[1] == 0 && in_charge()
               ? note_namespaces(bpf_get_current_task(), label, new_namespaces(args[0]), false) & 0
               : 0;
  }
  load_call(label);
  label->call.result = (s32)args[1];
  if (!take_denial(label)) {
    on_unshare(label, AFTER);
  }
  return 0;
}

#endif
