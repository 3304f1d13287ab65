// Fork rates, counted per sandbox across CPUs and cut off here, since a storm starves the daemon.
// Threads are not counted. Refused forks are.
#ifndef BULKHEAD_EVENTS_LIFECYCLE_FORK_H
#define BULKHEAD_EVENTS_LIFECYCLE_FORK_H

#include "lib/report.h"

#define FORK_BUCKET_NS (BH_NS_PER_SECOND / BH_RATE_BUCKETS)
#define STORM_OVER_NS (10 * BH_NS_PER_SECOND) // of calm, before another storm is reported

INLINE u32 *bucket_for(u32 *buckets, u64 period) {
  return &buckets[at_most(period % BH_RATE_BUCKETS, BH_RATE_BUCKETS - 1)];
}

// All ones if the bucket is one of the last BH_RATE_BUCKETS periods. Branch-free for the verifier.
INLINE u32 if_recent(u32 bucket, u64 period) {
  const u64 age = (u16)(period - (bucket >> 16));
  return (s64)masked(age - BH_RATE_BUCKETS, ~0ULL) >> 63;
}

SHARED u32 forks_in_last_second(const struct bh_sandbox *box, u64 now_ns) {
  u32 forks = 0;
  for (int i = 0; box && i < BH_RATE_BUCKETS; i++) {
    forks += box->forks[i] & 0xffff & if_recent(box->forks[i], now_ns / FORK_BUCKET_NS);
  }
  return forks;
}

// How many more processes live now than at the lowest point of the last ten seconds.
SHARED u32 process_growth(struct bh_sandbox *box, u64 now_ns) {
  if (!box) {
    return 0;
  }
  const u64 second = now_ns / BH_NS_PER_SECOND;
  const u32 live = at_most(box->processes, 0xffff);
  const u32 stamped = ((u32)second << 16) | live;
  u32 *bucket = bucket_for(box->fewest_processes, second);
  if ((*bucket ^ stamped) >> 16 || stamped < *bucket) {
    *bucket = stamped;
  }
  if (live < BH_DEFAULT_FORK_GROWTH) {
    return 0;
  }
  u64 fewest = live;
  for (int i = 0; i < BH_RATE_BUCKETS; i++) {
    const u32 earlier = box->fewest_processes[i];
    fewest = at_most((earlier | ~if_recent(earlier, second)) & 0xffff, fewest);
  }
  return live - fewest;
}

// At a gate the fork is judged but not counted: that follows when it succeeds or fails.
SHARED int on_fork(struct bh_label *label, u32 stage, s64 result) {
  struct bh_sandbox *box = label ? sandbox_of(label) : NULL;
  const u64 assignment = box ? assignment_of(box) : 0;
  const struct bh_profile *profile = profile_in(assignment);
  if (!box || !profile) {
    return 0;
  }
  const u64 now_ns = bpf_ktime_get_boot_ns();
  if (stage == AFTER) {
    __sync_fetch_and_add(&box->totals.forks, 1);
    count_in_bucket(bucket_for(box->forks, now_ns / FORK_BUCKET_NS), now_ns / FORK_BUCKET_NS);
  }
  const u32 limit = profile->forks_per_second;
  const u32 figure =
      (limit ? forks_in_last_second(box, now_ns) : process_growth(box, now_ns)) + (stage != AFTER);
  if (limit ? figure <= limit : figure < BH_DEFAULT_FORK_GROWTH) {
    return 0;
  }
  const bool reported = box->last_storm_ns && now_ns - box->last_storm_ns < STORM_OVER_NS &&
                        !(assignment & BH_ASSIGNMENT_PENDING);
  struct work *w = begin(label, BH_FORK, limit ? BH_OP_fork : BH_OP_fork_growth,
                         reported ? stage | SILENT : stage);
  if (!w) {
    return 0;
  }
  struct event *e = &w->event;
  e->assignment = assignment;
  e->head.of.act.value = figure;
  e->evidence.marks = BH_M_NOT_ALLOWED;
  set_result(e, result);
  const int denied = conclude(w, label) & DENY;
  if (stage == AFTER || denied) {
    box->last_storm_ns = now_ns;
  }
  return denied;
}

GATE_HOOK_IF("security_task_alloc", in_fork_gate, !(args[1] & CLONE_THREAD)) {
  return on_fork(label, GATE, 0);
}

#endif
