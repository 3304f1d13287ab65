// The inline set's file hooks. security_path_* know the mount but run before permissions are
// checked, so they only take a note; security_inode_* run after, and judge. That keeps a harmless
// refusal from ever being blocked or killed. What is refused first is reported from its string.
#ifndef BULKHEAD_EVENTS_FILE_INLINE_H
#define BULKHEAD_EVENTS_FILE_INLINE_H

#include "events/file/link.h"
#include "events/file/pathless.h"

// The kernel's own filesystems and devices make checks of their own after the gate.
INLINE bool is_sure_to_open(const struct bh_opened *file) {
  const struct inode *inode = READ((const struct file *)file->file, f_inode);
  const u64 magic = READ(inode, i_sb, s_magic);
  return has_last_word && type_of(inode) == S_IFREG && magic != PROC_SUPER_MAGIC &&
         magic != SYSFS_MAGIC && magic != CGROUP_SUPER_MAGIC && magic != CGROUP2_SUPER_MAGIC &&
         magic != FUSE_SUPER_MAGIC;
}

// An open that is reported waits for its result if a security module may still refuse it.
INLINE int judge_open(struct bh_label *label, struct bh_opened *file) {
  if (!(file->flags & O_TRUNC) && is_settled(label, file)) {
    return 0;
  }
  place_opened(file);
  if (file->flags & O_TRUNC) {
    label->opening = file->place.dentry;
    if (is_settled(label, file)) {
      return 0;
    }
  }
  const u32 at_gate = gate_stage(label);
  const u32 stage = at_gate == GATE && is_sure_to_open(file) ? CAN_DENY : at_gate;
  const int conclusion = on_open(label, file, stage, 0);
  if (conclusion & DENY) {
    label->opening = 0;
  } else if ((conclusion & REPORTABLE) && stage != CAN_DENY) {
    // An open that did not come by a path, such as open_by_handle_at, had no result to wait for.
    if (label->deferred && label->opened.place.dentry != file->place.dentry) {
      on_open(label, &label->opened, AFTER, 0);
    }
    if (!label->deferred) {
      __sync_fetch_and_add(&state.deferred_opens, 1);
    }
    label->deferred = 1;
    label->opened = *file;
  }
  return conclusion & DENY;
}

// Every open of the host comes here, so each instruction counts.
PROBE_REPLY(in_open_gate);
SEC("fmod_ret/security_file_open") int in_open_gate(const u64 *args) {
  struct task_struct *task = bpf_get_current_task_btf();
  if (!task->bpf_storage && !state.strays) {
    return 0;
  }
  const struct file *pointer = (const struct file *)args[0];
  struct bh_opened file = {};
  const bool matters = READ_OPENED(file, pointer, DIRECTLY, distance_of);
  if (matters && !(file.flags & O_TRUNC)) {
    struct bh_sandbox *box = known_sandbox(task);
    if (box && is_settled_in(box, &file)) {
      return 0;
    }
  }
  struct bh_label *label = matters || is_vigilant() ? LABEL_OF(task, 0) : NULL;
  if (!label) {
    return 0;
  }
  file.file = ARG(0);
  label->gate.opened = file;
  const enum admission admission = admit_at_gate(label, &in_open_gate_reply);
  return refuse_if(admission == JUDGE ? matters && judge_open(label, &label->gate.opened)
                                      : admission == REFUSE);
}

INLINE struct named named_by(u64 folder, u64 filename, u8 operation) {
  const struct filename *name = (const struct filename *)filename;
  return (struct named){.string = (u64)READ(name, name),
                        .folder = (s32)folder,
                        .memory = KERNEL_STRING,
                        .change = operation};
}

PROBE_REPLY(in_open_result);

// Most opens that fail find nothing there.
INLINE bool may_be_refusal(u64 returned) {
  return is_error(returned) && (returned != (u64)-ENOENT || is_vigilant());
}

// Apart, so that the hook itself has no registers to save.
static __attribute__((noinline)) int on_open_result(const u64 *args) {
  struct bh_label *label = CURRENT_LABEL();
  if (!label || !admits(label, &in_open_result_reply)) {
    return 0;
  }
  const bool deferred = label->deferred;
  const u64 returned = ARG(3);
  const s64 result = is_error(returned) ? (s64)returned : 0;
  label->deferred = 0;
  if (deferred) {
    __sync_fetch_and_sub(&state.deferred_opens, 1);
    return on_open(label, &label->opened, AFTER, result) & 0;
  }
  if (result != 0 && !take_denial(label) && is_refusal(result)) {
    const struct open_flags *how = (const struct open_flags *)ARG(2);
    const struct named name = named_by(args[0], ARG(1), BH_OP_open);
    on_refused_open(label, &name, READ(how, open_flag), result);
  }
  return 0;
}

#define NOTE_HOOK(function, name, folder, target) \
  HOOK("fentry/" function, name) { \
    label->place = \
        (struct bh_place){place_of((const struct path *)ARG(folder)).mount, ARG(target)}; \
    return 0; \
  }

INLINE int on_noted_change(struct bh_label *label, u64 dentry, u32 change, u32 stage) {
  return is_noted(label, dentry) ? on_change(label, &label->place, change, stage, 0) : 0;
}

#define CHANGE_HOOKS(function, change) \
  NOTE_HOOK("security_path_" #function, in_##function##_note, 0, 1) \
  GATE_HOOK("security_inode_" #function, in_##function##_gate) { \
    return on_noted_change(label, args[1], change, CAN_DENY) & DENY; \
  }

CHANGE_HOOKS(mknod, BH_OP_mknod | NEW_NAME)
CHANGE_HOOKS(mkdir, BH_OP_mkdir | NEW_NAME)
CHANGE_HOOKS(rmdir, BH_OP_rmdir)
CHANGE_HOOKS(unlink, BH_OP_unlink)

// A link is a change too, and may be refused as either. `change` is that conclusion.
INLINE int on_noted_link(struct bh_label *label, u32 operation, u64 target, int change) {
  return (change | on_link(label, operation, target, change & DENY ? AFTER : CAN_DENY,
                           change & DENY ? -EPERM : 0)) &
         DENY;
}

NOTE_HOOK("security_path_symlink", in_symlink_note, 0, 1)
GATE_HOOK("security_inode_symlink", in_symlink_gate) {
  if (!is_noted(label, args[1])) {
    return 0;
  }
  const u32 change = BH_OP_symlink | NEW_NAME | bh_if(survey_move(label, 0, args[2]), CARRIES);
  return on_noted_link(label, BH_OP_symlink, args[2],
                       on_change(label, &label->place, change, CAN_DENY, 0));
}

// O_CREAT has made the file before security_file_open, which reports it if it is allowed here.
GATE_HOOK("security_inode_create", in_create_gate) {
  const bool by_mknod = load_call(label) == PATH_CALL;
  return on_noted_change(label, args[1], BH_OP_create | NEW_NAME, by_mknod ? CAN_DENY : GATE) &
         DENY;
}

INLINE int on_noted_move(struct bh_label *label, u64 from, u64 to, u32 operation) {
  if (!is_noted(label, to)) {
    return 0;
  }
  const u32 carries = survey_move(label, from, 0);
  load_call(label);
  const int first = on_change(
      label, &label->place,
      operation | NEW_NAME | bh_if(carries & TO_END, CARRIES) | exchange_bit(label), CAN_DENY, 0);
  if (first & DENY) {
    return DENY;
  }
  label->second_place = (struct bh_place){label->place.mount, from};
  return on_change(label, &label->second_place,
                   operation | SOURCE | bh_if(carries & FROM_END, CARRIES),
                   second_end_stage(CAN_DENY, first), 0) &
         DENY;
}

NOTE_HOOK("security_path_link", in_link_note, 1, 2)
GATE_HOOK("security_inode_link", in_link_gate) {
  return is_noted(label, args[2])
             ? on_noted_link(label, BH_OP_link, args[0],
                             on_noted_move(label, args[0], args[2], BH_OP_link))
             : 0;
}

NOTE_HOOK("security_path_rename", in_rename_note, 2, 3)
GATE_HOOK("security_inode_rename", in_rename_gate) {
  return on_noted_move(label, args[1], args[3], BH_OP_rename);
}

INLINE int on_path_change(struct bh_label *label, u64 path, u32 operation, u32 stage, s64 result) {
  label->place = place_of((const struct path *)path);
  return on_change(label, &label->place, operation, stage, result) & DENY;
}

// O_TRUNC comes here too, as part of an open that was judged already.
INLINE int on_truncate(struct bh_label *label, u64 path) {
  const struct dentry *dentry = READ((const struct path *)path, dentry);
  const bool judged = label->opening == (u64)dentry;
  label->opening = 0;
  return judged || is_own_output(0, (u64)dentry)
             ? 0
             : on_path_change(label, path, BH_OP_truncate, CAN_DENY, 0);
}

GATE_HOOK("security_path_truncate", in_truncate_gate) {
  return on_truncate(label, args[0]);
}

GATE_HOOK("security_file_truncate", in_ftruncate_gate) { // since 6.2
  return on_truncate(label, args[0] + OFFSET(struct file, f_path));
}

GATE_HOOK("security_path_chmod", in_chmod_gate) {
  return on_path_change(label, args[0], BH_OP_chmod, GATE, 0);
}

GATE_HOOK("security_path_chown", in_chown_gate) {
  return on_path_change(label, args[0], BH_OP_chown, GATE, 0);
}

#define PATH_RESULT_HOOK(function, operation, result_at, also_success) \
  EXIT_HOOK(function, in_##operation##_result) { \
    const s32 result = (s32)args[result_at]; \
    const bool wanted = result == 0 ? (also_success) : is_refusal(result); \
    return !take_denial(label) && wanted \
               ? on_path_change(label, ARG(0), BH_OP_##operation, AFTER, result) \
               : 0; \
  }

PATH_RESULT_HOOK("chmod_common", chmod, 2, true)
PATH_RESULT_HOOK("chown_common", chown, 3, true)
PATH_RESULT_HOOK("vfs_truncate", truncate, 2, false)

// These functions have released the name by now, but nothing else has run in this task since.
#define REFUSAL_HOOK(function, name, operation, folder_at, result_at) \
  EXIT_HOOK_IF(function, name, (s32)args[result_at] < 0) { \
    const s32 result = (s32)args[result_at]; \
    if (!take_denial(label) && is_refusal(result)) { \
      const struct named target = \
          named_by(args[folder_at], ARG((folder_at) + 1), BH_OP_##operation); \
      on_named_change(label, &target, result); \
      if (BH_OP_##operation == BH_OP_link && load_call(label) == PATH_CALL) { \
        label->call.result = result; \
        on_link_call(label); \
      } \
    } \
    return 0; \
  }

// Linux 7.0 renamed each of these. The loader takes the one that the kernel has.
SEC("fexit/do_filp_open") int in_open_result(const u64 *args) {
  if (state.deferred_opens || may_be_refusal(args[3])) {
    on_open_result(args);
  }
  return 0;
}
REFUSAL_HOOK("do_unlinkat", in_unlink_refused, unlink, 0, 2)
REFUSAL_HOOK("do_rmdir", in_rmdir_refused, rmdir, 0, 2)
REFUSAL_HOOK("do_mkdirat", in_mkdir_refused, mkdir, 0, 3)
REFUSAL_HOOK("do_symlinkat", in_symlink_refused, symlink, 1, 3)
REFUSAL_HOOK("do_linkat", in_link_refused, link, 2, 5)
REFUSAL_HOOK("do_renameat2", in_rename_refused, rename, 2, 5)

#endif
