// For kernels built without security_path_*. Whoever changes a file first asks its mount for leave
// to write, which stands in for the note; and one gate sees chmod, chown and truncate.
#ifndef BULKHEAD_EVENTS_FILE_PATHLESS_H
#define BULKHEAD_EVENTS_FILE_PATHLESS_H

#include "events/file/attribute.h"

HOOK("fentry/mnt_want_write", in_mount_note) {
  label->place.mount = (u64)CONTAINER(ARG(0), struct mount, mnt);
  return 0;
}

HOOK("fentry/mnt_want_write_file", in_file_note) {
  label->place = place_of_file((const struct file *)ARG(0));
  return 0;
}

// Completes label->place. False for what is no change by the caller to a file on the noted mount.
SHARED bool place_on_noted_mount(struct bh_label *label, u64 dentry) {
  enum { MQUEUE_MAGIC = 0x19800202 };
  const struct super_block *filesystem = READ((const struct dentry *)dentry, d_sb);
  if (!label || has_borrowed_credentials() || READ(filesystem, s_magic) == MQUEUE_MAGIC) {
    return false;
  }
  label->place.dentry = dentry;
  return READ((const struct mount *)label->place.mount, mnt.mnt_sb) == filesystem;
}

// Overlayfs repeats the operation on the layer beneath, for which no note was taken.
INLINE bool is_noted(struct bh_label *label, u64 dentry) {
  return has_path_hooks ? label->place.dentry == dentry : place_on_noted_mount(label, dentry);
}

// Those are the same in every kernel.
INLINE void keep_last_two(const u64 *args, struct bh_label *label) {
  const u32 count = bpf_get_func_arg_cnt((void *)args);
  bpf_get_func_arg((void *)args, count - 2, &label->gate.args[0]);
  bpf_get_func_arg((void *)args, count - 1, &label->gate.args[1]);
}

GATE_PROGRAM("fmod_ret/security_inode_setattr", in_setattr_gate, in_setattr_gate, true,
             keep_last_two)
GATE_BODY(in_setattr_gate) {
  enum { MODE = 1, OWNERS = 2 | 4, SIZE = 8, BY_FILE = 1 << 13, BY_OPEN = 1 << 15 };
  const u64 dentry = args[0];
  const struct iattr *change = (const struct iattr *)args[1];
  const u32 what = READ(change, ia_valid);
  if (what & BY_FILE) {
    label->place = place_of_file(READ(change, ia_file));
  }
  if (!(what & (MODE | OWNERS | SIZE)) || (what & BY_OPEN) ||
      !place_on_noted_mount(label, dentry)) {
    return 0;
  }
  if (what & SIZE) {
    return is_own_output(0, dentry)
               ? 0
               : on_change(label, &label->place, BH_OP_truncate, CAN_DENY, 0) & DENY;
  }
  return on_change(label, &label->place, what & OWNERS ? BH_OP_chown : BH_OP_chmod, GATE, 0) & DENY;
}

#endif
