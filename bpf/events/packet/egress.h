// Each packet that leaves a sandbox's socket is counted. Its names are judged, and so is its
// address if no call has shown that.
#ifndef BULKHEAD_EVENTS_PACKET_EGRESS_H
#define BULKHEAD_EVENTS_PACKET_EGRESS_H

#include "events/packet/calls.h"
#include "events/packet/names.h"

// The packet's address has been translated, and so has its port if it is for Docker's resolver.
INLINE bool is_query(const struct packet *packet, const struct bpf_sock *socket) {
  return packet->to_port == BH_DNS_PORT || socket->dst_port == bpf_htons(BH_DNS_PORT) ||
         (is_ipv4(packet->to) && packet->to[3] == bpf_htonl(0x7f00000b));
}

// Whether a socket of the same sandbox will receive the packet. What comes from port 53 is no
// answer to that socket, nor to one of a sandbox with the same profile.
SHARED bool meet_receiver(struct __sk_buff *buffer, const struct packet *packet,
                          const struct bh_sandbox *box) {
  if (!packet || !box) {
    return false;
  }
  struct bpf_sock_tuple ends = {};
  u32 size = sizeof(ends.ipv6);
  if (packet->is_six) {
    __builtin_memcpy(&ends, packet, sizeof(packet->from) + sizeof(packet->to));
    ends.ipv6.sport = bpf_htons(packet->from_port);
    ends.ipv6.dport = bpf_htons(packet->to_port);
  } else {
    ends.ipv4.saddr = packet->from[3];
    ends.ipv4.daddr = packet->to[3];
    ends.ipv4.sport = bpf_htons(packet->from_port);
    ends.ipv4.dport = bpf_htons(packet->to_port);
    size = sizeof(ends.ipv4);
  }
  struct bpf_sock *receiver = packet->protocol == IPPROTO_TCP
                                  ? bpf_sk_lookup_tcp(buffer, &ends, size, BPF_F_CURRENT_NETNS, 0)
                                  : bpf_sk_lookup_udp(buffer, &ends, size, BPF_F_CURRENT_NETNS, 0);
  if (!receiver) {
    return false;
  }
  struct flow *flow = bpf_sk_storage_get(&flows, receiver, 0, 0);
  const struct bh_sandbox *other = flow ? sandbox_at(flow->slot, flow->sandbox_id) : NULL;
  if (flow && other && packet->from_port == BH_DNS_PORT &&
      !((other->assignment ^ box->assignment) & BH_ASSIGNMENT_PROFILE)) {
    flow->is_forged = 1;
  }
  const bool is_own = other && other->id == box->id;
  bpf_sk_release(receiver);
  return is_own;
}

INLINE bool stays_inside(struct __sk_buff *buffer, const struct packet *packet,
                         const struct bh_sandbox *box) {
  const bool is_local = is_loopback(packet->to) ||
                        is_same_address((const u64 *)packet->to, (const u64 *)packet->from);
  return packet->to_port && (is_local || packet->from_port == BH_DNS_PORT) &&
         meet_receiver(buffer, packet, box) && is_local;
}

struct sending {
  struct __sk_buff *buffer;
  struct work *w;
  const struct flow *flow;
};

static long name_step(u32 index __attribute__((unused)), struct sending *loop) {
  struct event *e = &loop->w->event;
  struct packet_work *own = OWN(loop->w, struct packet_work);
  const bool is_dns = own->reader.framing == BH_DNS_QUERIES;
  if (!read_on(loop->buffer, own)) {
    return STOP;
  }
  // What looks like a target waits for the rest of its line, as far as that is in this packet.
  if (own->finding == BH_TARGET && own->reader.has_target) {
    const u32 next = read_on(loop->buffer, own);
    own->finding = next == BH_NOTHING || next == BH_CONFIRMED ? BH_TARGET : next;
  }
  if (own->finding >= BH_CONFIRMED) {
    return CONTINUE;
  }
  own->is_refused = is_dns ? on_query(e, own, loop->flow) : on_request(e, own, loop->flow);
  // For the record alone, a connection's first name will do, unless it goes to a plain proxy.
  if (own->finding == BH_GREETING && (!own->reader.is_proxied || own->reader.framing) &&
      bh_only_alerts(BH_F_GREETING, profile_flags(e))) {
    bh_stop(&own->reader);
  }
  return own->is_refused ? STOP : CONTINUE;
}

INLINE void read_names(struct __sk_buff *buffer, struct work *w, const struct flow *flow) {
  struct sending loop = {buffer, w, flow};
  LOOP(OWN(w, struct packet_work)->packet.size, name_step, &loop);
}

// A connected datagram socket was let off if its address came from an allowed name.
INLINE bool refuses_address(struct work *w, const struct packet *packet, struct flow *flow,
                            u32 protocol) {
  struct event *e = &w->event;
  start_flow_event(e, flow, BH_CONNECT, BH_OP_send);
  __builtin_memcpy(e->head.of.act.address, packet->to, sizeof(packet->to));
  e->head.of.act.value = packet->to_port;
  e->evidence.facts |=
      bh_if(!packet->to_port, BH_F_RAW | bh_if(is_icmp(packet->protocol), BH_F_ICMP));
  if (protocol == IPPROTO_UDP && packet->to_port) {
    set_peer(e, flow->sock);
  }
  weigh_destination(e, &OWN(w, struct packet_work)->search, flow->sock);
  const bool was_judged =
      protocol == IPPROTO_UDP && packet->to_port && !span_of(e, BH_T_DETAIL)->length;
  const bool refused = !was_judged && conclude_flow_event(e);
  flow->is_unjudged = refused;
  return refused;
}

INLINE bool refuses_datagram(struct __sk_buff *buffer, struct bpf_sock *socket,
                             const struct packet *packet, struct flow *flow,
                             const struct bh_sandbox *box) {
  const bool is_udp = packet->to_port && socket->protocol == IPPROTO_UDP;
  const bool has_names = is_udp && is_query(packet, socket);
  if (is_udp && !has_names && !flow->is_unjudged) {
    return false;
  }
  struct work *w = claim_for_flow(box);
  if (!w) {
    return enforces_names(box->assignment, has_names ? BH_DNS : BH_CONNECT);
  }
  struct packet_work *own = OWN(w, struct packet_work);
  start_reading(own, packet, NULL, BH_DNS_QUERIES,
                buffer->gso_size ? buffer->gso_size : packet->size);
  if (has_names) {
    read_names(buffer, w, flow);
  } else {
    own->is_refused = refuses_address(w, packet, flow, socket->protocol);
  }
  const bool refused = own->is_refused;
  release_pooled(w);
  return refused;
}

// A segment that ends within a name is dropped if nothing waits behind it. TCP then sends it again
// together with the next write, so that no part of a refused name leaves.
INLINE bool holds_back(const struct packet_work *own, const struct flow *flow, u64 assignment) {
  const u32 queued = READ((const struct tcp_sock *)flow->sock, write_seq);
  return own->reader.in_name && queued == own->packet.sequence + own->packet.size &&
         enforces_names(assignment, own->reader.framing == BH_DNS_QUERIES ? BH_DNS : BH_CONNECT);
}

// Urgent data is taken out of the stream by the receiver, so what it reads is not known.
INLINE bool refuses_segment(struct __sk_buff *buffer, struct bpf_sock *socket,
                            const struct packet *packet, struct flow *flow,
                            const struct bh_sandbox *box) {
  const bool is_dns = is_query(packet, socket);
  struct work *w = claim_for_flow(box);
  if (!w) {
    flow->is_read = enforces_names(box->assignment, is_dns ? BH_DNS : BH_CONNECT);
    return flow->is_read;
  }
  struct packet_work *own = OWN(w, struct packet_work);
  struct bh_reader *reader = &own->reader;
  start_reading(own, packet, bpf_sk_storage_get(&sent_readers, socket, 0, 0),
                is_dns ? BH_DNS_QUERIES : BH_UNFRAMED, 0);
  own->last_name = flow->last_name;
  read_names(buffer, w, flow);
  bh_pause(reader);
  flow->last_name = own->last_name;
  const bool is_held = !own->is_refused && holds_back(own, flow, w->event.assignment);
  const bool is_over = reader->state == BH_R_DONE;
  if (!own->is_refused && !is_held &&
      ((packet->flags & TCP_URGENT) || (reader->in_name && (packet->flags & TCP_FIN)) ||
       (!is_over && !save_reader(&sent_readers, socket, reader)))) {
    own->finding = bh_give_up(reader);
    own->is_refused = is_dns ? on_query(&w->event, own, flow) : on_request(&w->event, own, flow);
  }
  flow->is_refused = own->is_refused;
  flow->is_guarded =
      enforces_names(w->event.assignment, reader->framing == BH_DNS_QUERIES ? BH_DNS : BH_CONNECT);
  flow->is_read = reader->state != BH_R_DONE;
  flow->is_inside &= !reader->is_proxied; // a relay passes it on, perhaps through a Unix socket
  release_pooled(w);
  return flow->is_refused || is_held;
}

SHARED bool refuses_packet(struct __sk_buff *buffer, struct flow *flow, struct bh_sandbox *box) {
  struct bpf_sock *socket = buffer->sk;
  socket = socket ? bpf_sk_fullsock(socket) : NULL;
  if (!socket || !flow || !box) {
    return false;
  }
  note_socket(flow, socket);
  struct packet packet __attribute__((aligned(8))) = {};
  read_headers(buffer, &packet, socket->type != SOCK_RAW && !is_icmp(socket->protocol));
  const bool is_stream = socket->type == SOCK_STREAM && socket->protocol == IPPROTO_TCP;
  if (socket->type != SOCK_RAW && packet.protocol != socket->protocol) { // it is in a tunnel by now
    return false;
  }
  if (is_stream && packet.size && !flow->has_sent) {
    flow->has_sent = 1;
    flow->sent = packet.sequence;
    flow->is_inside = stays_inside(buffer, &packet, box);
  }
  if (is_stream) {
    trim_to(&packet, flow->sent);
  }
  if (is_stream && !packet.size) {
    return false;
  }
  if ((box->assignment & BH_ASSIGNMENT_DOOMED) ||
      (is_stream ? flow->is_refused ||
                       (flow->is_read && refuses_segment(buffer, socket, &packet, flow, box))
                 : refuses_datagram(buffer, socket, &packet, flow, box))) {
    return true;
  }
  flow->sent = packet.sequence + packet.size;
  if (!(is_stream ? flow->is_inside : stays_inside(buffer, &packet, box))) {
    __sync_fetch_and_add(&box->totals.sent_bytes, packet.size);
  }
  return false;
}

// A closed socket still sends what it holds, also once its sandbox is gone and no name can be
// judged.
SHARED bool refuses_orphan(struct __sk_buff *buffer, struct flow *flow) {
  struct bpf_sock *socket = buffer->sk;
  socket = socket ? bpf_sk_fullsock(socket) : NULL;
  struct packet packet __attribute__((aligned(8))) = {};
  read_headers(buffer, &packet, true);
  if (!socket || !flow || packet.protocol != IPPROTO_TCP) {
    return false;
  }
  trim_to(&packet, flow->has_sent ? flow->sent : packet.sequence);
  struct work *w =
      packet.size && !flow->is_refused ? array_item(&work_pool, claim_pooled_index()) : NULL;
  if (!w) {
    return packet.size;
  }
  struct packet_work *own = OWN(w, struct packet_work);
  start_reading(own, &packet, bpf_sk_storage_get(&sent_readers, socket, 0, 0),
                is_query(&packet, socket) ? BH_DNS_QUERIES : BH_UNFRAMED, 0);
  flow->is_refused = read_on(buffer, own) || own->reader.in_name || (packet.flags & TCP_URGENT) ||
                     !save_reader(&sent_readers, socket, &own->reader);
  release_pooled(w);
  if (flow->is_refused) {
    count_loss(BH_LOST_ORPHAN);
    return true;
  }
  flow->has_sent = 1;
  flow->sent = packet.sequence + packet.size;
  return false;
}

// Runs for every packet of the host. A socket that was connected to a resolver before the sensor
// started has passed no call's hook; but a datagram always leaves within its sender's call.
PROBE_REPLY(packet_sent);
SEC("cgroup_skb/egress") int packet_sent(struct __sk_buff *buffer) {
  struct bpf_sock *socket = buffer->sk;
  if (!socket) {
    return PASS;
  }
  struct flow *flow = bpf_sk_storage_get(&flows, socket, 0, 0);
  if (!flow && socket->dst_port == bpf_htons(BH_DNS_PORT)) {
    socket = bpf_sk_fullsock(socket);
    flow = socket && socket->type == SOCK_DGRAM ? own_flow(socket, true) : NULL;
  }
  if (!flow) {
    return PASS;
  }
  struct bh_sandbox *box = admit_flow(flow, &packet_sent_reply);
  if (box) {
    return pass_unless(refuses_packet(buffer, flow, box));
  }
  return pass_unless(in_charge() && (flow->is_refused || (flow->is_read && flow->is_guarded)) &&
                     refuses_orphan(buffer, flow));
}

#endif
