// All state of the kernel half. Each map has a cap; what does not fit is counted in bh_state.lost.
#ifndef BULKHEAD_LIB_MAPS_H
#define BULKHEAD_LIB_MAPS_H

#include "abi/wire.h"
#include "lib/basics.h"

#define MAP(name, map_type, key_type, value_type, entries, flags) \
  struct { \
    __uint(type, BPF_MAP_TYPE_##map_type); \
    __type(key, key_type); \
    __type(value, value_type); \
    __uint(max_entries, entries); \
    __uint(map_flags, flags); \
  } name SEC(".maps")

// An array of maps that the daemon makes, as large as they need to be.
#define MAPS(name, count, map_type, key_type, value_type, entries, flags) \
  struct { \
    __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS); \
    __type(key, u32); \
    __uint(max_entries, count); \
    __array( \
        values, struct { \
          __uint(type, BPF_MAP_TYPE_##map_type); \
          __uint(key_size, sizeof(key_type)); \
          __uint(value_size, sizeof(value_type)); \
          __uint(max_entries, entries); \
          __uint(map_flags, flags); \
        }); \
  } name SEC(".maps")

// A hash map takes room for all that it could hold. So these have a first tier, of that many
// entries for each of its slots, and an annex once there are more.
#define TIERS(name, key_type, value_type, per_slot, flags) \
  MAPS(name, 2, HASH, key_type, value_type, (per_slot) * BH_FIRST_TIER_SLOTS, flags)

struct owner {
  u64 sandbox_id;
  u32 slot;
  u32 made_by_workload;
};

enum { LISTENERS_KEPT = 64, OBJECTS_KEPT = 256, BROUGHT_KEPT = 128, PORT_WORDS = 16 };

// What one sandbox has made. Each has its own, so none can push out another's.
struct belongings {
  u32 listens;
  u32 too_many_listeners;
  u64 ports[PORT_WORDS]; // a bit for each TCP port that it has listened on, modulo their number
  struct {
    u64 sock;
    u64 inode; // tells it from a later socket at the same address
  } listeners[LISTENERS_KEPT];
  u32 objects_made;
  u32 first_inode;
  u32 last_forgotten_inode;
  u32 files_brought;
  u64 objects[OBJECTS_KEPT]; // in /dev/shm: the inode's number, or 0, above the name's hash
  u32 brought[BROUGHT_KEPT]; // hashes of the agents' files that a clone or a launcher made
};

enum { ANSWERS_KEPT = 480, ANSWERED_BYTES = 8192 };

// The addresses that one sandbox's look-ups gave, and their names: two rings, within 16 KiB.
struct answers {
  u32 added;
  u32 bytes_added;
  struct answer {
    u64 address_hash;
    u32 name_hash;
    u32 name_at; // counted as `bytes_added` is: its length, then its text
  } entries[ANSWERS_KEPT];
  u8 names[ANSWERED_BYTES + NAME_BYTES];
};

enum { WRITTEN_KEPT = 4000 };

// The paths that one sandbox has written where programs are run from, within 16 KiB; see written.h.
struct written {
  u32 overflowed;
  u32 entries[WRITTEN_KEPT];
};

// Set by the loader. They belong to these programs, so a start that fails changes none of them.
const volatile __u32 instance = 0;
const volatile __u64 scope_id = 0;
const volatile __u32 scope_level = 0;
const volatile __u32 kills_per_minute = 0;
const volatile __u8 dry_run = 0;
const volatile __u32 ring_bytes = 1;
const volatile __u8 inline_hooks = 0;
const volatile __u8 sees_capability_checks = 0;
const volatile __u8 has_path_hooks = 0;  // security_path_*
const volatile __u8 seccomp_permits = 0; // its function says true for a call that it lets pass
const volatile __u8 module_gates = 0;    // gates are programs of the BPF security module
const volatile __u8 has_last_word = 0;   // and no module after it may refuse an open

// In a section of its own, so that it is a map that can be pinned and yet costs no look-up.
struct bh_state state SEC(".data.state");

MAPS(profiles, 2, ARRAY, u32, struct bh_profile, 1, BPF_F_INNER_MAP); // by bank
MAPS(tables, 2, ARRAY, u32, struct bh_page, 1, BPF_F_INNER_MAP);
MAPS(sandboxes, BH_MAX_SANDBOXES / BH_CHUNK_SLOTS, ARRAY, u32, struct bh_sandbox, BH_CHUNK_SLOTS,
     BPF_F_MMAPABLE);
MAP(labels, TASK_STORAGE, int, struct bh_label, 0, BPF_F_NO_PREALLOC);
// Task storage cannot be made while a preempted task on the CPU is inside its helper. Such a label
// waits here, by task address, until the daemon's next scan moves it.
MAP(stray_labels, HASH, u64, struct bh_label, 8192, BPF_F_NO_PREALLOC);
enum { LABEL_COPIES = 192 }; // one for each hook
MAP(label_copies, PERCPU_ARRAY, u32, struct bh_label, LABEL_COPIES, 0);
TIERS(cgroup_owners, u64, struct owner, 1, 0);
TIERS(root_owners, u64, u64, 1, BPF_F_NO_PREALLOC);
// Keyed by inode number, which the kernel reuses, so it never outgrows the live namespaces.
TIERS(ns_owners, u32, struct owner, 16, BPF_F_NO_PREALLOC);
TIERS(belongings, u64, struct belongings, 1, BPF_F_NO_PREALLOC);
TIERS(answers, u64, struct answers, 1, BPF_F_NO_PREALLOC);
TIERS(written, u64, struct written, 1, BPF_F_NO_PREALLOC);
// From the daemon, for one sandbox: its denied programs, and the exceptions that are for it.
TIERS(sandbox_keys, u64, u8, 8, BPF_F_NO_PREALLOC);
// Three for each sandbox; the daemon keeps to the rest.
TIERS(known_paths, u64, struct bh_known_path, 8, BPF_F_NO_PREALLOC);
MAP(grants, HASH, u64, struct bh_grant, 4096, BPF_F_NO_PREALLOC);
MAP(probe_answers, HASH, struct bh_probe, u8, 256, 0);

struct {
  __uint(type, BPF_MAP_TYPE_QUEUE);
  __type(value, u32);
  __uint(max_entries, BH_MAX_SANDBOXES);
} free_slots SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, 4096);
} events SEC(".maps");

INLINE void *array_item(void *map, u32 index) {
  return bpf_map_lookup_elem(map, &index);
}

INLINE void *inner_item(void *maps, u32 which, u32 index) {
  void *map = array_item(maps, which);
  return map ? array_item(map, index) : NULL;
}

ONE_COPY void *find_entry(void *tiers, const void *key) {
  void *map = array_item(tiers, 0);
  void *found = map ? bpf_map_lookup_elem(map, key) : NULL;
  map = found || state.slots <= BH_FIRST_TIER_SLOTS ? NULL : array_item(tiers, 1);
  return map ? bpf_map_lookup_elem(map, key) : found;
}

// Once there is an annex, new entries go there. Returns 0, or an error.
ONE_COPY long put_entry(void *tiers, const void *key, const void *value, u64 flags) {
  void *map = array_item(tiers, 0);
  if (map && state.slots > BH_FIRST_TIER_SLOTS && !bpf_map_lookup_elem(map, key)) {
    map = array_item(tiers, 1);
  }
  return map ? bpf_map_update_elem(map, key, value, flags) : -ENOENT;
}

// True if it was there.
ONE_COPY bool drop_entry(void *tiers, const void *key) {
  bool dropped = false;
#pragma nounroll
  for (u32 tier = 0; tier < 2; tier++) {
    void *map = array_item(tiers, tier);
    dropped |= map && bpf_map_delete_elem(map, key) == 0;
  }
  return dropped;
}

INLINE u32 bank_of(u64 assignment) {
  return masked(assignment / BH_ASSIGNMENT_BANK, 1);
}

INLINE const struct bh_policy_head *policy_in(u64 assignment) {
  return &state.policies[bank_of(assignment)];
}

// An index that the policy lacks is that of a sandbox which still waits for its profile there.
INLINE const struct bh_profile *find_profile(u64 assignment) {
  void *map = array_item(&profiles, bank_of(assignment));
  const struct bh_profile *profile =
      map ? array_item(map, assignment & BH_ASSIGNMENT_PROFILE) : NULL;
  return profile || !map ? profile : array_item(map, 0);
}

ONE_COPY const struct bh_profile *profile_in(u64 assignment) {
  return find_profile(assignment);
}

SHARED u32 flags_of_profile(u64 assignment) {
  const struct bh_profile *profile = find_profile(assignment);
  return profile ? profile->flags : 0;
}

INLINE struct belongings *belongings_of(u64 id) {
  return find_entry(&belongings, &id);
}

INLINE struct belongings *make_belongings(u64 id) {
  static const struct belongings none = {};
  put_entry(&belongings, &id, &none, BPF_NOEXIST);
  return belongings_of(id);
}

INLINE struct bh_known_path *known_path(u64 owner, enum bh_path_role role) {
  const u64 key = bh_path_key(owner, role);
  return find_entry(&known_paths, &key);
}

INLINE void forget_path(u64 owner, enum bh_path_role role) {
  const u64 key = bh_path_key(owner, role);
  drop_entry(&known_paths, &key);
}

INLINE struct bh_sandbox *slot_at(u32 slot) {
  return inner_item(&sandboxes, slot / BH_CHUNK_SLOTS, slot % BH_CHUNK_SLOTS);
}

ONE_COPY struct bh_sandbox *sandbox_at(u32 slot, u64 id) {
  struct bh_sandbox *box = slot_at(slot);
  return box && id != 0 && box->id == id ? box : NULL;
}

INLINE struct bh_sandbox *sandbox_of(const struct bh_label *label) {
  return sandbox_at(label->slot, label->sandbox_id);
}

INLINE bool is_dismissed(const struct bh_sandbox *box) {
  return box->assignment & BH_ASSIGNMENT_DISMISSED;
}

INLINE bool is_container(const struct bh_sandbox *box) {
  return box->identity.kind == BH_CONTAINER || box->identity.runtime == BH_RUNTIME_OCI;
}

INLINE bool runs_whole_system(const struct bh_sandbox *box) {
  return box->identity.runtime == BH_RUNTIME_LXC || box->identity.runtime == BH_RUNTIME_NSPAWN;
}

// A container with an image that is meant to stay as it is.
INLINE bool runs_image(const struct bh_sandbox *box) {
  return is_container(box) && !runs_whole_system(box);
}

INLINE u64 assignment_of(const struct bh_sandbox *box) {
  return *(const volatile u64 *)&box->assignment;
}

INLINE void count_loss(enum bh_loss cause) {
  __sync_fetch_and_add(&state.lost[cause], 1);
}

#endif
