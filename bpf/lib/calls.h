// The system calls that are judged from their saved registers, for every kind of caller.
#ifndef BULKHEAD_LIB_CALLS_H
#define BULKHEAD_LIB_CALLS_H

#include "lib/report.h"

// The families of calls, and what judges each once it has returned. A handler takes the label, with
// the call in it, and the stage.
// clang-format off
#define CALL_FAMILIES(X) \
  X(OPEN, on_open_call) \
  X(PATH, on_path_call) \
  X(SOCKET, on_socket_call) \
  X(MOUNT, on_mount) \
  X(SETNS, on_setns) \
  X(TRACE, on_trace) \
  X(SIGNAL, on_signal_call) \
  X(KERNEL, on_privileged_call) \
  X(CAPABILITY, on_privileged_call) \
  X(FORK, on_fork_call) \
  X(UNSHARE, on_unshare) \
  X(MAP, on_map_call) \
  X(EXEC, on_exec_call) \
  /* the end of the families */

// The call's name in the kernel's headers, its family and operation, then the positions of its
// arguments: descriptor, path or process id, second descriptor, second path, flags. A call that
// some kind of caller lacks is not watched for that kind.
#define CALLS(X) \
  X(open, OPEN, open, NO, 0, NO, NO, 1) \
  X(creat, OPEN, open, NO, 0, NO, NO, NO) \
  X(openat, OPEN, open, 0, 1, NO, NO, 2) \
  X(openat2, OPEN, open, 0, 1, NO, NO, 2) \
  X(truncate, PATH, truncate, NO, 0, NO, NO, NO) \
  X(truncate64, PATH, truncate, NO, 0, NO, NO, NO) \
  X(ftruncate, PATH, truncate, 0, NO, NO, NO, NO) \
  X(ftruncate64, PATH, truncate, 0, NO, NO, NO, NO) \
  X(rename, PATH, rename, NO, 1, NO, 0, NO) \
  X(renameat, PATH, rename, 2, 3, 0, 1, NO) \
  X(renameat2, PATH, rename, 2, 3, 0, 1, NO) \
  X(link, PATH, link, NO, 1, NO, 0, NO) \
  X(linkat, PATH, link, 2, 3, 0, 1, 4) \
  X(symlink, PATH, symlink, NO, 1, NO, NO, NO) \
  X(symlinkat, PATH, symlink, 1, 2, NO, NO, NO) \
  X(unlink, PATH, unlink, NO, 0, NO, NO, NO) \
  X(unlinkat, PATH, unlink, 0, 1, NO, NO, NO) \
  X(mkdir, PATH, mkdir, NO, 0, NO, NO, NO) \
  X(mkdirat, PATH, mkdir, 0, 1, NO, NO, NO) \
  X(rmdir, PATH, rmdir, NO, 0, NO, NO, NO) \
  X(mknod, PATH, mknod, NO, 0, NO, NO, NO) \
  X(mknodat, PATH, mknod, 0, 1, NO, NO, NO) \
  X(chmod, PATH, chmod, NO, 0, NO, NO, NO) \
  X(fchmod, PATH, chmod, 0, NO, NO, NO, NO) \
  X(fchmodat, PATH, chmod, 0, 1, NO, NO, NO) \
  X(fchmodat2, PATH, chmod, 0, 1, NO, NO, 3) \
  X(chown, PATH, chown, NO, 0, NO, NO, NO) \
  X(chown32, PATH, chown, NO, 0, NO, NO, NO) \
  X(lchown, PATH, chown, NO, 0, NO, NO, NO) \
  X(lchown32, PATH, chown, NO, 0, NO, NO, NO) \
  X(fchown, PATH, chown, 0, NO, NO, NO, NO) \
  X(fchown32, PATH, chown, 0, NO, NO, NO, NO) \
  X(fchownat, PATH, chown, 0, 1, NO, NO, 4) \
  X(socket, SOCKET, none, NO, NO, NO, NO, NO) \
  X(connect, SOCKET, connect, 0, NO, NO, NO, NO) \
  X(listen, SOCKET, listen, 0, NO, NO, NO, NO) \
  X(send, SOCKET, send, 0, NO, NO, NO, 3) \
  X(sendto, SOCKET, send, 0, NO, NO, NO, 3) \
  X(sendmsg, SOCKET, send, 0, NO, NO, NO, 2) \
  X(sendmmsg, SOCKET, send, 0, NO, NO, NO, 3) \
  X(write, SOCKET, send, 0, NO, NO, NO, NO) \
  X(writev, SOCKET, send, 0, NO, NO, NO, NO) \
  X(socketcall, SOCKET, none, NO, NO, NO, NO, NO) \
  X(mount, MOUNT, mount, NO, 1, NO, 0, 3) \
  X(pivot_root, MOUNT, pivot_root, NO, 0, NO, NO, NO) \
  X(open_tree, MOUNT, open_tree, NO, 1, NO, NO, 2) \
  X(open_tree_attr, MOUNT, open_tree, NO, 1, NO, NO, 2) \
  X(move_mount, MOUNT, move_mount, NO, 3, NO, 1, 4) \
  X(fsopen, MOUNT, fsopen, NO, NO, NO, NO, 1) \
  X(fsconfig, MOUNT, fsconfig, NO, NO, NO, NO, 1) \
  X(fsmount, MOUNT, fsmount, NO, NO, NO, NO, 2) \
  X(fspick, MOUNT, fspick, NO, 1, NO, NO, 2) \
  X(mount_setattr, MOUNT, mount_setattr, NO, 1, NO, NO, 2) \
  X(setns, SETNS, setns, 0, NO, NO, NO, 1) \
  X(ptrace, TRACE, ptrace, NO, 1, NO, NO, 0) \
  X(process_vm_readv, TRACE, process_vm_readv, NO, 0, NO, NO, NO) \
  X(process_vm_writev, TRACE, process_vm_writev, NO, 0, NO, NO, NO) \
  X(pidfd_getfd, TRACE, pidfd_getfd, 0, NO, NO, NO, 1) \
  X(kill, SIGNAL, kill, NO, 0, NO, NO, 1) \
  X(tkill, SIGNAL, kill, NO, 0, NO, NO, 1) \
  X(tgkill, SIGNAL, kill, NO, 1, NO, NO, 2) \
  X(rt_sigqueueinfo, SIGNAL, kill, NO, 0, NO, NO, 1) \
  X(rt_tgsigqueueinfo, SIGNAL, kill, NO, 1, NO, NO, 2) \
  X(pidfd_send_signal, SIGNAL, kill, 0, NO, NO, NO, 1) \
  X(init_module, KERNEL, init_module, NO, NO, NO, NO, NO) \
  X(finit_module, KERNEL, init_module, NO, NO, NO, NO, NO) \
  X(kexec_load, KERNEL, kexec_load, NO, NO, NO, NO, NO) \
  X(kexec_file_load, KERNEL, kexec_load, NO, NO, NO, NO, NO) \
  X(open_by_handle_at, KERNEL, open_by_handle_at, NO, NO, NO, NO, NO) \
  X(bpf, KERNEL, bpf, NO, NO, NO, NO, 0) \
  X(perf_event_open, CAPABILITY, perf_event_open, NO, NO, NO, NO, NO) \
  X(umount2, CAPABILITY, umount, NO, 0, NO, NO, NO) \
  X(umount, CAPABILITY, umount, NO, 0, NO, NO, NO) \
  X(sethostname, CAPABILITY, sethostname, NO, NO, NO, NO, NO) \
  X(setdomainname, CAPABILITY, sethostname, NO, NO, NO, NO, NO) \
  X(swapon, CAPABILITY, swapon, NO, 0, NO, NO, NO) \
  X(swapoff, CAPABILITY, swapon, NO, 0, NO, NO, NO) \
  X(quotactl, CAPABILITY, quotactl, NO, NO, NO, NO, 0) \
  X(quotactl_fd, CAPABILITY, quotactl, NO, NO, NO, NO, 1) \
  X(delete_module, CAPABILITY, delete_module, NO, NO, NO, NO, NO) \
  X(iopl, CAPABILITY, ioperm, NO, NO, NO, NO, 0) \
  X(ioperm, CAPABILITY, ioperm, NO, NO, NO, NO, 2) \
  X(reboot, CAPABILITY, reboot, NO, NO, NO, NO, NO) \
  X(settimeofday, CAPABILITY, settime, NO, NO, NO, NO, NO) \
  X(stime, CAPABILITY, settime, NO, NO, NO, NO, NO) \
  X(clock_settime, CAPABILITY, settime, NO, NO, NO, NO, NO) \
  X(clock_settime64, CAPABILITY, settime, NO, NO, NO, NO, NO) \
  X(adjtimex, CAPABILITY, adjtimex, NO, NO, NO, NO, 0) \
  X(clock_adjtime, CAPABILITY, adjtimex, NO, NO, NO, NO, 1) \
  X(clock_adjtime64, CAPABILITY, adjtimex, NO, NO, NO, NO, 1) \
  X(ioctl, CAPABILITY, ioctl, 0, NO, NO, NO, 1) \
  X(setsockopt, CAPABILITY, setsockopt, NO, NO, NO, NO, 2) \
  X(setxattr, CAPABILITY, setxattr, NO, 0, NO, NO, 1) \
  X(lsetxattr, CAPABILITY, setxattr, NO, 0, NO, NO, 1) \
  X(fsetxattr, CAPABILITY, setxattr, 0, NO, NO, NO, 1) \
  X(setxattrat, CAPABILITY, setxattr, 0, 1, NO, NO, 3) \
  X(removexattr, CAPABILITY, removexattr, NO, 0, NO, NO, 1) \
  X(lremovexattr, CAPABILITY, removexattr, NO, 0, NO, NO, 1) \
  X(fremovexattr, CAPABILITY, removexattr, 0, NO, NO, NO, 1) \
  X(removexattrat, CAPABILITY, removexattr, 0, 1, NO, NO, 3) \
  X(fork, FORK, fork, NO, NO, NO, NO, NO) \
  X(vfork, FORK, fork, NO, NO, NO, NO, NO) \
  X(clone, FORK, fork, NO, NO, NO, NO, 0) \
  X(clone3, FORK, fork, NO, NO, NO, NO, 0) \
  X(unshare, UNSHARE, unshare, NO, NO, NO, NO, 0) \
  X(execveat, EXEC, exec, 0, 1, NO, NO, 4) \
  X(mmap, MAP, load, 4, NO, NO, NO, 2) \
  X(mmap2, MAP, load, 4, NO, NO, NO, 2) \
  /* the end of the calls */
// clang-format on

#define FAMILY_ID(family, handler) family##_CALL,
enum family { NO_FAMILY, CALL_FAMILIES(FAMILY_ID) };

enum { NO = 7 }; // the call has no such argument

struct call_shape {
  u8 family;
  u8 operation;
  u8 fd;
  u8 path;
  u8 second_fd;
  u8 second_path;
  u8 flags;
  u8 unused;
};

#define CALL_ID(name, ...) CALL_##name,
enum call_id { NO_CALL, CALLS(CALL_ID) CALL_IDS };
_Static_assert(CALL_IDS <= 256, "an id is one byte");

#define CALL_SHAPE(name, family, operation, ...) \
  [CALL_##name] = {family##_CALL, BH_OP_##operation, __VA_ARGS__, 0},
#define CALL_NUMBERS(name, ...) \
  [NATIVE_NUMBER(name)][0] = CALL_##name, [NARROW_NUMBER(name)][0] = CALL_##name, \
  [COMPAT_NUMBER(name)][1] = CALL_##name,

static const struct call_shape call_shapes[256] = {CALLS(CALL_SHAPE)};
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Winitializer-overrides" // NO_SUCH_CALL is never read
static const u8 call_ids[NO_SUCH_CALL + 1][2] __attribute__((aligned(2))) = {CALLS(CALL_NUMBERS)};
#pragma clang diagnostic pop

INLINE const struct call_shape *shape_of(const struct bh_label *label) {
  return &call_shapes[masked(label->call.id, 255)];
}

// 0 for NO.
INLINE u64 argument(const struct bh_label *label, u8 position) {
  return position < 6 ? label->call.args[at_most(position, 5)] : 0;
}

INLINE s32 folder_argument(const struct bh_label *label, u8 position) {
  return position == NO ? AT_FDCWD : (s32)argument(label, position);
}

// For openat2 and clone3 the flags are the first member of a structure.
INLINE u64 call_flags(const struct bh_label *label) {
  const u64 flags = argument(label, shape_of(label)->flags);
  return label->call.id == CALL_openat2 || label->call.id == CALL_clone3
             ? read_user_word(flags, false)
             : flags;
}

INLINE u8 call_id_of(const struct task_struct *task, u32 number) {
  const bool compat = is_compat_call(&task->thread_info);
  number &= compat ? ~0U : ~NARROW_CALL_BIT;
  return number < NO_SUCH_CALL && !(task->flags & PF_IO_WORKER)
             ? call_ids[masked(number, NO_SUCH_CALL)][masked(compat, 1)]
             : NO_CALL;
}

// Fills label->call from the current task's saved registers. Returns the call's family.
SHARED int load_call(struct bh_label *label) {
  struct task_struct *task = bpf_get_current_task_btf();
  const struct pt_regs *regs = (const struct pt_regs *)bpf_task_pt_regs(task);
  if (!label) {
    return NO_FAMILY;
  }
  struct bh_call *call = &label->call;
  call->compat = is_compat_call(&task->thread_info);
  call->number = call_number(regs);
  call->narrow = call->compat || is_narrow_number(call->number);
  call->id = call_id_of(task, call->number);
  call->result = 0;
  read_arguments(call->args, regs, call->compat);
  if (!inline_hooks) { // the call may have returned
    call->args[0] = first_argument(regs, call->compat);
  }
  return shape_of(label)->family;
}

#endif
