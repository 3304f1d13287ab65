// Everything that crosses between the BPF programs and the daemon. Never stored: traces hold
// protobuf records. Pinned maps outlive an upgrade, so a change of layout bumps BH_WIRE_VERSION.
// A new kind of event needs no bump: the number of kinds is part of the pins' name.
#ifndef BULKHEAD_ABI_WIRE_H
#define BULKHEAD_ABI_WIRE_H

#include "abi/anchors.h"

#define BH_WIRE_VERSION 8
#define BH_MAX_SANDBOXES 32768
// The daemon adds slots for sandboxes a chunk at a time. Past the first tier it gives each table
// about sandboxes an annex.
#define BH_CHUNK_SLOTS 512
#define BH_FIRST_TIER_SLOTS 2048
#define BH_WORK_TRIED 14 // of the pool of working memory; each CPU starts two further on
#define BH_MAX_CGROUP_DEPTH 32
#define BH_TEXT_BYTES 32768
#define BH_STARTED_ENTRIES 16
#define BH_REPEAT_SLOTS 8
#define BH_REFUSED_THREADS 8
#define BH_RATE_BUCKETS 10
#define BH_NS_PER_SECOND 1000000000ULL

enum bh_message_type {
  BH_MSG_EVENT = 1,
  BH_MSG_SANDBOX,
  BH_MSG_REPEAT,
  BH_MSG_QUESTION,
  BH_MSG_SCRIPT,
  BH_MSG_OUTCOME,
};

enum bh_text {
  BH_T_EXE,
  BH_T_PARENT_EXE,
  BH_T_TARGET_EXE,
  BH_T_ARGS,
  BH_T_PATH,      // as the sandbox sees it; for a sandbox, its cgroup
  BH_T_HOST_PATH, // for a sandbox, its workspace
  BH_T_DETAIL,    // filesystem type, namespace type, or a host's name; a sandbox's variables
  BH_T_SOURCE,    // what is mounted or linked to, or the name that a program was called by
  BH_T_FOLDER,    // the working directory
  BH_T_ANCESTORS, // each ends with a zero
  BH_T_HOST_EXE,  // where a program that starts under another root is on the host
  BH_T_WORK,      // the daemon reads only whether it was cut, as an ancestor's
  BH_TEXTS,
};

enum bh_change { BH_CREATED, BH_UPDATED, BH_WORKLOAD_STARTED, BH_ENDED };

enum bh_namespace {
  BH_NS_MNT,
  BH_NS_PID,
  BH_NS_NET,
  BH_NS_IPC,
  BH_NS_UTS,
  BH_NS_USER,
  BH_NS_CGROUP,
  BH_NS_TIME,
  BH_NAMESPACES,
};

enum bh_loss {
  BH_LOST_WORK,
  BH_LOST_LABEL,
  BH_LOST_SLOT,
  BH_LOST_LIFECYCLE,
  BH_LOST_NAMESPACE,
  BH_LOST_PATH,
  BH_LOST_NOTICE,
  BH_LOST_SOCKET,
  BH_LOST_ORPHAN,
  BH_LOST_WRITTEN,
  BH_LOST_VARIABLE,
  BH_LOSSES,
};

// What a sandbox's lost events are counted under: their kind, and these as well.
enum { BH_LOST_BLOCKS = BH_KINDS, BH_LOST_KILLS, BH_LOST_COUNTS };

struct bh_span {
  __u16 at;
  __u16 length;
};

struct bh_process {
  __u64 start_ns;
  __u32 pid;
  __u32 vpid;
  char name[16];
};

// A program's file, as it was when it was executed.
struct bh_program {
  __u64 key; // the same only for the same contents
  __u64 inode;
  __u64 size_bytes;
  __u64 changed_ns; // wall clock
};

struct bh_identity {
  __u64 cgroup_id;
  __u64 start_ns;
  __u64 capabilities;    // permitted or bounding, of the first workload
  __u32 host_namespaces; // one bit for each bh_namespace shared with the host
  __u32 uid;
  __u32 main_pid;
  __u8 kind;
  __u8 runtime;
  __u8 adopted;
  __u8 reused; // its cgroup still held an earlier sandbox's processes
  __u32 safeguards;
  __u32 unused;
};

struct bh_totals {
  __u64 forks;
  __u64 execs;
  __u64 cpu_ns;        // of tasks that have exited
  __u64 written_bytes; // likewise
  __u64 peak_tasks;
  __u64 sent_bytes;
};

// The head of BH_MSG_EVENT and BH_MSG_SANDBOX. The texts follow it.
struct bh_event {
  __u32 type;
  __u32 slot;
  __u64 sandbox_id;
  __u64 time_ns; // boot clock
  __u64 act;     // key under which repeats of this event are counted
  __u64 profile; // its name hash; 0 while that is not settled
  __u16 bank;    // of the policy that judged it
  __u16 cut;     // one bit for each text that is only the start of the real one
  __s32 error;
  __u64 facts;
  __u8 kind;
  __u8 operation; // bh_operation, or bh_change
  __u8 enforced;
  __u8 outcome_known;
  __u32 tid;
  __u32 uid;
  __u32 gid;
  struct bh_process process;
  struct bh_process parent;
  union {
    struct {
      struct bh_process target;
      __u64 value; // flags, signal, capability, exit status, port, namespace, fork count, command
      __u8 address[16];
      __u16 places[2][BH_ANCHORS]; // of its path, and of a script; see anchors.h
      __u8 proxy[16];
      __u32 proxy_port;
      __u32 awaited;   // the inode of a socket whose BH_MSG_OUTCOME is to come
      __u32 execution; // see bh_label
      __u32 parent_execution;
      struct bh_program program;
    } act;
    struct {
      struct bh_identity identity;
      struct bh_totals totals;
    } sandbox;
  } of;
  struct bh_span texts[BH_TEXTS];
};

// A repeat word is the act's key in the high bits and a count in the low ones.
#define BH_REPEAT_COUNT_MASK 0xffffffULL

struct bh_repeat {
  __u32 type;
  __u32 slot;
  __u64 sandbox_id;
  __u64 word;
};

// How a TCP connect ended, some time after the call. An error of -1: the caller gave it up.
struct bh_outcome {
  __u32 type;
  __u32 socket;
  __s32 error;
};

// BH_MSG_QUESTION: `bulkhead why` has given its thread this name, and a ticket in the same call.
// BH_MSG_SCRIPT: a process of the host runs a script by a link that the kernel half cannot read.
#define BH_QUESTION_NAME "bulkhd?"
#define BH_UNWATCHED_SANDBOX (~0ULL)

struct bh_notice {
  __u32 type;
  __u32 uid;
  __u64 sandbox_id; // 0 for the host
  __u64 ticket[2];
  __u32 pid;
  __u32 unused;
};

// A path that outlasts an event, under the key of whose it is.
#define BH_KNOWN_PATH_BYTES 1024

struct bh_known_path {
  __u32 length;
  __u8 text[BH_KNOWN_PATH_BYTES];
};

enum bh_path_role {
  BH_WORKSPACE_OF_SANDBOX,
  BH_PROGRAM_OF_SANDBOX,
  BH_HOME_OF_USER,
  BH_PROGRAM_OF_PROCESS, // by bh_process_key(): the daemon's finding, for the next scan
  BH_SESSION_OF_SANDBOX, // NAME=value, each with a zero after it
};

BH_INLINE __u64 bh_path_key(__u64 owner, __u32 role) {
  return (owner << 3) | role;
}

// /proc gives a process's start in hundredths of a second.
BH_INLINE __u64 bh_process_key(__u32 pid, __u64 start_ticks) {
  return (start_ticks << 22) | pid;
}

struct bh_grant {
  __u64 until_ns;
  __u64 verdicts; // the most that the act may break
};

// `target` is a hash, from the state's seed, of the act's path, or of its address or name and port.
// A name is under BH_DNS, with this port if the grant is for looking it up and going there.
#define BH_EVERY_PORT 0x10000

BH_INLINE __u64 bh_grant_key(__u64 sandbox_id, __u32 kind, __u64 target) {
  return bh_mix(bh_mix(target, sandbox_id), kind);
}

// The key under which a hook answers the self-test: its name, or this and its entry point's number.
#define BH_ENTRY_PROBE '#'

struct bh_probe {
  char hook[48];
};

// One row of the task census.
struct bh_task {
  __u64 sandbox_id;
  __u64 cpu_ns;
  __u64 written_bytes;
  __u64 setup_since_ns; // 0 for a workload
  struct bh_process process;
  __u32 tid;
  __u32 parent_pid;
};

// `assignment` holds the id, so that a late write from the daemon cannot reach the slot's next
// user. It holds the policy's bank beside the profile, so that one read gives a pair that belongs
// together, and a reload moves each sandbox over in one step.
#define BH_ASSIGNMENT_ID_SHIFT 18
#define BH_ASSIGNMENT_PROFILE (BH_MAX_PROFILES - 1ULL)
#define BH_ASSIGNMENT_PENDING 0x1000ULL
#define BH_ASSIGNMENT_DISMISSED 0x2000ULL // a supervisor: its tasks count as the host's
#define BH_ASSIGNMENT_DOOMED 0x4000ULL
#define BH_ASSIGNMENT_UNSURE 0x8000ULL // its names were never found: it may be blocked, not killed
#define BH_ASSIGNMENT_BANK 0x10000ULL
#define BH_ASSIGNMENT_WHILE_DOWN 0x20000ULL // pending, and meanwhile held to `while_down`

// For a sandbox that must follow the policy to its other bank before it has a profile there.
BH_INLINE __u64 bh_left_behind(__u64 assignment) {
  return ((assignment ^ BH_ASSIGNMENT_BANK) | BH_ASSIGNMENT_PENDING) & ~BH_ASSIGNMENT_WHILE_DOWN;
}

// A resolver library tries again at once, and then with its search domains. That is one act.
struct bh_refused_query {
  __u64 time_ns;
  __u64 name_hash;
  __u32 thread;
  __u16 length;
  __u8 retries;
  __u8 wants_reply; // see events/packet/detour.h
};

struct bh_sandbox {
  __u64 id; // 0 while the slot is free
  __u64 assignment;
  __u64 cgroup;      // its address
  __u64 seen_cpu_ns; // of that, at the last scan for activity
  __u64 root_dentry; // of a container's own root filesystem
  __u64 view_dentry; // the root that the workload was given
  __s64 tasks;
  __s64 processes;
  __u32 cgroup_level;
  __u32 mnt_ns;
  __u32 userns_level;
  __u32 moves; // renames so far; cached verdicts depend on it
  __u8 started;
  __u8 main_exited;
  __u8 can_forge;       // it has had a raw socket, so no answer that it gets is believed
  __u8 lost_namespaces; // some that it made are not on record
  __u32 announced;      // to which instance of the daemon
  __u32 namespaces;     // entries that it has added while their table was crowded
  __u32 entries_started;
  __u32 grants;    // set by the daemon once it has had one
  __u32 questions; // a bucket, as below
  __u32 has_seccomp;
  __u32 knows_workspace;
  __u32 lost_answers;
  __u32 refused_threads[BH_REFUSED_THREADS]; // whose connect a cgroup hook has reported
  struct bh_refused_query refused_query;
  // The low halves of the ids of its first entry, and of the latest to start a workload.
  __u32 started_entries[BH_STARTED_ENTRIES];
  struct bh_identity identity;
  struct bh_totals totals;
  __u64 last_storm_ns;
  __u64 repeats[BH_REPEAT_SLOTS];
  // Each bucket holds the low bits of its time in the high half and a count in the low half.
  __u32 forks[BH_RATE_BUCKETS];
  __u32 fewest_processes[BH_RATE_BUCKETS];
  __u32 allowance[BH_KINDS][2];
  // From here on the slot is not cleared for its next user: the daemon takes the counts.
  __u32 lost[BH_LOST_COUNTS];
  __u64 lost_end_id; // the last sandbox here whose end could not be reported, and when that was
  __u64 lost_end_ns;
};

struct bh_state {
  __u32 doomed;  // sandboxes that are being killed
  __u32 probing; // a self-test is running
  __u64
      deferred_opens; // tasks whose open waits for its result; others skip the hook that brings it
  __u64 strays;       // labels that are not in task storage
  __u32 instance;     // of the programs in charge; others stand by during an upgrade
  __u32 bank;         // of the policy that new sandboxes get
  __u32 generation;
  __u32 dozing;      // the daemon is not ticking, so any event must wake it
  __u64 kill_window; // the second at which it opened, then the kills in it
  __u64 next_id;
  __u64 seed;
  __u32 slots;
  __u32 namespace_room;
  __u32 namespaces; // on record
  __u32 label_map_id;
  __u32 sensor_pid;
  __u16 sensor_is_down;
  __u16 sensor_is_contained;
  __u32 adopted;   // tasks labelled by the scan in progress
  __u32 repairing; // the scan only copies labels from relatives
  __u64 sensor_start_ns;
  __u64 sensor_cgroups[BH_MAX_CGROUP_DEPTH];
  __u64 host_mnt_ns;
  __u64 host_root_mount;
  __u64 host_root_dentry;
  __u32 host_namespaces[BH_NAMESPACES];
  __u64 lost[BH_LOSSES];
  __u64 rescans_wanted; // some tasks lack the label that they should have
  __u64 events_lost;    // over all sandboxes: tells the daemon to collect their counts
  __u64 moves_lost;     // of those, renames and links
  __u64 lost_end_ns;    // the latest of any slot
  __u64 blocks;         // all that the kernel has done, to check the records against
  __u64 kills;
  __u64 wall_clock_ns;                   // how far it is ahead of the boot clock
  __u32 notices[64];                     // buckets for the host's users
  __u64 have_run[BH_MAX_SANDBOXES / 64]; // by slot, since the daemon last took these
  struct bh_policy_head policies[2];     // by bank
};

enum bh_phase {
  BH_CANDIDATE, // placed in an empty cgroup; a container if it goes on to build one
  BH_SETUP,
  BH_WORKLOAD,
  BH_PROBE,         // the self-test: hooks answer it and do nothing else
  BH_PROBE_DENYING, // likewise, and gates refuse it
};

// The system call being judged.
struct bh_call {
  __u64 args[6];
  __s64 result;
  __u32 number;
  __u8 id;
  __u8 compat; // by the 32-bit entry
  __u8 narrow; // with 32-bit pointers, by whichever entry
  __u8 unused;
};

// A file, as kernel addresses that are only ever read through bpf_probe_read_kernel.
struct bh_place {
  __u64 mount;
  __u64 dentry;
};

// What the short cuts need of an open file.
struct bh_opened {
  struct bh_place place;
  __u64 folder_key; // the mount, and the folder's address and name
  __u64 file_key;
  __u64 file;
  __u32 flags;
  __u16 writes;
  __u16 created;
};

struct bh_label {
  __u64 sandbox_id;
  __u32 slot;
  __u8 phase;
  __u8 is_wall; // runs a virtual machine monitor
  __u8 is_loader;
  __u8 first_entry;
  __u64 entry_id; // shared by the tasks that one launch or `exec` brought in; a probe's instance
  __u64 entry_ns;
  __u64 entry_root;
  __u64 launcher_size;
  __u64 program; // inode
  __u32 mnt_ns;  // the one that it was given
  __u32 self_ns; // the last namespace that it opened through /proc/self
  __u32 roles;   // the bh_agent_marks that its program has earned
  __u32 command; // the pid of the agent's shell that it descends from, in a process sandbox
  __u32 unconfined;
  __u32 guard_off; // it has been reported, for this process or one above
  __u32 execution; // which of the sandbox's execs, from 1, gave it its program and arguments
  __u32 is_new;    // BH_F_NEW_PROGRAM holds for that
  struct bh_program file;
  // From here on nothing is inherited.
  __u32 counted;
  __u8 is_process;
  __u8 has_executed;
  __u8 mount_reported;
  __u8 cgroup_reported;
  __u8 checked; // what the capability check of the call in progress said
  __u8 has_script;
  __u8 deferred;
  __u32 denied_call;
  __u64 denied_ns;
  __u64 opening;       // the dentry that is being opened with O_TRUNC
  __u64 stray_address; // its own, if it is not in task storage
  __u64 scalar;
  struct bh_place place;
  struct bh_place second_place;
  struct bh_opened opened; // while it is judged, or `deferred`
  struct bh_call call;
  union { // what the gate in progress was given
    __u64 args[6];
    struct bh_opened opened;
  } gate;
};

// Takes one kill from the cap that the kernel and the daemon share. Returns 0 once it is spent.
BH_INLINE int bh_take_kill(struct bh_state *state, __u32 per_minute, __u64 now_ns) {
  const __u64 second = now_ns / BH_NS_PER_SECOND;
  const __u64 window = *(volatile __u64 *)&state->kill_window;
  if (per_minute == 0) {
    return 1;
  }
  if (second >= (window >> 32) + 60) {
    __sync_val_compare_and_swap(&state->kill_window, window, second << 32);
  }
  return (__u32)__sync_fetch_and_add(&state->kill_window, 1) < per_minute ? 1 : 0;
}

#endif
