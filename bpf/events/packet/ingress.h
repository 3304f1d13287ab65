// Reads the answers that reach a sandbox's sockets, before the sandbox can.
#ifndef BULKHEAD_EVENTS_PACKET_INGRESS_H
#define BULKHEAD_EVENTS_PACKET_INGRESS_H

#include "events/packet/packet.h"

// In a network namespace that the workload made, any address can be its own.
INLINE bool may_be_forged(const struct flow *flow, const struct bh_sandbox *box) {
  const struct owner *owner =
      namespace_owner(READ((const struct sock *)flow->sock, __sk_common.skc_net.net, ns.inum));
  return flow->is_forged || box->can_forge ||
         (owner && owner->sandbox_id == box->id && owner->made_by_workload);
}

struct hearing {
  struct __sk_buff *buffer;
  struct work *w;
};

static long address_step(u32 index __attribute__((unused)), struct hearing *loop) {
  struct event *e = &loop->w->event;
  struct packet_work *own = OWN(loop->w, struct packet_work);
  if (!read_on(loop->buffer, own)) {
    return STOP;
  }
  e->text_used = 0;
  set_name(e, &own->reader);
  __builtin_memcpy(e->head.of.act.address, own->reader.host.address,
                   sizeof(e->head.of.act.address));
  specify((u32 *)e->head.of.act.address);
  remember_answer(e, &own->search.answers);
  return CONTINUE;
}

// True if the packet has to come again, since it could not be read now.
SHARED bool read_answers(struct __sk_buff *buffer, struct flow *flow,
                         const struct bh_sandbox *box) {
  struct bpf_sock *socket = buffer->sk;
  socket = socket ? bpf_sk_fullsock(socket) : NULL;
  if (!socket || !flow || !box || socket->type == SOCK_RAW) {
    return false;
  }
  note_socket(flow, socket);
  struct packet packet __attribute__((aligned(8))) = {};
  read_headers(buffer, &packet, true);
  const bool is_stream = packet.protocol == IPPROTO_TCP;
  if (packet.from_port != BH_DNS_PORT || (!is_stream && packet.protocol != IPPROTO_UDP)) {
    return false;
  }
  if (is_stream && (packet.flags & TCP_SYN) && !flow->has_heard) {
    flow->has_heard = 1;
    flow->heard = packet.sequence;
  }
  if (is_stream) {
    trim_to(&packet, flow->heard);
  }
  if (!packet.size || (is_stream && !flow->has_heard) || may_be_forged(flow, box)) {
    return false;
  }
  struct work *w = is_stream && packet.sequence != flow->heard ? NULL : claim_for_flow(box);
  if (!w) {
    return enforces_names(box->assignment, BH_CONNECT);
  }
  struct event *e = &w->event;
  struct packet_work *own = OWN(w, struct packet_work);
  e->head.slot = flow->slot;
  e->head.sandbox_id = flow->sandbox_id;
  __builtin_memcpy(e->head.of.act.address, packet.from, sizeof(packet.from));
  if (!(match_address(e, BH_S_INET, BH_DNS_PORT) & (BH_M_NOT_ALLOWED | BH_M_DENIED)) ||
      !(profile_flags(e) & BH_P_LISTS_NAMES)) {
    start_reading(own, &packet, is_stream ? bpf_sk_storage_get(&heard_readers, socket, 0, 0) : NULL,
                  BH_DNS_ANSWERS, is_stream ? 0 : packet.size);
    struct hearing loop = {buffer, w};
    LOOP(packet.size, address_step, &loop);
    flow->has_heard = is_stream && save_reader(&heard_readers, socket, &own->reader);
  }
  flow->heard = packet.sequence + packet.size;
  release_pooled(w);
  return false;
}

// Runs for every packet of the host.
PROBE_REPLY(packet_heard);
SEC("cgroup_skb/ingress") int packet_heard(struct __sk_buff *buffer) {
  struct bpf_sock *socket = buffer->sk;
  if (!socket ||
      (socket->state == BPF_TCP_ESTABLISHED && socket->dst_port != bpf_htons(BH_DNS_PORT))) {
    return PASS;
  }
  const bool listens = socket->state == BPF_TCP_LISTEN;
  struct flow *flow = bpf_sk_storage_get(&flows, socket, 0, 0);
  const struct bh_sandbox *box = flow ? admit_flow(flow, &packet_heard_reply) : NULL;
  return pass_unless(flow && box && (listens ? flow->is_refused : read_answers(buffer, flow, box)));
}

#endif
