// Sends an event to the daemon. It is delivered, counted as a repeat, or counted as lost against
// its sandbox.
#ifndef BULKHEAD_LIB_DELIVER_H
#define BULKHEAD_LIB_DELIVER_H

#include "lib/context.h"

// Events of one kind per sandbox per second, by how full the ring is. Past three quarters only
// the first few violations of each kind get in, and the last eighth is kept for kills.
enum {
  VIOLATIONS_WHEN_CALM = 1000,
  OTHERS_WHEN_CALM = 10000,
  EVENTS_WHEN_BUSY = 100,
  VIOLATIONS_WHEN_FULL = 8,
};

// Adds one to a bucket that restarts when `period` changes. Returns the new count.
INLINE u32 count_in_bucket(u32 *bucket, u64 period) {
  const u32 stamp = (u32)period << 16;
  const u32 old = *(volatile u32 *)bucket;
  if ((old & 0xffff0000) != stamp) {
    __sync_val_compare_and_swap(bucket, old, stamp);
  } else if ((old & 0xffff) >= 0xf000) {
    return old & 0xffff;
  }
  return (__sync_fetch_and_add(bucket, 1) + 1) & 0xffff;
}

INLINE bool within_allowance(struct bh_sandbox *box, const struct bh_event *event, bool violation) {
  const u32 count =
      count_in_bucket(&box->allowance[at_most(event->kind, BH_KINDS - 1)][masked(violation, 1)],
                      event->time_ns / BH_NS_PER_SECOND);
  const u64 waiting = bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA);
  if (waiting < ring_bytes / 2) {
    return count <= (violation ? VIOLATIONS_WHEN_CALM : OTHERS_WHEN_CALM);
  }
  if (waiting < (u64)(ring_bytes / 4) * 3) {
    return count <= EVENTS_WHEN_BUSY;
  }
  return violation && count <= VIOLATIONS_WHEN_FULL;
}

INLINE void count_lost_events(struct bh_sandbox *box, u32 kind, u32 count) {
  __sync_fetch_and_add(&box->lost[at_most(kind, BH_KINDS - 1)], count);
  __sync_fetch_and_add(&state.events_lost, count);
}

INLINE void count_lost_event(struct bh_sandbox *box, const struct bh_event *event) {
  __sync_fetch_and_add(&box->lost[BH_LOST_BLOCKS], (event->enforced & BH_BLOCKED) != 0);
  __sync_fetch_and_add(&box->lost[BH_LOST_KILLS], (event->enforced & BH_DOOMED) != 0);
  __sync_fetch_and_add(&state.moves_lost, (event->facts & BH_F_MOVES) != 0);
  count_lost_events(box, event->kind, 1);
}

INLINE u64 process_key(void) {
  const struct task_struct *task = bpf_get_current_task_btf();
  return ((u64)task->tgid << 32) + task->self_exec_id;
}

// The key of an act by the current process. It changes with the policy, and about once a second, so
// that a verdict never outlives a rename on the host by more than that.
INLINE u64 act_key(const struct bh_sandbox *box, u64 assignment, u64 what) {
  const u64 key = bh_mix(bh_mix(state.seed + state.generation, what), process_key());
  return bh_mix(key, assignment + ((u64)box->moves << 40) + ((bpf_jiffies64() >> 8) << 16));
}

INLINE u64 *repeat_slot(struct bh_sandbox *box, u64 key) {
  return &box->repeats[masked(key >> 32, BH_REPEAT_SLOTS - 1)];
}

// True if the act was reported a moment ago; it is then counted here instead.
INLINE bool counted_as_repeat(struct bh_sandbox *box, u64 key) {
  u64 *slot = repeat_slot(box, key);
  const u64 word = *(volatile u64 *)slot;
  return (word ^ (key & ~BH_REPEAT_COUNT_MASK)) < BH_REPEAT_COUNT_MASK &&
         __sync_val_compare_and_swap(slot, word, word + 1) == word;
}

// Sends up the count that a slot held before it was given to another act.
SHARED int report_repeats(struct bh_sandbox *box, u32 slot, u64 word) {
  if (box && (word & BH_REPEAT_COUNT_MASK)) {
    struct bh_repeat message = {BH_MSG_REPEAT, slot, box->id, word};
    if (bpf_ringbuf_output(&events, &message, sizeof(message), BPF_RB_NO_WAKEUP) != 0) {
      count_lost_events(box, 0, word & BH_REPEAT_COUNT_MASK);
    }
  }
  return 0;
}

// Returns 0 if the ring is full. Ordinary events wait for the daemon's next tick.
SHARED int submit(struct event *e, bool urgent, bool of_kill) {
  const struct bh_profile *profile = e ? profile_in(e->assignment) : NULL;
  const u64 waiting = bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA);
  if (!e || !profile || (!of_kill && waiting > (u64)(ring_bytes / 8) * 7)) {
    return 0;
  }
  e->head.bank = (e->assignment & BH_ASSIGNMENT_BANK) != 0;
  e->head.profile = e->assignment & BH_ASSIGNMENT_PENDING ? 0 : profile->name_hash;
  const bool wake = urgent || state.dozing || waiting > ring_bytes / 16;
  return bpf_ringbuf_output(&events, &e->head,
                            sizeof(e->head) + at_most(e->text_used, BH_TEXT_BYTES),
                            wake ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP) == 0;
}

// Completes the event's head. Returns 0 if it was counted instead, as a repeat or as lost.
SHARED int admit_event(struct event *e, struct bh_sandbox *box) {
  if (!e || !box) {
    return 0;
  }
  struct bh_event *event = &e->head;
  event->type = BH_MSG_EVENT;
  event->time_ns = bpf_ktime_get_boot_ns();
  event->kind = e->evidence.kind;
  event->facts = e->evidence.facts;
  // A blocked act has a key of its own, so that no short cut mistakes it for an allowed one.
  event->act = event->act && event->enforced ? bh_mix(event->act, event->enforced) : event->act;
  if (event->act && counted_as_repeat(box, event->act)) {
    return 0;
  }
  if ((event->enforced & BH_DOOMED) || within_allowance(box, event, is_pressing(e))) {
    return 1;
  }
  count_lost_event(box, event);
  return 0;
}

SHARED int deliver(struct event *e, struct bh_sandbox *box) {
  if (!e || !box) {
    return 0;
  }
  // A new program may soon be gone, and the daemon has yet to hash it.
  const bool urgent =
      is_urgent(e) || (e->head.kind == BH_EXEC && (e->head.facts & BH_F_NEW_PROGRAM));
  const bool of_kill = e->head.enforced & BH_DOOMED;
  int sent = submit(e, urgent, of_kill);
  struct bh_span *arguments = span_of(e, BH_T_ARGS);
  if (!sent && arguments->length > FEW_ARGUMENT_BYTES && !e->has_arguments) {
    arguments->length = FEW_ARGUMENT_BYTES;
    e->text_used = arguments->at + FEW_ARGUMENT_BYTES;
    mark_cut(e, BH_T_ARGS);
    sent = submit(e, urgent, of_kill);
  }
  if (!sent) {
    count_lost_event(box, &e->head);
  } else if (e->head.act) {
    const u64 word = e->head.act & ~BH_REPEAT_COUNT_MASK;
    report_repeats(box, e->head.slot, __sync_lock_test_and_set(repeat_slot(box, word), word));
  }
  return 0;
}

#endif
