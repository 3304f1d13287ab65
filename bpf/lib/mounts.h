// Finds the host's mounts that show a file. Only the host's own tree of mounts is read, so nothing
// that a sandbox mounts has a say. An index by root makes that quick; while it is out of date the
// tree is walked, and whoever gets there first renews the index on the way.
#ifndef BULKHEAD_LIB_MOUNTS_H
#define BULKHEAD_LIB_MOUNTS_H

#include "lib/path.h"

enum {
  MOUNT_STEPS = 1 << 18, // two for each mount; fs.mount-max is 100,000
  INDEX_CELLS = 8192,    // a host with more than three quarters of this is always walked
  WALK_ATTEMPTS = 3,
};

// A walk of a tree of mounts.
struct mount_walk {
  u64 top;
  u64 parent;
  u64 node; // in the parent's list of children; 0 at the end
  u64 torn; // the tree changed under the walk
};

// A mount of the host that shows a file.
struct host_name {
  u64 mount;
  u32 height; // of the mount's root above the file
  u32 unused;
};

enum { HOST_NAMES = 64 }; // of one file

struct host_names {
  struct bh_place file;
  u64 own_root;
  u32 seeks_other_roots;
  // The answer.
  u32 count; // may exceed what is kept
  u32 under_own_root;
  u32 under_other_root;
  struct host_name first;
  struct host_name names[HOST_NAMES];
  // The search.
  struct mount_walk walk;
  u64 first_age;
  u64 edition; // of the index that is read or written; 0: none
  u64 mount;   // that is being looked at, and its root
  u64 root;
  u64 dentry; // on the way up from the file
  u64 node;   // in the list of its filesystem's mounts, which ends at `list_end`
  u64 list_end;
  u32 arrived;
  u32 height;
  u32 indexed;
  u32 attempts;
};

static struct {
  u64 edition;     // odd while it is written
  u64 table_event; // one more than that of the mount table that it describes
  struct {
    u64 edition;
    u64 root;
    u64 mount;
  } cells[INDEX_CELLS];
} mount_index;

INLINE void start_mount_walk(struct mount_walk *walk, u64 top) {
  *walk = (struct mount_walk){top, top, read_word(top + OFFSET(struct mount, mnt_mounts)), 0};
}

// One step down or up the tree. Returns the mount that a step down has reached, or 0.
SHARED u64 step_mounts(struct mount_walk *walk) {
  if (!walk || !walk->node) {
    return 0;
  }
  const u64 parent = walk->parent;
  if (walk->node == parent + OFFSET(struct mount, mnt_mounts)) {
    const u64 own_node = parent + OFFSET(struct mount, mnt_child);
    const u64 next = parent == walk->top ? 0 : read_word(own_node);
    walk->torn = parent != walk->top && (next == own_node || !next);
    walk->node = walk->torn ? 0 : next;
    walk->parent = read_word(parent + OFFSET(struct mount, mnt_parent));
    return 0;
  }
  const u64 mount = walk->node - OFFSET(struct mount, mnt_child);
  walk->torn = read_word(mount + OFFSET(struct mount, mnt_parent)) != parent;
  walk->parent = mount;
  walk->node = walk->torn ? 0 : read_word(mount + OFFSET(struct mount, mnt_mounts));
  return walk->torn ? 0 : mount;
}

// The first name is by the host's root, or else by the oldest mount, which later ones leave as it
// is.
INLINE void add_name(struct host_names *n, u64 address) {
  const struct mount *mount = (const struct mount *)address;
  u64 age = 0;
  if (address != state.host_root_mount) {
    age = HAS(struct mount, mnt_id_unique) ? READ(mount, mnt_id_unique) : 1;
  }
  const struct host_name name = {address, n->height, 0};
  if (n->count == 0 || age < n->first_age) {
    n->first = name;
    n->first_age = age;
  }
  n->names[at_most(n->count++, HOST_NAMES - 1)] = name;
}

INLINE u64 cell_for(u64 root, u32 probe) {
  return masked(((root * 0x9e3779b97f4a7c15ULL) >> 40) + probe, INDEX_CELLS - 1);
}

static long probe_step(u32 index, struct host_names **given) {
  struct host_names *n = *given;
  const u64 at = cell_for(n->dentry, index);
  if (mount_index.cells[at].edition != n->edition) {
    return STOP;
  }
  if (mount_index.cells[at].root == n->dentry) {
    add_name(n, mount_index.cells[at].mount);
  }
  return CONTINUE;
}

// Climbs within the filesystem, as far as the host's root: what is above that has no bearing.
static long ancestor_step(u32 index, struct host_names **given) {
  struct host_names *n = *given;
  u64 address = n->dentry;
  if (address == n->own_root) {
    n->under_own_root = 1;
  } else if (n->seeks_other_roots && find_entry(&root_owners, &address)) {
    n->under_other_root = 1;
  }
  if (mount_index.cells[cell_for(n->dentry, 0)].edition == n->edition) {
    n->height = index;
    LOOP(INDEX_CELLS, probe_step, given);
  }
  const u64 parent = (u64)READ((const struct dentry *)n->dentry, d_parent);
  n->arrived = parent == n->dentry || n->dentry == state.host_root_dentry;
  n->dentry = parent;
  return n->arrived || !parent ? STOP : CONTINUE;
}

// Stops at `root`, with `arrived` set, if that is above `dentry`.
static long height_step(u32 index, struct host_names **given) {
  struct host_names *n = *given;
  const u64 parent = (u64)READ((const struct dentry *)n->dentry, d_parent);
  const bool top = parent == n->dentry || !parent || n->dentry == state.host_root_dentry;
  n->arrived = n->dentry == n->root;
  n->height = index;
  n->dentry = parent;
  return n->arrived || top ? STOP : CONTINUE;
}

static long insert_step(u32 index, struct host_names **given) {
  struct host_names *n = *given;
  const u64 at = cell_for(n->root, index);
  if (mount_index.cells[at].edition == n->edition) {
    return CONTINUE;
  }
  mount_index.cells[at].edition = n->edition;
  mount_index.cells[at].root = n->root;
  mount_index.cells[at].mount = n->walk.parent;
  return STOP;
}

INLINE void start_host_walk(struct host_names *n) {
  n->count = 0;
  n->mount = state.host_root_mount;
  start_mount_walk(&n->walk, n->mount);
}

// Looks at the mount that the walk is on, then moves on.
static long host_mount_step(u32 index __attribute__((unused)), struct host_names **given) {
  struct host_names *n = *given;
  const struct mount *mount = (const struct mount *)n->mount;
  if (mount) {
    n->root = (u64)READ(mount, mnt.mnt_root);
    if (n->edition && ++n->indexed <= INDEX_CELLS / 4 * 3) {
      LOOP(INDEX_CELLS, insert_step, given);
    }
    n->arrived = 0;
    n->dentry = n->file.dentry;
    if (READ(mount, mnt.mnt_sb) == READ((const struct dentry *)n->dentry, d_sb)) {
      LOOP(WALK_STEPS, height_step, given);
    }
    if (n->arrived) {
      add_name(n, (u64)mount);
    }
  }
  n->mount = step_mounts(&n->walk);
  if (n->walk.torn && ++n->attempts < WALK_ATTEMPTS) {
    n->edition = 0; // the index is left to the next walk
    start_host_walk(n);
  }
  return n->walk.node ? CONTINUE : STOP;
}

// Returns false if the tree kept changing under the walk.
INLINE bool walk_host_mounts(struct host_names *n) {
  const u64 event = READ((const struct mnt_namespace *)state.host_mnt_ns, event) + 1;
  const u64 edition = *(volatile u64 *)&mount_index.edition;
  const u64 locked = !(edition & 1) && __sync_val_compare_and_swap(&mount_index.edition, edition,
                                                                   edition + 1) == edition
                         ? edition + 2
                         : 0;
  n->edition = locked;
  n->indexed = 0;
  n->attempts = 0;
  start_host_walk(n);
  repeat(MOUNT_STEPS, host_mount_step, n);
  const bool whole = !n->walk.torn && !n->walk.node;
  if (locked) {
    const bool usable = whole && n->edition && n->indexed <= INDEX_CELLS / 4 * 3;
    mount_index.table_event = usable ? event : 0;
    __sync_lock_test_and_set(&mount_index.edition, locked);
  }
  return whole;
}

// Makes the name by `mount` the first, if there is one.
static long promote_step(u32 index, struct host_names **given) {
  struct host_names *n = *given;
  const struct host_name *name = &n->names[masked(index, HOST_NAMES - 1)];
  if (name->mount == n->mount) {
    n->first = *name;
    n->first_age = 0;
  }
  return CONTINUE;
}

// Before 6.8 a mount's id does not tell its age, but a filesystem lists its mounts oldest first.
static long oldest_step(u32 index __attribute__((unused)), struct host_names **given) {
  struct host_names *n = *given;
  n->node = read_word(n->node);
  const struct mount *mount = CONTAINER(n->node, struct mount, mnt_instance);
  if ((u64)READ(mount, mnt_ns) == state.host_mnt_ns) {
    n->mount = (u64)mount;
    LOOP(at_most(n->count, HOST_NAMES), promote_step, given);
  }
  return n->node && n->node != n->list_end && n->first_age ? CONTINUE : STOP;
}

INLINE bool collect_names(struct host_names *n) {
  const u64 edition = *(volatile u64 *)&mount_index.edition;
  const bool fresh =
      !(edition & 1) && *(volatile u64 *)&mount_index.table_event ==
                            READ((const struct mnt_namespace *)state.host_mnt_ns, event) + 1;
  n->edition = fresh ? edition : 1; // no cell is of an odd one
  n->under_own_root = 0;
  n->under_other_root = 0;
  n->count = 0;
  n->dentry = n->file.dentry;
  n->arrived = 0;
  repeat(WALK_STEPS, ancestor_step, n);
  if (!n->arrived) {
    return false;
  }
  if (n->edition == *(volatile u64 *)&mount_index.edition && fresh) {
    return true;
  }
  return walk_host_mounts(n);
}

// Finds the names of n->file. False if some of its names may be missing.
SHARED bool find_host_names(struct host_names *n) {
  const bool complete = n && collect_names(n);
  if (n && !HAS(struct mount, mnt_id_unique) && n->count > 1 && n->first_age != 0) {
    n->list_end = (u64)READ((const struct dentry *)n->file.dentry, d_sb) +
                  OFFSET(struct super_block___list, s_mounts);
    n->node = n->list_end;
    repeat(MOUNT_STEPS, oldest_step, n);
  }
  return complete;
}

#endif
