// The compiled policy. Every list of paths, addresses or cgroups becomes an automaton over bytes,
// so a look-up costs the length of its subject, whatever the number of profiles and rules.
#ifndef BULKHEAD_ABI_POLICY_H
#define BULKHEAD_ABI_POLICY_H

#include <linux/types.h>

#include "abi/exceptions.h"
#include "abi/table.h"
#include "abi/vocabulary.h"

#define BH_MAX_PROFILES 4096
#define BH_LOOKED_UP '?'
#define BH_HASH_SEED 0xcbf29ce484222325ULL

enum bh_subject {
  BH_S_WRITE,         // host path
  BH_S_WRITE_VIEW,    // path as the sandbox sees it
  BH_S_READ,          // host path
  BH_S_VOLUME,        // host path of a mount's root
  BH_S_EXEC,          // path as the sandbox sees it
  BH_S_SOCKET,        // host path, or @name
  BH_S_INET,          // 32 hex digits of IPv6 or mapped address, then 4 of port
  BH_S_CAPABILITY,    // 2 hex digits
  BH_S_ANCHORED,      // a byte from bh_anchor_byte(), then what lies below $WORKSPACE or ~
  BH_S_CGROUP,        // path from the v2 root; see choice.h
  BH_S_RESERVED,      // likewise
  BH_S_LAUNCHER,      // path of a program
  BH_S_UID,           // 8 hex digits
  BH_S_SHAPE,         // path from the v2 root; the mark is the runtime that names cgroups that way
  BH_S_PROGRAM,       // path of a program or script
  BH_S_AGENT_FILE,    // host path
  BH_S_AGENT_PROGRAM, // path of a program; or its arguments, with a zero before and after each
  BH_S_NAME,          // BH_LOOKED_UP, or 4 hex digits of port; then a host's name, backwards
  BH_S_LISTEN,        // as BH_S_INET
  BH_S_WATCHED,       // either path of a file; the marks are BH_P_WATCHES_*
  BH_S_SYSTEM,        // path as the sandbox sees it
  BH_S_SESSION,       // an entry of the environment
  BH_S_EXCEPTED,      // see exceptions.h
  BH_SUBJECTS,
};

// A subject has three automata, so that no profile's patterns multiply the states of another's, and
// no wildcard those of plain paths. They are run in this order.
enum bh_part {
  BH_OWN_PLAIN, // the profile's entries
  BH_OWN_WILD,  // those of them that have a wildcard before their end
  BH_SHARED,    // the lists and the rules
  BH_PARTS,
};

struct bh_states {
  __u32 of[BH_PARTS];
};

struct bh_own {
  __u32 starts[BH_SHARED];
  __u32 unless_allowed; // marks that hold unless an allow entry matches
};

struct bh_shared {
  __u32 start;
  __u32 plain_row; // for a text that matches no pattern
};

// What the parts have said of a text so far.
struct bh_tally {
  __u32 marks;
  __u32 level; // 0, or one more than the specificity of the closest allow entry
  __u32 unless_allowed;
  __u32 rule_class;
};

// The row of a profile's own part holds its marks and its level.
BH_INLINE void bh_tally_own(struct bh_tally *tally, const struct bh_page *page, __u32 row) {
  const __u32 level = bh_word(page, row, 1);
  tally->marks |= bh_word(page, row, 0);
  tally->level = level > tally->level ? level : tally->level;
}

// That of the shared part holds a number of classes, the rules' marks for each, and then the lists'
// marks for each level: some yield to an allow entry that is as specific.
BH_INLINE void bh_tally_shared(struct bh_tally *tally, const struct bh_page *page, __u32 row) {
  const __u32 classes = bh_word(page, row, 0);
  tally->marks |= bh_word(page, row, 1 + classes + tally->level);
  if (tally->rule_class - 1 < classes) {
    tally->marks |= bh_word(page, row, tally->rule_class);
  }
}

BH_INLINE __u32 bh_marks_of(const struct bh_tally *tally) {
  return tally->marks | (tally->level == 0 ? tally->unless_allowed : 0);
}

enum bh_profile_flag {
  BH_P_DENIES_WRITE = 1 << 0,
  BH_P_DENIES_EXEC = 1 << 1,
  BH_P_LISTS_DNS = 1 << 2,
  BH_P_NEEDS_METADATA = 1 << 3, // selected by name, image or label, which only userspace knows
  BH_P_SUPERVISOR = 1 << 4,
  BH_P_DENIES_READ = 1 << 5,
  BH_P_USES_WORKSPACE = 1 << 6,
  BH_P_USES_HOME = 1 << 7,
  BH_P_BY_PROGRAM = 1 << 8,
  BH_P_DRY_RUN = 1 << 9,
  BH_P_LISTS_NAMES = 1 << 10, // in allow.connect
  BH_P_DENIES_NAMES = 1 << 11,
  BH_P_DENIES_CONNECT = 1 << 12,
  BH_P_DENIES_DNS = 1 << 13,
  BH_P_GATES_CONNECT = 1 << 14, // some rule refuses some connect
  BH_P_IN_HASTE =
      1 << 15, // the engine may freeze or kill for a connect, so none awaits its outcome
  BH_P_WATCHES_READS = 1 << 16,  // some rule is about ordinary reads
  BH_P_WATCHES_WRITES = 1 << 17, // or about writes to own storage
  BH_P_LISTS_EXEC = 1 << 18,
  BH_P_LISTS_WRITES = 1 << 19,
  BH_P_MAKES_SANDBOXES = 1 << 20, // of the cgroups that it matches
  BH_P_GATES_EXEC = 1 << 21,      // some rule refuses some program of an ordinary workload
};

struct bh_profile {
  __u64 name_hash;        // keeps the profile's index across reloads and restarts
  __u64 denies[BH_KINDS]; // verdicts that block, freeze or kill
  __u64 kills[BH_KINDS];
  __u32 forks_per_second; // 0: judge growth instead
  __u32 runtimes;         // one bit for each runtime that it matches
  __u32 flags;
  __u16 order;      // its place among those that are tried; BH_MAX_PROFILES for `default`
  __u16 rule_class; // from 1; the same for profiles under which the same targets are enforced
  struct bh_own own[BH_SUBJECTS];
  struct bh_excepted excepted;
};

// The rest of a policy is an array of profiles by index, where 0 is `default`, and the table.
struct bh_policy_head {
  __u64 urgent_kinds;   // kinds that some rule may alert on without a violation
  __u64 enforced_kinds; // those on which some rule does more than alert
  __u32 profile_flags;  // of all profiles together
  __u32 has_sessions;
  __u32 while_down; // one more than the index of that profile, or 0
  struct bh_shared shared[BH_SUBJECTS];
  struct bh_exceptions exceptions;
};

BH_INLINE __u64 bh_hash_byte(__u64 hash, __u8 byte) {
  return (hash ^ byte) * 0x100000001b3ULL;
}

BH_INLINE __u64 bh_mix(__u64 hash, __u64 value) {
  const __u64 mixed = (hash ^ value) * 0x9e3779b97f4a7c15ULL;
  return mixed ^ (mixed >> 29);
}

#endif
