// What is kept with each of a sandbox's IP sockets. Cgroup programs load under both hook sets, but
// have no task storage and cannot signal; and a packet may leave when its sender is not running.
#ifndef BULKHEAD_EVENTS_PACKET_FLOW_H
#define BULKHEAD_EVENTS_PACKET_FLOW_H

#include "abi/reader/read.h"
#include "events/network/destination.h"

enum { DROP = 0, PASS = 1 };

struct flow {
  u64 sandbox_id;
  u64 facts;
  u64 sock;
  u32 slot;
  u32 probe; // the instance whose self-test it belongs to
  u32 thread;
  u32 uid;
  u32 gid;
  u32 unused;
  struct bh_process process;
  // From here on, each connect starts afresh.
  u64 last_name;
  u32 sent;  // the sequence number up to which bytes have been counted
  u32 heard; // likewise, for answers that have been read
  u8 has_sent;
  u8 has_heard;
  u8 is_read;     // names are still looked for in what it sends
  u8 is_refused;  // nothing more leaves; a listener hears nothing
  u8 is_unjudged; // connected, and no datagram has shown that it was meant
  u8 is_inside;   // its peer is the sandbox's own
  u8 is_forged;   // the sandbox has sent it something from port 53
  u8 is_guarded;  // when it connected or last sent, a name could have been refused
  u8 is_timed;    // see connection.h
};

// A reader between two segments. Few connections need one.
struct saved_reader {
  u64 words[(__builtin_offsetof(struct bh_reader, name) + BH_HOST_BYTES + 1) / 8];
};

// A connection that a listener accepts is the listener's sandbox's.
MAP(flows, SK_STORAGE, int, struct flow, 0, BPF_F_NO_PREALLOC | BPF_F_CLONE);
MAP(sent_readers, SK_STORAGE, int, struct saved_reader, 0, BPF_F_NO_PREALLOC);
MAP(heard_readers, SK_STORAGE, int, struct saved_reader, 0, BPF_F_NO_PREALLOC);

// Makes the socket the current task's, whose label is at that address.
SHARED int claim_flow(struct flow *flow, u64 label) {
  const struct task_struct *task = current_address();
  if (!flow) {
    return 0;
  }
  const u8 phase = FIELD_OF_LABEL(label, phase);
  flow->sandbox_id = FIELD_OF_LABEL(label, sandbox_id);
  flow->slot = FIELD_OF_LABEL(label, slot);
  flow->probe = phase >= BH_PROBE ? FIELD_OF_LABEL(label, entry_id) : 0;
  const struct bh_sandbox *box = sandbox_at(flow->slot, flow->sandbox_id);
  const bool in_setup =
      phase == BH_SETUP && !has_entry_started(FIELD_OF_LABEL(label, entry_id), box);
  flow->facts =
      bh_if(in_setup, BH_F_SETUP) | bh_if(FIELD_OF_LABEL(label, unconfined), BH_F_UNCONFINED);
  flow->thread = READ(task, pid);
  flow->uid = READ(task, real_cred, euid.val);
  flow->gid = READ(task, real_cred, gid.val);
  describe_process(&flow->process, (u64)task);
  return 0;
}

// The socket's flow, made if need be, if the current task is a sandbox's. The socket's owner stays,
// unless it is `taken`.
INLINE struct flow *own_flow(void *socket, bool taken) {
  const u64 label = bpf_get_current_task_btf()->bpf_storage || state.strays
                        ? label_address(bpf_get_current_task())
                        : 0;
  if (!label || (!FIELD_OF_LABEL(label, sandbox_id) && FIELD_OF_LABEL(label, phase) < BH_PROBE)) {
    return NULL;
  }
  struct flow *flow = bpf_sk_storage_get(&flows, socket, 0, BPF_SK_STORAGE_GET_F_CREATE);
  if (!flow) {
    count_loss(BH_LOST_SOCKET);
  } else if (taken || flow->sandbox_id != FIELD_OF_LABEL(label, sandbox_id) || flow->facts) {
    claim_flow(flow, label);
  }
  return flow;
}

// Notes the socket's address, which a global function can take.
INLINE void note_socket(struct flow *flow, const void *socket) {
  flow->sock = (u64)socket;
  asm volatile("" ::: "memory");
}

// The sandbox to judge for, or null.
INLINE struct bh_sandbox *admit_flow(const struct flow *flow, const struct bh_probe *reply) {
  if (flow && flow->probe == instance) {
    bpf_map_update_elem(&probe_answers, reply, reply, BPF_ANY);
  }
  struct bh_sandbox *box = flow && in_charge() ? sandbox_at(flow->slot, flow->sandbox_id) : NULL;
  return box && !is_dismissed(box) ? box : NULL;
}

// Whether a packet that breaks the profile's names would be dropped. Only then may one be held
// back, or dropped because it cannot be judged.
SHARED bool enforces_names(u64 assignment, u32 kind) {
  const struct bh_profile *profile = profile_in(assignment);
  if (!profile) {
    return false;
  }
  const u32 lists =
      BH_P_LISTS_NAMES | (kind == BH_DNS ? BH_P_LISTS_DNS | BH_P_DENIES_DNS : BH_P_DENIES_NAMES);
  return !only_watches(profile, assignment) && (profile->flags & lists) &&
         (profile->denies[at_most(kind, BH_KINDS - 1)] & (BH_V_NOT_ALLOWED | BH_V_DENIED));
}

INLINE struct work *claim_for_flow(const struct bh_sandbox *box) {
  struct work *w = array_item(&work_pool, claim_pooled_index());
  if (w) {
    w->event.assignment = assignment_of(box);
  }
  return w;
}

// One packet can raise several events, all under the policy of its claim.
SHARED int start_flow_event(struct event *e, const struct flow *flow, u32 kind, u32 operation) {
  if (!e || !flow) {
    return 0;
  }
  __builtin_memset(&e->head, 0, sizeof(e->head));
  e->evidence = (struct bh_evidence){.facts = flow->facts, .kind = kind};
  e->text_used = 0;
  e->stage = CAN_DENY;
  e->head.operation = operation;
  e->head.slot = flow->slot;
  e->head.sandbox_id = flow->sandbox_id;
  e->head.outcome_known = 1;
  e->task = bpf_get_current_task();
  e->has_arguments = sandbox_id_of(e->task) != flow->sandbox_id;
  if (e->has_arguments) {
    e->task = 0;
    e->head.process = flow->process;
    e->head.tid = flow->thread;
    e->head.uid = flow->uid;
    e->head.gid = flow->gid;
    e->head.cut = 1 << BH_T_EXE | 1 << BH_T_PARENT_EXE | 1 << BH_T_ARGS | 1 << BH_T_FOLDER |
                  1 << BH_T_ANCESTORS;
  }
  return 0;
}

// True if it is blocked. A kill lands at the task's next hook, or comes from the daemon.
SHARED bool conclude_flow_event(struct event *e) {
  struct bh_sandbox *box = e ? sandbox_at(e->head.slot, e->head.sandbox_id) : NULL;
  return e && box && (settle(e, box) & DENY);
}

// The verifier must see exactly what a cgroup program returns.
INLINE int pass_unless(bool refused) {
  if (refused) {
    asm volatile("");
    return DROP;
  }
  return PASS;
}

#endif
