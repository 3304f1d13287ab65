// Writes out the path of a dentry. A path that is too long keeps its leading part, which is what
// prefix rules need, and is flagged BH_F_TRUNCATED.
#ifndef BULKHEAD_LIB_PATH_H
#define BULKHEAD_LIB_PATH_H

#include "lib/event.h"
#include "lib/task.h"

// The kernel puts no bound on depth. A walk that takes more steps than this is unfinished.
enum { WALK_STEPS = 1 << 16 };

static long climb_step(u32 index __attribute__((unused)), struct path_walk **given) {
  struct path_walk *walk = *given;
  const struct mount *mount = (const struct mount *)walk->at.mount;
  const struct dentry *dentry = (const struct dentry *)walk->at.dentry;
  if ((u64)dentry == walk->root.dentry && (!walk->root.mount || (u64)mount == walk->root.mount)) {
    walk->reached_root = 1;
    return STOP;
  }
  if (mount && dentry == READ(mount, mnt.mnt_root)) {
    const struct mount *parent = READ(mount, mnt_parent);
    walk->reached_root = parent == mount;
    walk->at = (struct bh_place){(u64)parent, (u64)READ(mount, mnt_mountpoint)};
    if ((u64)dentry == walk->noted_dentry) { // a mount's root is named by its mount point
      walk->noted_dentry = walk->at.dentry;
    }
    return parent == mount ? STOP : CONTINUE;
  }
  const struct dentry *parent = READ(dentry, d_parent);
  if (parent == dentry || !parent) {
    walk->reached_root = parent == dentry;
    return STOP;
  }
  walk->chain[masked(walk->depth++, CHAIN_LENGTH - 1)] = (u64)dentry;
  walk->at.dentry = (u64)parent;
  return CONTINUE;
}

static long spell_step(u32 index, struct event **given) {
  struct event *e = *given;
  const struct dentry *dentry =
      (const struct dentry *)e->walk.chain[masked(e->walk.depth - 1 - index, CHAIN_LENGTH - 1)];
  const u64 length = at_most(READ(dentry, d_name.len), NAME_BYTES);
  if (e->text_used + length >= e->walk.limit) {
    e->walk.overflowed = 1;
    return STOP;
  }
  put_byte(e, '/');
  const u64 name = (u64)READ(dentry, d_name.name);
  u64 *to = (u64 *)text_at(e, e->text_used);
  if (HAS_CHEAP_READS && length <= 2 * sizeof(u64)) {
    to[0] = read_word(name);
    to[1] = read_word(name + sizeof(u64));
  } else {
    bpf_probe_read_kernel(to, length, (const void *)name);
  }
  e->text_used += length;
  if ((u64)dentry == e->walk.noted_dentry) {
    e->walk.noted_length = e->text_used;
  }
  return CONTINUE;
}

// Appends the path from e->walk.root to (mount, dentry), in at most `limit` bytes. With no mount it
// stays within the filesystem. Returns BH_F_TRUNCATED or 0.
SHARED u64 append_path(struct event *e, u64 mount, u64 dentry, u32 limit) {
  if (!e) {
    return 0;
  }
  e->walk.at = (struct bh_place){mount, dentry};
  e->walk.depth = 0;
  e->walk.reached_root = 0;
  e->walk.overflowed = 0;
  e->walk.limit = at_most(e->text_used + limit, BH_TEXT_BYTES - 1);
  repeat_hot(WALK_STEPS, climb_step, &e->walk);
  if (!e->walk.reached_root) {
    return BH_F_TRUNCATED;
  }
  repeat_hot(at_most(e->walk.depth, CHAIN_LENGTH), spell_step, e);
  return e->walk.overflowed || e->walk.depth > CHAIN_LENGTH ? BH_F_TRUNCATED : 0;
}

INLINE bool has_tail(const struct event *e) {
  return e->walk.tail != 0;
}

// Ends a path: adds what a look-up left unresolved, and makes the root "/".
SHARED int end_path(struct event *e, u32 which, bool with_tail) {
  if (!e) {
    return 0;
  }
  const u64 tail = with_tail ? e->walk.tail : 0;
  if (tail || e->text_used == span_of(e, which)->at) {
    put_byte(e, '/');
  }
  if (tail && e->text_used + 1024 < BH_TEXT_BYTES) {
    const long length =
        bpf_probe_read_kernel_str(text_at(e, e->text_used), 1024, (const void *)tail);
    e->text_used += length > 0 ? length - 1 : 0;
    if (length == 1024) {
      mark_cut(e, which);
    }
  }
  end_text(e, which);
  return 0;
}

INLINE bool is_internal(const struct mount *mount) {
  return (s64)READ(mount, mnt_ns) == -EINVAL; // MNT_NS_INTERNAL: pipes, memfds, overlay layers
}

// Sets a text to the path by which `viewer` knows a file. Returns facts.
INLINE u64 spell_view_path(struct event *e, u32 which, u64 viewer, const struct bh_place *place,
                           u32 limit) {
  const struct dentry *dentry = (const struct dentry *)place->dentry;
  if (is_internal((const struct mount *)place->mount) && READ(dentry, d_parent) == dentry) {
    set_text(e, which, (u64)READ(dentry, d_name.name), NAME_BYTES, KERNEL_STRING);
    return BH_F_MEMFD;
  }
  e->walk.root = root_of((const struct task_struct *)viewer);
  begin_text(e, which);
  const u64 facts = append_path(e, place->mount, place->dentry, limit);
  end_path(e, which, which == BH_T_PATH && !facts);
  if (facts) {
    mark_cut(e, which);
  }
  return facts;
}

// The same, for those who can spare a frame: the verifier allows eight.
SHARED u64 set_view_path(struct event *e, u32 which, u64 viewer, const struct bh_place *place,
                         u32 limit) {
  return e && place ? spell_view_path(e, which, viewer, place, limit) : 0;
}

// Sets e->walk.at to the file that a task runs. False if it has none.
SHARED bool find_program(struct event *e, u64 task) {
  const struct file *program = READ((const struct task_struct *)task, mm, exe_file);
  if (!e || !program) {
    return false;
  }
  e->walk.at = place_of_file(program);
  return true;
}

INLINE void set_program_path(struct event *e, u32 which, u64 task) {
  if (find_program(e, task)) {
    set_view_path(e, which, task, &e->walk.at, 1024);
  }
}

#endif
