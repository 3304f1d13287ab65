// Says whose a file is, and where it lives on the host, whichever mount led to it.
#ifndef BULKHEAD_LIB_STORAGE_H
#define BULKHEAD_LIB_STORAGE_H

#include "lib/anchors.h"
#include "lib/mounts.h"

struct locator {
  struct host_names host;
  u64 facts;
  u32 subject;
  u32 best_rank;
  u32 names_left;
  u32 given_length; // of a container's path below the mount that it was given, or ~0
  // While another name is tried: its marks, and the event's texts before it.
  u32 tried_marks;
  u32 text_used;
  struct bh_span best;
};

INLINE const struct owner *namespace_owner(u32 inum) {
  const struct owner *owner = find_entry(&ns_owners, &inum);
  return owner && sandbox_at(owner->slot, owner->sandbox_id) ? owner : NULL;
}

// BH_F_FOREIGN, with BH_F_OTHER_SANDBOX if the mount's namespace is another sandbox's.
SHARED u64 mount_facts(const struct bh_label *label, u64 address) {
  enum { ANONYMOUS_NAMESPACE = 0xeffffff7U }; // detached mounts; 0 before 6.16
  const struct mount *mount = (const struct mount *)address;
  const u32 inum = READ(mount, mnt_ns, ns.inum);
  if (!label || inum == 0 || inum == ANONYMOUS_NAMESPACE || inum == label->mnt_ns ||
      label->phase != BH_WORKLOAD) {
    return 0;
  }
  const struct owner *owner = namespace_owner(inum);
  if (!owner) {
    const struct bh_sandbox *box = sandbox_of(label);
    return box && box->lost_namespaces ? BH_F_FOREIGN | BH_F_GUESSED : BH_F_FOREIGN;
  }
  return owner->sandbox_id == label->sandbox_id ? 0 : BH_F_FOREIGN | BH_F_OTHER_SANDBOX;
}

// Kernel filesystems get their usual path, because every instance of them is the host's.
INLINE bool append_kernel_prefix(struct event *e, u64 magic) {
  if (magic == PROC_SUPER_MAGIC) {
    APPEND_LITERAL(e, "/proc");
  } else if (magic == SYSFS_MAGIC) {
    APPEND_LITERAL(e, "/sys");
  } else if (magic == CGROUP2_SUPER_MAGIC || magic == CGROUP_SUPER_MAGIC) {
    APPEND_LITERAL(e, "/sys/fs/cgroup");
  } else if (magic == BINFMTFS_MAGIC) {
    APPEND_LITERAL(e, "/proc/sys/fs/binfmt_misc");
  } else {
    return false;
  }
  return true;
}

// Of a file's names, the one with the highest rank decides.
enum rank { UNLISTED, OPEN, NEAR, LISTED, CLOSED, EXEMPTED, UNREADABLE };

INLINE u32 rank_of(const struct locator *l, const struct event *e, u32 marks) {
  if (l->subject != BH_S_WRITE) {
    if (marks & (BH_M_UNREADABLE | BH_M_EXEMPT)) {
      return marks & BH_M_UNREADABLE ? UNREADABLE : EXEMPTED;
    }
    return marks & (BH_M_LISTED | BH_M_KERNEL) ? LISTED : bh_if(marks & BH_M_OPENED, OPEN);
  }
  const bool moves = e->evidence.facts & BH_F_MOVES;
  if (marks & (BH_M_DENIED | BH_M_SENSOR | BH_M_KERNEL | bh_if(moves, BH_M_ABOVE_DENIED) |
               bh_if(e->evidence.facts & BH_F_READS, BH_M_UNREADABLE))) {
    return CLOSED;
  }
  if (marks & (BH_M_LISTED | bh_if(moves, BH_M_ABOVE_LISTED))) {
    return LISTED;
  }
  if (marks & BH_M_NOT_ALLOWED) {
    return UNLISTED;
  }
  return moves && (marks & (BH_M_NEAR_DENIED | BH_M_NEAR_LISTED)) ? NEAR : OPEN;
}

// Appends the name that one of the host's mounts gives the file. Leaves in e->walk.noted_length
// where the name of `noted` ends. Returns BH_F_TRUNCATED or 0.
INLINE u64 append_host_name(struct locator *l, struct event *e, u64 mount, u64 noted) {
  e->walk.noted_dentry = noted;
  e->walk.noted_length = 0;
  e->walk.root = (struct bh_place){state.host_root_mount, state.host_root_dentry};
  begin_text(e, BH_T_HOST_PATH);
  const u64 truncated = append_path(e, mount, l->host.file.dentry, PATH_BYTES);
  end_path(e, BH_T_HOST_PATH, !truncated);
  return truncated;
}

// Whether the name just appended should decide in place of the best so far. What the policy says
// of the place where a mount merely happens to be does not overrule what it says of the file,
// unless the sandbox came that way: a backup tool may mount anything anywhere.
INLINE bool outranks(struct locator *l, struct event *e, u64 address, u32 height) {
  const struct mount *mount = (const struct mount *)address;
  const struct mount *used = (const struct mount *)l->host.file.mount;
  const u32 subject = l->subject;
  const u32 at = span_of(e, BH_T_HOST_PATH)->at;
  const u32 point = e->walk.noted_length > at ? e->walk.noted_length - at : 1;
  const u32 rank = rank_of(l, e, l->tried_marks);
  // Being bound into place as a volume says nothing against a folder, and may make it the pod's.
  const u32 volume = match_range(e, BH_S_VOLUME, at, point);
  if ((volume & BH_M_EXEMPT) && span_of(e, BH_T_HOST_PATH)->length - point >= l->given_length) {
    l->facts |= BH_F_PRIVATE;
  }
  if (rank <= l->best_rank || (volume && rank >= LISTED)) {
    return false;
  }
  const u64 root = (u64)READ(mount, mnt.mnt_root);
  const bool came_that_way = root == (u64)READ(used, mnt.mnt_root) &&
                             READ(mount, mnt_mountpoint) == READ(used, mnt_mountpoint);
  // Without its last byte, the mount point's name stands for any neighbour of it.
  if (!came_that_way && rank_of(l, e, match_range(e, subject, at, point - 1)) == rank) {
    const bool is_wider = height > l->host.first.height || root == state.host_root_dentry;
    const bool is_allowed = subject == BH_S_WRITE && l->best_rank != UNLISTED &&
                            l->best_rank < LISTED && rank >= LISTED &&
                            (match_range(e, subject, 0, 0) & BH_M_NOT_ALLOWED);
    if (is_wider || is_allowed || rank == EXEMPTED) {
      return false;
    }
  }
  l->best_rank = rank;
  return true;
}

// Appends the last of the names that are left, and matches it. False if it cannot be used.
SHARED bool try_other_name(struct locator *l, struct event *e) {
  if (!l || !e) {
    return false;
  }
  const u64 mount = l->host.names[masked(--l->names_left, HOST_NAMES - 1)].mount;
  l->best = *span_of(e, BH_T_HOST_PATH);
  l->text_used = e->text_used;
  if (mount == l->host.first.mount ||
      append_host_name(l, e, mount, (u64)READ((const struct mount *)mount, mnt.mnt_root))) {
    return false;
  }
  l->tried_marks = match_placed(e, l->subject, BH_T_HOST_PATH);
  return true;
}

// Apart from the trying, since the two would take more stack than a chain of calls may have.
SHARED int keep_better_name(struct locator *l, struct event *e, bool is_usable) {
  if (!l || !e) {
    return 0;
  }
  const struct host_name *name = &l->host.names[masked(l->names_left, HOST_NAMES - 1)];
  if (!is_usable || !outranks(l, e, name->mount, name->height)) {
    *span_of(e, BH_T_HOST_PATH) = l->best;
    e->text_used = l->text_used;
  }
  if (l->names_left == 0 && l->host.count > HOST_NAMES && l->best_rank == UNLISTED) {
    l->facts |= BH_F_GUESSED;
  }
  return 0;
}

// Returns the facts of a file that needs no host mount to be placed, or -1.
SHARED s64 locate_special(struct event *e, const struct bh_place *place) {
  if (!e || !place || is_internal((const struct mount *)place->mount)) {
    return BH_F_OWN;
  }
  const u64 magic = READ((const struct dentry *)place->dentry, d_sb, s_magic);
  begin_text(e, BH_T_HOST_PATH);
  if (!append_kernel_prefix(e, magic)) {
    return -1;
  }
  e->walk.root = (struct bh_place){0, 0};
  const u64 facts = append_path(e, 0, place->dentry, PATH_BYTES);
  end_path(e, BH_T_HOST_PATH, true);
  return (s64)(facts | bh_if(magic != SYSFS_MAGIC, BH_F_PSEUDO));
}

// Sets BH_T_HOST_PATH to the file's first name. Leaves l->host.count above 1 only if the others
// are to be tried.
SHARED u64 locate_by_first_name(struct locator *l, struct event *e, const struct bh_label *label,
                                bool complete) {
  const struct bh_sandbox *box = label ? sandbox_of(label) : NULL;
  if (!l || !e || !box) {
    return BH_F_OWN;
  }
  const struct mount *used = (const struct mount *)l->host.file.mount;
  const u32 count = l->host.count;
  u64 facts = mount_facts(label, (u64)used);
  l->host.count = 0;
  if (!count && !l->host.under_own_root) {
    if (!complete) {
      return (facts & ~BH_F_OTHER_SANDBOX) | BH_F_TRUNCATED;
    }
    return facts ? facts : BH_F_OWN; // the host does not mount it
  }
  facts = (facts & ~BH_F_OTHER_SANDBOX) | bh_if(l->host.under_other_root, BH_F_OTHER_SANDBOX);
  if (count) {
    facts |= append_host_name(l, e, l->host.first.mount,
                              used ? (u64)READ(used, mnt.mnt_root) : l->host.file.dentry);
  }
  if (l->host.under_own_root) {
    return BH_F_OWN;
  }
  const u32 at = span_of(e, BH_T_HOST_PATH)->at;
  const bool may_be_volume =
      is_container(box) && !(facts & BH_F_FOREIGN) && e->walk.noted_length > at;
  l->given_length = may_be_volume ? e->text_used - e->walk.noted_length : ~0U;
  if (may_be_volume && match_range(e, BH_S_VOLUME, at, e->walk.noted_length - at)) {
    return BH_F_OWN;
  }
  if (may_be_volume && !(READ(used, mnt.mnt_flags) & MNT_READONLY)) {
    e->given_place = l->given_length + 1;
  }
  if (count > 1 && l->subject < BH_SUBJECTS && !(facts & BH_F_TRUNCATED)) {
    const u32 marks = match_placed(e, l->subject, BH_T_HOST_PATH);
    l->best_rank = marks & BH_RULE_MARKS ? EXEMPTED : rank_of(l, e, marks);
    l->host.count = count;
    l->names_left = at_most(count, HOST_NAMES);
  }
  return facts | bh_if(!complete, BH_F_GUESSED);
}

// Sets BH_T_HOST_PATH, where the file has one, and returns facts about whose it is. Of several
// names it takes the one that says most about `subject`; BH_SUBJECTS asks for the first.
SHARED u64 locate(struct locator *l, struct event *e, const struct bh_label *label,
                  const struct bh_place *place, u32 subject) {
  const struct bh_sandbox *box = label ? sandbox_of(label) : NULL;
  if (!l || !e || !place || !box) {
    return BH_F_OWN;
  }
  l->host.count = 0;
  l->host.under_own_root = 0;
  e->given_place = 0;
  const s64 special = locate_special(e, place);
  if (special >= 0) {
    return special;
  }
  l->host.file = *place;
  l->host.seeks_other_roots = e->evidence.kind == BH_READ;
  l->host.own_root = box->root_dentry;
  l->subject = subject;
  l->names_left = 0;
  l->facts = locate_by_first_name(l, e, label, find_host_names(&l->host));
  // Not bpf_loop: its callback would be one call deeper than the verifier allows.
#pragma nounroll
  for (int i = 0; i < HOST_NAMES && l->names_left; i++) {
    keep_better_name(l, e, try_other_name(l, e));
  }
  return l->facts;
}

#endif
