// What the policy says about an address, a port and a name. Every kind of hook weighs them here.
#ifndef BULKHEAD_EVENTS_NETWORK_DESTINATION_H
#define BULKHEAD_EVENTS_NETWORK_DESTINATION_H

#include "abi/reader/reader.h"
#include "events/network/answers.h"
#include "events/network/listener.h"

struct destination_search {
  struct socket_search sockets;
  struct answer_search answers;
  struct bh_span newest_name;
  u32 newest_marks;
};

INLINE void set_ipv4(u32 *words, u32 address) {
  words[0] = words[1] = 0;
  words[2] = bpf_htonl(0xffff);
  words[3] = address;
}

// The unspecified address reaches loopback.
INLINE void specify(u32 *words) {
  if (!words[0] && !words[1] && !words[3] && (!words[2] || is_ipv4(words))) {
    words[3] = words[2] ? bpf_htonl(0x7f000001) : bpf_htonl(1);
  }
}

INLINE void set_address(struct event *e, const struct sock *sock, u64 four_at, u64 six_at) {
  u32 *words = (u32 *)e->head.of.act.address;
  if (READ(sock, __sk_common.skc_family) == AF_INET6) {
    bpf_probe_read_kernel(words, 16, (const u8 *)sock + six_at);
  } else {
    set_ipv4(words, read_word((u64)sock + four_at));
  }
}

// Sets the event's address and port to those that the socket is connected to.
SHARED int set_peer(struct event *e, u64 address) {
  const struct sock *sock = (const struct sock *)address;
  if (e) {
    set_address(e, sock, OFFSET(struct sock, __sk_common.skc_daddr),
                OFFSET(struct sock, __sk_common.skc_v6_daddr));
    specify((u32 *)e->head.of.act.address);
    const u16 port = READ(sock, __sk_common.skc_dport);
    e->head.of.act.value = bpf_ntohs(port);
  }
  return 0;
}

INLINE u32 match_address(struct event *e, u32 subject, u64 port) {
  const u32 at = e->text_used;
  append_endpoint(e, port);
  e->text_used = at;
  return match_range(e, subject, at, 36);
}

// For the first `length` bytes of the event's name, on a port or with BH_EVERY_PORT as a look-up.
INLINE u32 match_name(struct event *e, u32 port, u32 length) {
  if (port == BH_EVERY_PORT) {
    match_byte(e, BH_S_NAME, BH_LOOKED_UP);
  } else {
    match_number(e, BH_S_NAME, port, 4);
  }
  return match_range(e, GO_ON | BACKWARDS, span_of(e, BH_T_DETAIL)->at, length);
}

// policy/compile/verdict.cpp does the same for the engine.
SHARED u32 match_destination(struct event *e) {
  if (!e || !(profile_flags(e) & (BH_P_LISTS_NAMES | BH_P_DENIES_NAMES))) {
    return 0;
  }
  const u32 length = span_of(e, BH_T_DETAIL)->length;
  const u32 marks = match_name(e, (u16)e->head.of.act.value, length);
  return marks ? marks : match_name(e, BH_EVERY_PORT, length) & BH_N_DESTINATION;
}

// Names share addresses. The event gets one that the profile is content with, or else the newest.
INLINE void choose_name(struct event *e, struct destination_search *search) {
  enum { NAMES_TRIED = 16 };
  search->newest_name.length = 0;
  for (int i = 0; i < NAMES_TRIED && recall_name(e, &search->answers, i == 0); i++) {
    const u32 marks = e->evidence.second_marks = match_destination(e);
    if (!(marks & BH_M_DENIED) &&
        ((marks & BH_N_ALLOWED) || !(profile_flags(e) & BH_P_LISTS_NAMES))) {
      remember_answer(e, &search->answers);
      return;
    }
    if (i == 0) {
      search->newest_name = *span_of(e, BH_T_DETAIL);
      search->newest_marks = marks;
    }
  }
  if (search->newest_name.length) {
    *span_of(e, BH_T_DETAIL) = search->newest_name;
    e->evidence.second_marks = search->newest_marks;
  }
}

// The event has its address and port, and its name if a request gave one.
SHARED int weigh_address(struct event *e, struct destination_search *search) {
  const struct bh_sandbox *box = e ? sandbox_at(e->head.slot, e->head.sandbox_id) : NULL;
  if (!e || !search || !box) {
    return 0;
  }
  e->evidence.marks = match_address(e, BH_S_INET, e->head.of.act.value);
  if (e->evidence.facts & BH_F_BY_NAME) {
    e->evidence.second_marks = match_destination(e);
  } else {
    choose_name(e, search);
  }
  e->evidence.facts |=
      bh_if(!span_of(e, BH_T_DETAIL)->length && (box->lost_answers || box->identity.adopted),
            BH_F_ANSWERS_LOST);
  return 0;
}

INLINE void set_destination_act(struct event *e) {
  set_act(e, hash_from(e, BH_T_DETAIL, 0, hash_address((const u64 *)e->head.of.act.address)));
}

// The same for where a socket itself connects or sends.
INLINE void weigh_destination(struct event *e, struct destination_search *search, u64 address) {
  const struct sock *sock = (const struct sock *)address;
  weigh_address(e, search);
  if (!(e->evidence.facts & BH_F_RAW)) {
    const bool is_datagram = READ(sock, sk_type) == SOCK_DGRAM;
    const bool is_named_connect =
        span_of(e, BH_T_DETAIL)->length && e->head.operation == BH_OP_connect;
    e->evidence.facts |= bh_if(is_datagram, BH_F_UDP) |
                         bh_if(e->head.of.act.value == BH_DNS_PORT, BH_F_PORT_53) |
                         bh_if(is_datagram && is_named_connect, BH_F_PROBE);
    if (is_loopback((const u32 *)e->head.of.act.address) || (e->evidence.marks & BH_M_LISTED)) {
      e->evidence.facts |=
          port_facts(&search->sockets, e, sandbox_at(e->head.slot, e->head.sandbox_id),
                     (u64)READ(sock, __sk_common.skc_net.net));
    }
  }
  if (!e->head.of.act.awaited) {
    set_destination_act(e);
  }
}

SHARED int weigh_listener(struct event *e, u64 address) {
  const struct sock *sock = (const struct sock *)address;
  if (e) {
    set_address(e, sock, OFFSET(struct sock, __sk_common.skc_rcv_saddr),
                OFFSET(struct sock, __sk_common.skc_v6_rcv_saddr));
    e->head.of.act.value = READ(sock, __sk_common.skc_num);
    e->evidence.marks = match_address(e, BH_S_LISTEN, e->head.of.act.value);
    set_act(e, hash_address((const u64 *)e->head.of.act.address));
  }
  return 0;
}

INLINE u32 *refused_thread(struct bh_sandbox *box, u32 thread) {
  return &box->refused_threads[masked(thread, BH_REFUSED_THREADS - 1)];
}

#endif
