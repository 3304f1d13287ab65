// Which names gave a sandbox which addresses. What they open is judged at each connect, under the
// policy of the moment. No answer expires, since clients keep them past their time to live; the
// oldest makes way, and one that is in use is entered anew.
#ifndef BULKHEAD_EVENTS_NETWORK_ANSWERS_H
#define BULKHEAD_EVENTS_NETWORK_ANSWERS_H

#include "lib/report.h"

struct answer_search {
  u64 address_hash;
  u32 name_hash; // 0: any
  u32 added;
  u32 passed;  // entries so far, from the newest
  u32 name_at; // of the entry found, or else of a young one with that name; ~0 for none
  u32 found;
  u32 unused;
};

struct searching_answers {
  struct answer_search *search;
  const struct answers *table;
};

INLINE struct answers *answers_of(const struct event *e) {
  const u64 id = e->head.sandbox_id;
  return find_entry(&answers, &id);
}

INLINE u64 hash_address(const u64 *address) {
  return bh_mix(bh_mix(state.seed, address[0]), address[1]);
}

INLINE u32 hash_name(struct event *e) {
  return (u32)hash_from(e, BH_T_DETAIL, 0, state.seed) | 1;
}

INLINE u64 answer_index(u32 number) {
  return at_most(number % ANSWERS_KEPT, ANSWERS_KEPT - 1);
}

static long answer_step(u32 index __attribute__((unused)), struct searching_answers *loop) {
  struct answer_search *search = loop->search;
  if (search->passed >= search->added || search->passed >= ANSWERS_KEPT) {
    return STOP;
  }
  const struct answer *entry =
      &loop->table->entries[answer_index(search->added - ++search->passed)];
  const u32 age = loop->table->bytes_added - entry->name_at;
  // Entering an answer, only what is young counts as there.
  if (search->name_hash ? entry->name_hash != search->name_hash || age > ANSWERED_BYTES / 2
                        : entry->address_hash != search->address_hash || age > ANSWERED_BYTES) {
    return CONTINUE;
  }
  search->name_at = entry->name_at;
  search->found = entry->address_hash == search->address_hash;
  return search->found ? STOP : CONTINUE;
}

INLINE void start_search(struct answer_search *search, const struct answers *table,
                         const u64 *address, u32 name_hash) {
  *search = (struct answer_search){.address_hash = hash_address(address),
                                   .name_hash = name_hash,
                                   .added = table->added,
                                   .name_at = ~0U};
}

INLINE bool search_on(struct answer_search *search, const struct answers *table, u32 entries) {
  struct searching_answers loop = {search, table};
  search->found = 0;
  LOOP(entries, answer_step, &loop);
  return search->found;
}

// Enters the event's name and address.
SHARED int remember_answer(struct event *e, struct answer_search *search) {
  if (!e || !search) {
    return 0;
  }
  static const struct answers none = {};
  const u64 id = e->head.sandbox_id;
  if (!answers_of(e)) {
    put_entry(&answers, &id, &none, BPF_NOEXIST);
  }
  struct answers *table = answers_of(e);
  struct bh_sandbox *box = sandbox_at(e->head.slot, e->head.sandbox_id);
  if (!box) { // it has ended meanwhile
    drop_entry(&answers, &id);
    return 0;
  }
  const u32 name_hash = hash_name(e);
  const u64 length = span_of(e, BH_T_DETAIL)->length;
  if (!table || length >= NAME_BYTES) {
    box->lost_answers = 1;
    count_loss(BH_LOST_SOCKET);
    return 0;
  }
  start_search(search, table, (const u64 *)e->head.of.act.address, name_hash);
  if (search_on(search, table, ANSWERS_KEPT / 2)) {
    return 0;
  }
  if (search->name_at == ~0U) {
    search->name_at = __sync_fetch_and_add(&table->bytes_added, length + 1);
    u8 *name = table->names + masked(search->name_at, ANSWERED_BYTES - 1);
    *name = length;
    bpf_probe_read_kernel(name + 1, masked(length, NAME_BYTES - 1),
                          text_at(e, span_of(e, BH_T_DETAIL)->at));
  }
  struct answer *entry = &table->entries[answer_index(__sync_fetch_and_add(&table->added, 1))];
  __sync_lock_test_and_set(&entry->address_hash, 0);
  entry->name_hash = name_hash;
  entry->name_at = search->name_at;
  __sync_lock_test_and_set(&entry->address_hash, search->address_hash);
  box->lost_answers |= table->added > ANSWERS_KEPT || table->bytes_added > ANSWERED_BYTES;
  return 0;
}

// Whether the newest name that gave the event's address is the event's own.
SHARED bool has_answered(struct event *e, struct answer_search *search) {
  const struct answers *table = e ? answers_of(e) : NULL;
  if (!e || !table || !search) {
    return false;
  }
  start_search(search, table, (const u64 *)e->head.of.act.address, 0);
  return search_on(search, table, ANSWERS_KEPT) &&
         table->entries[answer_index(search->added - search->passed)].name_hash == hash_name(e);
}

// Sets the event's name to the next older one that gave its address. Returns 0 if there is none.
SHARED bool recall_name(struct event *e, struct answer_search *search, bool is_first) {
  const struct answers *table = e ? answers_of(e) : NULL;
  if (!e || !table || !search) {
    return false;
  }
  if (is_first) {
    start_search(search, table, (const u64 *)e->head.of.act.address, 0);
  }
  if (!search_on(search, table, ANSWERS_KEPT)) {
    return false;
  }
  const u8 *name = table->names + masked(search->name_at, ANSWERED_BYTES - 1);
  begin_text(e, BH_T_DETAIL);
  bpf_probe_read_kernel(text_at(e, e->text_used), *name, name + 1);
  e->text_used += *name;
  end_text(e, BH_T_DETAIL);
  return true;
}

#endif
