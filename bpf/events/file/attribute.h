// Changes that need no descriptor open for writing and pass none of the hooks for paths: extended
// attributes, ACLs, a file's flags, and btrfs subvolumes.
#ifndef BULKHEAD_EVENTS_FILE_ATTRIBUTE_H
#define BULKHEAD_EVENTS_FILE_ATTRIBUTE_H

#include "events/file/file.h"

// The change that an ioctl request makes, or BH_OP_none.
INLINE u32 ioctl_change(u32 request) {
  switch (request) {
  case 0x40086602: // FS_IOC_SETFLAGS
  case 0x40046602: // and its 32-bit form
  case 0x401c5820: // FS_IOC_FSSETXATTR
  case 0x4008941a: // BTRFS_IOC_SUBVOL_SETFLAGS
    return BH_OP_ioctl;
  case 0x5000940e: // BTRFS_IOC_SUBVOL_CREATE
  case 0x50009418:
    return BH_OP_subvolume_create;
  case 0x50009401: // BTRFS_IOC_SNAP_CREATE
  case 0x50009417:
    return BH_OP_subvolume_snapshot;
  case 0x5000940f: // BTRFS_IOC_SNAP_DESTROY
  case 0x5000943f:
    return BH_OP_subvolume_delete;
  default:
    return BH_OP_none;
  }
}

// Returns a conclusion.
INLINE int on_ioctl(struct bh_label *label, u32 stage) {
  // Where the name is in each version of the arguments, and the flags in the second.
  enum { FIRST_NAME_AT = 8, SECOND_NAME_AT = 56, FLAGS_AT = 16, SUBVOL_SPEC_BY_ID = 1 << 4 };
  enum { FIRST_OF_SECOND_VERSION = 0x17 };
  const u32 request = label->call.args[1];
  struct named name = {.folder = (s32)label->call.args[0],
                       .change = ioctl_change(request),
                       .memory = USER_STRING,
                       .stage = stage,
                       .in_folder = 1};
  const struct file *file = name.change ? own_file(label->call.args[0]) : NULL;
  const u32 type = type_of(READ(file, f_inode));
  if (type != S_IFREG && type != S_IFDIR) {
    return 0;
  }
  if (name.change != BH_OP_ioctl) {
    if (READ(file, f_inode, i_sb, s_magic) != BTRFS_SUPER_MAGIC) {
      return 0;
    }
    const u64 arguments = label->call.args[2];
    const bool second = (u8)request >= FIRST_OF_SECOND_VERSION;
    const bool by_id = second && (read_user_word(arguments + FLAGS_AT, true) & SUBVOL_SPEC_BY_ID);
    name.string = by_id ? 0 : arguments + (second ? SECOND_NAME_AT : FIRST_NAME_AT);
    name.change |= bh_if(by_id, UNKNOWN_NAME);
  }
  // At the gate the kernel has yet to refuse what it would not allow anyway.
  const struct mount *mount = (const struct mount *)place_of_file(file).mount;
  const bool read_only =
      (READ(mount, mnt.mnt_flags) & MNT_READONLY) || (READ(mount, mnt.mnt_sb, s_flags) & SB_RDONLY);
  return on_named_change(label, &name, read_only ? -EROFS : label->call.result);
}

INLINE bool changes_attribute(const struct bh_label *label) {
  const u8 operation = shape_of(label)->operation;
  return operation == BH_OP_setxattr || operation == BH_OP_removexattr;
}

INLINE struct named attribute_target(const struct bh_label *label) {
  const struct call_shape *shape = shape_of(label);
  const u8 id = label->call.id;
  const bool of_link = id == CALL_lsetxattr || id == CALL_lremovexattr ||
                       ((id == CALL_setxattrat || id == CALL_removexattrat) &&
                        (label->call.args[2] & AT_SYMLINK_NOFOLLOW));
  return (struct named){.string = argument(label, shape->path),
                        .folder = shape->fd == NO ? AT_FDCWD : (s32)label->call.args[0],
                        .change = shape->operation,
                        .memory = USER_STRING,
                        .last = of_link ? FIND_LAST : FOLLOW_LAST};
}

// The tracepoint set: the call in label->call has returned. Returns a conclusion.
SHARED int on_attribute_call(struct bh_label *label) {
  if (!label || (label->call.result < 0 && !is_refusal(label->call.result))) {
    return 0;
  }
  if (!changes_attribute(label)) {
    return label->call.id == CALL_ioctl ? on_ioctl(label, AFTER) : 0;
  }
  const struct named name = attribute_target(label);
  return on_named_change(label, &name, label->call.result);
}

// The gates for attributes are not told the mount. Unless the call's own string leads to the same
// filesystem, or the task's root is on it, the file is placed by the host's mounts alone.
SHARED u64 mount_behind(struct bh_label *label, u64 dentry) {
  const struct super_block *filesystem = READ((const struct dentry *)dentry, d_sb);
  struct work *w = label ? claim_work() : NULL;
  if (!w) {
    return 0;
  }
  load_call(label);
  const struct named name = attribute_target(label);
  const bool found =
      changes_attribute(label) && find_place(w, name.folder, name.string, USER_STRING, name.last);
  const u64 mount = found ? w->lookup.at.mount : root_of(current_address()).mount;
  release_work(w);
  return READ((const struct mount *)mount, mnt.mnt_sb) == filesystem ? mount : 0;
}

// Overlayfs repeats the change on the layer beneath, with the credentials of whoever mounted it. An
// io_uring worker borrows credentials too, but only the workload's own.
INLINE bool has_borrowed_credentials(void) {
  enum { CAP_SYS_ADMIN_BIT = 1 << 21 };
  const struct task_struct *task = current_address();
  const u64 cred = (u64)READ(task, cred);
  return cred != (u64)READ(task, real_cred) &&
         (!(READ(task, flags) & PF_IO_WORKER) ||
          (read_word(cred + OFFSET(struct cred, cap_effective)) & CAP_SYS_ADMIN_BIT));
}

SHARED int on_attribute(struct bh_label *label, u64 dentry, u32 operation) {
  if (!label || has_borrowed_credentials()) {
    return 0;
  }
  label->place = (struct bh_place){mount_behind(label, dentry), dentry};
  return on_change(label, &label->place, operation | bh_if(!label->place.mount, UNKNOWN_NAME),
                   CAN_DENY, 0) &
         DENY;
}

GATE_HOOK("security_inode_setxattr", in_setxattr_gate) {
  return on_attribute(label, args[1], BH_OP_setxattr);
}

GATE_HOOK("security_inode_removexattr", in_removexattr_gate) {
  return on_attribute(label, args[1], BH_OP_removexattr);
}

// Before 6.2 an ACL passes the two above.
GATE_ALSO("security_inode_set_acl", in_set_acl_gate, in_setxattr_gate, true)
GATE_ALSO("security_inode_remove_acl", in_remove_acl_gate, in_removexattr_gate, true)

GATE_HOOK_IF("security_file_ioctl", in_ioctl_gate, ioctl_change(args[1])) {
  load_call(label);
  return label->call.id == CALL_ioctl ? on_ioctl(label, CAN_DENY) & DENY : 0;
}

GATE_ALSO("security_file_ioctl_compat", in_ioctl_gate_32, in_ioctl_gate, ioctl_change(args[1]))

#endif
