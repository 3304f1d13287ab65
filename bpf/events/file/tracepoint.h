// The tracepoint set's view of files: from the descriptor that a call returned, or else its
// strings.
#ifndef BULKHEAD_EVENTS_FILE_TRACEPOINT_H
#define BULKHEAD_EVENTS_FILE_TRACEPOINT_H

#include "events/file/link.h"

// Fills label->opened. True if the open needs judging. The file no longer says O_TRUNC.
SHARED bool read_opened_fd(struct bh_label *label, u32 fd, u64 flags) {
  if (!label || (flags & O_PATH)) {
    return false;
  }
  struct bh_opened file = {};
  const struct fdtable *table = bpf_get_current_task_btf()->files->fdt;
  const u64 address =
      fd < table->max_fds ? read_word(address_of(label, table->fd) + ((u64)fd * 8)) : 0;
  bool matters = false;
  if (TYPED_CASTS) {
    const struct file *typed =
        bpf_rdonly_cast((const void *)address, bpf_core_type_id_kernel(struct file));
    matters = READ_OPENED(file, typed, DIRECTLY, distance_of);
  } else {
    const struct file *plain = (const struct file *)address;
    matters = READ_OPENED(file, plain, READ, PLAIN_ADDRESS);
  }
  file.writes |= (flags & O_TRUNC) != 0;
  file.flags |= flags & O_TRUNC;
  if (!matters || is_settled(label, &file)) {
    return false;
  }
  file.file = address;
  label->opened = file;
  place_opened(&label->opened);
  return true;
}

INLINE int on_opened_fd(struct bh_label *label, u32 fd, u64 flags) {
  return read_opened_fd(label, fd, flags) ? on_open(label, &label->opened, AFTER, 0) : 0;
}

INLINE int on_open_call(struct bh_label *label, u32 stage) {
  const struct call_shape *shape = shape_of(label);
  const u64 flags = label->call.id == CALL_creat ? O_CREAT : call_flags(label);
  if (label->call.result >= 0) {
    return on_opened_fd(label, label->call.result, flags);
  }
  const struct named name = {.string = argument(label, shape->path),
                             .folder = shape->fd == NO ? AT_FDCWD : (s32)label->call.args[0],
                             .memory = USER_STRING,
                             .stage = stage};
  return is_refusal(label->call.result) ? on_refused_open(label, &name, flags, label->call.result)
                                        : 0;
}

SHARED int on_path_call(struct bh_label *label, u32 stage) {
  if (!label || (label->call.result < 0 && !is_refusal(label->call.result))) {
    return 0;
  }
  const struct call_shape *shape = shape_of(label);
  const u64 flags = argument(label, shape->flags);
  const u8 id = label->call.id;
  const u8 operation =
      id == CALL_unlinkat && (label->call.args[2] & AT_REMOVEDIR) ? BH_OP_rmdir : shape->operation;
  const bool changes_target =
      operation == BH_OP_truncate || operation == BH_OP_chmod || operation == BH_OP_chown;
  const u32 carries = carries_subtree(operation) ? survey_move_call(label) : 0;
  struct named name = {
      .string = argument(label, shape->path),
      .folder = folder_argument(label, shape->fd),
      .memory = USER_STRING,
      .stage = stage,
      .last = changes_target && id != CALL_lchown && id != CALL_lchown32 &&
                      !(flags & AT_SYMLINK_NOFOLLOW)
                  ? FOLLOW_LAST
                  : LEAVE_LAST,
      .change = operation | bh_if(carries & TO_END, CARRIES) | exchange_bit(label) |
                bh_if(!changes_target && operation != BH_OP_unlink, NEW_NAME),
  };
  const int first = on_named_change(label, &name, label->call.result);
  if (shape->second_path != NO) {
    name.string = argument(label, shape->second_path);
    name.folder = folder_argument(label, shape->second_fd);
    name.last = flags & AT_SYMLINK_FOLLOW ? FOLLOW_LAST : LEAVE_LAST;
    name.change = operation | SOURCE | bh_if(carries & FROM_END, CARRIES);
    name.stage = second_end_stage(stage, first);
    on_named_change(label, &name, label->call.result);
  }
  return on_link_call(label) & 0;
}

#endif
