// Working memory for one run of a hook. It is claimed from a pool, not taken per CPU, because a
// hook can be preempted; and it is not ring space, because blocking must work when the ring is
// full. A handler holds the whole, and passes on the parts that each function needs.
#ifndef BULKHEAD_LIB_WORK_H
#define BULKHEAD_LIB_WORK_H

#include "lib/lookup.h"
#include "lib/storage.h"

struct work {
  u32 busy;
  u32 index;
  u64 own[384]; // see OWN
  struct lookup lookup;
  struct locator locator;
  struct event event;
};

// The state of whoever claimed the memory, as a type of its own file. It is not cleared.
#define OWN(w, type) \
  ({ \
    _Static_assert(sizeof(type) <= sizeof((w)->own), "it must fit"); \
    (type *)(w)->own; \
  })

// The flag keeps the kernel from expanding look-ups in place; see ONE_COPY.
MAP(work_pool, ARRAY, u32, struct work, 1, BPF_F_INNER_MAP);
// Any number of tasks can be preempted inside a module's gate. One that finds the pool empty gets
// memory of its own, so that no sandbox can turn the gates off by using the pool up.
MAP(spare_work, TASK_STORAGE, int, struct work, 0, BPF_F_NO_PREALLOC);
enum { SPARE_INDEX = 1 << 30 };

INLINE bool try_work(struct work *w) {
  return w && __sync_lock_test_and_set(&w->busy, 1) == 0;
}

SHARED int reset_work(struct work *w, u32 index) {
  if (!w) {
    return -1;
  }
  struct event *e = &w->event;
  w->index = index;
  __builtin_memset(&e->head, 0, sizeof(e->head));
  __builtin_memset(&e->evidence, 0, sizeof(e->evidence));
  e->has_arguments = 0;
  e->given_place = 0;
  e->text_used = 0;
  e->assignment = (u64)state.bank * BH_ASSIGNMENT_BANK;
  e->target = 0;
  e->verdict = 0;
  e->stage = AFTER;
  e->task = bpf_get_current_task();
  e->walk.tail = 0;
  return (int)index;
}

INLINE struct work *own_spare(u64 flags) {
  return bpf_task_storage_get(&spare_work, bpf_get_current_task_btf(), 0, flags);
}

INLINE int claim_from_pool(void) {
  const u32 first = bpf_get_smp_processor_id() * 2;
#pragma nounroll
  for (u32 i = 0; i < BH_WORK_TRIED; i++) {
    struct work *w = array_item(&work_pool, first + i);
    if (try_work(w)) {
      return reset_work(w, first + i);
    }
  }
  return -1;
}

SHARED int claim_work_index(void) {
  const int index = claim_from_pool();
  if (index >= 0) {
    return index;
  }
  struct work *spare = module_gates ? own_spare(BPF_LOCAL_STORAGE_GET_F_CREATE) : NULL;
  if (try_work(spare)) {
    return reset_work(spare, SPARE_INDEX);
  }
  count_loss(BH_LOST_WORK);
  return -1;
}

// Cgroup programs have no task storage, and so no spare.
SHARED int claim_pooled_index(void) {
  const int index = claim_from_pool();
  if (index < 0) {
    count_loss(BH_LOST_WORK);
  }
  return index;
}

INLINE void release_pooled(struct work *w) {
  __sync_lock_test_and_set(&w->busy, 0);
}

INLINE struct work *work_at(u32 index) {
  return index == SPARE_INDEX ? own_spare(0) : array_item(&work_pool, index);
}

ONE_COPY struct work *claim_work(void) {
  return work_at(claim_work_index());
}

// A spare stays readable until the program ends.
INLINE void release_work(struct work *w) {
  if (w->index == SPARE_INDEX) {
    bpf_task_storage_delete(&spare_work, bpf_get_current_task_btf());
  }
  release_pooled(w);
}

// Resolves a caller's string to w->lookup.at. What is left unresolved ends the event's paths.
INLINE bool find_place(struct work *w, u64 folder_fd, u64 string, u32 memory, u32 last) {
  const bool found = look_up(&w->lookup, folder_fd, string, memory, last);
  w->event.walk.tail = w->lookup.tail;
  return found;
}

#endif
