// Mounts, by either API. The verdict rests on the call alone; the paths are the caller's strings.
// The new API's steps are one act: it is reported where it fails, or where it yields a mount.
#ifndef BULKHEAD_EVENTS_MOUNT_MOUNT_H
#define BULKHEAD_EVENTS_MOUNT_MOUNT_H

#include "lib/calls.h"
#include "lib/sandbox.h"

enum {
  OPEN_TREE_CLONES = 1 | 2,
  MOVE_MOUNT_F_EMPTY_PATH = 4,
  FSCONFIG_CREATE = 6,
  FSCONFIG_RECONFIGURE = 7
};

INLINE bool is_mount_act(struct bh_label *label, u64 flags, u32 stage) {
  const bool failed = label->call.result < 0;
  switch (shape_of(label)->operation) {
  case BH_OP_fsopen:
  case BH_OP_fspick:
    return failed || stage != AFTER;
  case BH_OP_fsconfig:
    return (u32)flags == FSCONFIG_RECONFIGURE || ((u32)flags >= FSCONFIG_CREATE && failed);
  case BH_OP_open_tree:
  case BH_OP_fsmount:
    if (label->call.id != CALL_fsmount && !(flags & OPEN_TREE_CLONES)) {
      return false;
    }
    label->mount_reported = stage == AFTER && !failed;
    return true;
  case BH_OP_move_mount:
    if (stage == AFTER && label->mount_reported && (flags & MOVE_MOUNT_F_EMPTY_PATH)) {
      label->mount_reported = 0;
      return false;
    }
    return true;
  default:
    return true;
  }
}

SHARED int on_mount(struct bh_label *label, u32 stage) {
  if (!label) {
    return 0;
  }
  const struct call_shape *shape = shape_of(label);
  const u64 flags = argument(label, shape->flags);
  struct work *w =
      is_mount_act(label, flags, stage) ? begin(label, BH_MOUNT, shape->operation, stage) : NULL;
  if (!w) {
    return 0;
  }
  struct event *e = &w->event;
  e->evidence.facts |= userns_facts(label);
  e->head.of.act.value = flags;
  set_result(e, label->call.result);
  set_text(e, BH_T_PATH, argument(label, shape->path), 1024, USER_STRING);
  set_text(e, BH_T_SOURCE, argument(label, shape->second_path), 1024, USER_STRING);
  const u8 type = label->call.id == CALL_mount ? 2 : (label->call.id == CALL_fsopen ? 0 : NO);
  set_text(e, BH_T_DETAIL, argument(label, type), 64, USER_STRING);
  set_act(e, bh_mix(bh_mix(hash_text(e, BH_T_PATH, 0), hash_text(e, BH_T_SOURCE, 0)),
                    hash_text(e, BH_T_DETAIL, 0)));
  return conclude(w, label) & DENY;
}

#endif
