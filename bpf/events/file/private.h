// Files on the host's filesystems that are nobody's but the sandbox's: temporary files with no
// name, and the semaphores and shared memory that it makes in /dev/shm.
#ifndef BULKHEAD_EVENTS_FILE_PRIVATE_H
#define BULKHEAD_EVENTS_FILE_PRIVATE_H

#include "lib/match.h"
#include "lib/path.h"

enum { SHM_PREFIX_BYTES = sizeof("/dev/shm/") - 1 };

// O_TMPFILE gives a file an entry that is in no folder, called # and its inode's number.
INLINE bool is_unnamed(const struct dentry *dentry, u32 operation) {
  return !READ(dentry, d_hash.pprev) && (u8)short_name(dentry) == '#' &&
         (READ(dentry, d_inode, i_nlink) == 0 || operation == BH_OP_link);
}

// A search of the files that the sandbox has made, for an entry that equals `wanted` under `mask`,
// or that equals `unnumbered`.
struct made_search {
  u64 wanted;
  u64 mask;
  u64 unnumbered;
  u64 found;
};

// Leaves 0 at a slash.
static long shm_name_step(u32 index, struct event **given) {
  struct event *e = *given;
  const u8 byte = *text_at(e, e->match.from + index);
  e->match.state = byte == '/' ? 0 : bh_hash_byte(e->match.state, byte);
  return byte == '/' ? STOP : CONTINUE;
}

// A hash of the file's name, or 0 if it is not right in /dev/shm.
INLINE u32 shm_name(struct event *e) {
  const struct bh_span *path = span_of(e, BH_T_HOST_PATH);
  u64 start = 0;
  __builtin_memcpy(&start, text_at(e, path->at), sizeof(start));
  if (path->length <= SHM_PREFIX_BYTES || start != WORD("/dev/shm") ||
      *text_at(e, path->at + SHM_PREFIX_BYTES - 1) != '/') {
    return 0;
  }
  e->match.from = path->at + SHM_PREFIX_BYTES;
  e->match.state = BH_HASH_SEED;
  repeat(path->length - SHM_PREFIX_BYTES, shm_name_step, e);
  return e->match.state ? (u32)e->match.state | 1 : 0;
}

struct searching_made {
  struct made_search *search;
  const struct belongings *belongings;
};

static long object_step(u32 index, struct searching_made *loop) {
  struct made_search *search = loop->search;
  const u64 entry = loop->belongings->objects[masked(index, OBJECTS_KEPT - 1)];
  search->found = (entry & search->mask) == search->wanted || entry == search->unnumbered;
  return search->found ? STOP : CONTINUE;
}

// Only the latest are remembered. tmpfs numbers its files in order, so one of the forgotten is told
// by its number and its owner.
INLINE bool has_made(struct made_search *search, const struct event *e, u32 name,
                     const struct inode *inode) {
  struct searching_made loop = {.search = search, .belongings = belongings_of(e->head.sandbox_id)};
  if (!loop.belongings) {
    return false;
  }
  const u32 number = READ(inode, i_ino);
  const u32 made = loop.belongings->objects_made;
  search->mask = inode ? ~0ULL << 32 : ~0U;
  search->wanted = inode ? (u64)number << 32 : name;
  search->unnumbered =
      inode && READ(inode, i_size) == 0 ? name : ~0ULL; // noted before it had a number
  search->found = 0;
  LOOP(at_most(made, OBJECTS_KEPT), object_step, &loop);
  return search->found ||
         (made > OBJECTS_KEPT &&
          (!inode || (number >= loop.belongings->first_inode &&
                      number <= loop.belongings->last_forgotten_inode &&
                      READ(inode, i_uid.val) == READ(current_address(), cred, fsuid.val))));
}

INLINE void note_made(const struct event *e, u32 name, u32 number) {
  struct belongings *own = make_belongings(e->head.sandbox_id);
  if (own) {
    u64 *entry =
        &own->objects[masked(__sync_fetch_and_add(&own->objects_made, 1), OBJECTS_KEPT - 1)];
    const u32 forgotten = __sync_lock_test_and_set(entry, ((u64)number << 32) | name) >> 32;
    own->first_inode = own->first_inode ? own->first_inode : number;
    own->last_forgotten_inode =
        forgotten > own->last_forgotten_inode ? forgotten : own->last_forgotten_inode;
  }
}

// Whether the write just located is to a private file. `address` is its inode, or 0 if the name has
// none yet, or any more.
SHARED u64 private_facts(struct made_search *search, struct event *e, u64 address,
                         bool makes_name) {
  const struct inode *inode = (const struct inode *)address;
  const u32 name = e ? shm_name(e) : 0;
  if (!search || !e || !name || (inode && type_of(inode) != S_IFREG)) {
    return 0;
  }
  const u8 operation = e->head.operation;
  const bool opens = operation == BH_OP_open;
  // Where two of its tasks race to make one, the loser can get here first. The winner then still
  // holds the file open, and empty.
  const bool being_made = !inline_hooks && opens && READ(inode, i_size) == 0 &&
                          READ(inode, i_writecount.counter) > 1 &&
                          !(e->head.of.act.value & O_TRUNC);
  if (!makes_name) {
    return bh_if(being_made || has_made(search, e, name, inode), BH_F_PRIVATE);
  }
  // A rename may replace another's file, which cannot be told afterwards.
  const bool is_file = opens || operation == BH_OP_create || operation == BH_OP_link ||
                       (operation == BH_OP_rename && e->stage != AFTER &&
                        (!inode || has_made(search, e, name, inode)));
  if (is_file && e->head.error == 0) {
    note_made(e, name, READ(inode, i_ino));
  }
  return bh_if(is_file, BH_F_PRIVATE);
}

#endif
