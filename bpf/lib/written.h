// Where a program came from. A file's times say that it changed, but not who changed it or how: the
// host may upgrade it, and chmod counts too. So the paths that a workload writes are noted, in the
// few places where that will matter.
#ifndef BULKHEAD_LIB_WRITTEN_H
#define BULKHEAD_LIB_WRITTEN_H

#include "lib/anchors.h"

// An entry is a path's hash, with these in its low bits.
enum { WAS_DROPPED = 1 << 0, WAS_PLANTED = 1 << 1, WRITTEN_BITS = 3 };
enum { WRITTEN_PROBES = 16, INSTALLING_ROLES = BH_A_INSTALLS | BH_A_INSTALLS_BY_SCRIPTS };

INLINE u64 changed_at_ns(const struct inode *inode) {
  if (HAS(struct inode, i_ctime_sec)) { // the top bit of the fraction is a flag
    return (READ(inode, i_ctime_sec) * BH_NS_PER_SECOND) +
           (READ(inode, i_ctime_nsec) & ~(1U << 31));
  }
  const struct timespec64 *time =
      (const struct timespec64 *)((u64)inode + (HAS(struct inode___hidden, __i_ctime)
                                                    ? OFFSET(struct inode___hidden, __i_ctime)
                                                    : OFFSET(struct inode___timespec, i_ctime)));
  return (READ(time, tv_sec) * BH_NS_PER_SECOND) + READ(time, tv_nsec);
}

// Containers of one image share its files, so each is hashed once. Anyone can make a filesystem of
// other kinds with any numbers in it.
SHARED int describe_program_file(struct bh_program *file, u64 address) {
  const struct inode *inode = (const struct inode *)address;
  const struct super_block *filesystem = READ(inode, i_sb);
  if (!file || !inode) {
    return 0;
  }
  file->inode = READ(inode, i_ino);
  file->size_bytes = READ(inode, i_size);
  file->changed_ns = changed_at_ns(inode);
  const bool is_shared = READ(filesystem, s_magic) == OVERLAYFS_SUPER_MAGIC &&
                         READ(filesystem, s_user_ns, level) == 0 &&
                         file->changed_ns % BH_NS_PER_SECOND != 0;
  const u64 where = is_shared ? 0 : bh_mix((u64)filesystem, READ(filesystem, s_dev));
  file->key = bh_mix(bh_mix(bh_mix(bh_mix(state.seed, where), file->inode), file->size_bytes),
                     file->changed_ns);
  return 0;
}

INLINE u32 entry_of(u64 hash) {
  return ((u32)hash & ~WRITTEN_BITS) | (WRITTEN_BITS + 1);
}

// The place of the hash's entry, or else of a free one, or else WRITTEN_KEPT.
SHARED u32 place_in_written(const struct written *table, u64 hash) {
  const u32 first = (hash >> 32) % (WRITTEN_KEPT - WRITTEN_PROBES);
  for (u32 i = 0; table && i < WRITTEN_PROBES; i++) {
    const u32 entry = table->entries[at_most(first + i, WRITTEN_KEPT - 1)];
    if (entry == 0 || (entry & ~WRITTEN_BITS) == entry_of(hash)) {
      return first + i;
    }
  }
  return WRITTEN_KEPT;
}

// What was noted of the same path before no longer holds.
SHARED int note_written(u64 sandbox_id, u64 path_hash, u32 bits) {
  static const struct written none = {};
  const u64 key = sandbox_id;
  if (bits && !find_entry(&written, &key)) {
    put_entry(&written, &key, &none, BPF_NOEXIST);
  }
  struct written *table = find_entry(&written, &key);
  const u64 hash = bh_mix(path_hash, 0);
  const u32 place = place_in_written(table, hash);
  if (table && place < WRITTEN_KEPT) {
    u32 *entry = &table->entries[at_most(place, WRITTEN_KEPT - 1)];
    if (bits || *entry) {
      *entry = entry_of(hash) | bits;
    }
  } else if (bits && (!table || !__sync_lock_test_and_set(&table->overflowed, 1))) {
    count_loss(BH_LOST_WRITTEN);
  }
  return 0;
}

struct tracing_origin {
  struct event *e;
  const struct written *table;
  u32 length;
};

// A folder may have been moved into place with the program in it, so each level counts.
static long origin_step(u32 index, struct tracing_origin *loop) {
  struct event *e = loop->e;
  e->match.state = bh_hash_byte(e->match.state, *text_at(e, e->match.from + index));
  if (index + 1 == loop->length || *text_at(e, e->match.from + index + 1) == '/') {
    const u32 place = place_in_written(loop->table, bh_mix(e->match.state, 0));
    e->match.row |=
        place < WRITTEN_KEPT ? loop->table->entries[at_most(place, WRITTEN_KEPT - 1)] : 0;
  }
  return CONTINUE;
}

// The facts of a program's file, whose path is the text `which`.
SHARED u64 origin_facts(struct event *e, u64 dentry, u32 which) {
  enum { COARSE_CLOCK_NS = 20 * 1000 * 1000 }; // by which a file's time may be behind
  const struct bh_sandbox *box = e ? sandbox_at(e->head.slot, e->head.sandbox_id) : NULL;
  const struct inode *inode = READ((const struct dentry *)dentry, d_inode);
  if (!e || !box || !inode) {
    return 0;
  }
  const s64 age_ns = (s64)(changed_at_ns(inode) - box->identity.start_ns - state.wall_clock_ns);
  struct tracing_origin loop = {e, find_entry(&written, &box->id), span_of(e, which)->length};
  if (!loop.table || age_ns < -COARSE_CLOCK_NS) {
    return bh_if(age_ns > 0, BH_F_NEW_PROGRAM);
  }
  e->match = (struct text_match){span_of(e, which)->at, state.seed, 0};
  LOOP(loop.length, origin_step, &loop);
  const u64 noted = bh_if(e->match.row & WAS_DROPPED, BH_F_DROPPED) |
                    bh_if(e->match.row & WAS_PLANTED, BH_F_PLANTED);
  if (e->match.row || age_ns <= 0 || !loop.table->overflowed) {
    return noted | bh_if(noted || age_ns > 0, BH_F_NEW_PROGRAM);
  }
  return BH_F_NEW_PROGRAM | BH_F_GUESSED | BH_F_PLANTED |
         bh_if(runs_image(box) && (match_text(e, BH_S_SYSTEM, which) & BH_M_SYSTEM), BH_F_DROPPED);
}

#endif
