// The calls that make a socket a sandbox's. Under the tracepoint set they are also the gate for
// connects and datagrams; the inline set has gates of its own, which can signal.
#ifndef BULKHEAD_EVENTS_PACKET_CALLS_H
#define BULKHEAD_EVENTS_PACKET_CALLS_H

#include "events/packet/detour.h"

INLINE bool is_icmp(u32 protocol) {
  return protocol == IPPROTO_ICMP || protocol == IPPROTO_ICMPV6;
}

PROBE_REPLY(socket_made);
SEC("cgroup/sock_create") int socket_made(struct bpf_sock *socket) {
  struct bh_sandbox *box = admit_flow(own_flow(socket, true), &socket_made_reply);
  if (box && socket->type == SOCK_RAW && !is_icmp(socket->protocol)) {
    box->can_forge = 1;
  }
  return PASS;
}

struct call_target {
  u32 address[4];
  u32 port;
  u32 operation;
};

SHARED bool refuses_call(const struct flow *flow, struct bh_sandbox *box,
                         const struct call_target *target) {
  struct work *w = flow && box && target ? claim_for_flow(box) : NULL;
  if (!w) {
    return false;
  }
  struct event *e = &w->event;
  start_flow_event(e, flow, BH_CONNECT, target->operation);
  e->stage = GATE;
  __builtin_memcpy(e->head.of.act.address, target->address, sizeof(target->address));
  specify((u32 *)e->head.of.act.address);
  e->head.of.act.value = target->port;
  weigh_destination(e, OWN(w, struct destination_search), flow->sock);
  const bool refused = conclude_flow_event(e);
  release_pooled(w);
  if (refused) {
    const u32 thread = bpf_get_current_task_btf()->pid;
    *refused_thread(box, thread) = thread;
  }
  return refused;
}

INLINE bool may_refuse_connects(const struct bh_sandbox *box) {
  return flags_of_profile(assignment_of(box)) & BH_P_GATES_CONNECT;
}

INLINE int on_addressed_call(struct bpf_sock_addr *call, const struct bh_probe *reply, bool is_six,
                             u32 operation) {
  struct flow *flow = own_flow(call->sk, operation == BH_OP_connect);
  struct bh_sandbox *box = admit_flow(flow, reply);
  if (!flow || !box || is_icmp(call->protocol)) {
    return PASS;
  }
  note_socket(flow, call->sk);
  if (operation == BH_OP_connect) {
    enum { KEPT = __builtin_offsetof(struct flow, last_name) };
    __builtin_memset((u8 *)flow + KEPT, 0, sizeof(*flow) - KEPT);
    bpf_sk_storage_delete(&sent_readers, call->sk);
    bpf_sk_storage_delete(&heard_readers, call->sk);
    if (!is_six && take_detour(call, flow, box)) {
      return PASS;
    }
    flow->is_read = call->type == SOCK_STREAM;
    flow->is_guarded = enforces_names(
        box->assignment, call->user_port == bpf_htons(BH_DNS_PORT) ? BH_DNS : BH_CONNECT);
    flow->is_unjudged = call->type == SOCK_DGRAM;
  }
  const u16 port = call->user_port;
  if (inline_hooks || !port || !may_refuse_connects(box)) {
    return PASS;
  }
  struct call_target target = {.port = bpf_ntohs(port), .operation = operation};
  if (is_six) {
    volatile const u32 *given = call->user_ip6;
    target.address[0] = given[0], target.address[1] = given[1];
    target.address[2] = given[2], target.address[3] = given[3];
  } else {
    set_ipv4(target.address, call->user_ip4);
  }
  return pass_unless(refuses_call(flow, box, &target));
}

#define ADDRESSED_HOOK(call, name, is_six, operation) \
  PROBE_REPLY(name); \
  SEC("cgroup/" call) int name(struct bpf_sock_addr *context) { \
    return on_addressed_call(context, &name##_reply, is_six, operation); \
  }

ADDRESSED_HOOK("connect4", socket_connect, false, BH_OP_connect)
ADDRESSED_HOOK("connect6", socket_connect6, true, BH_OP_connect)
ADDRESSED_HOOK("sendmsg4", socket_send, false, BH_OP_send)
ADDRESSED_HOOK("sendmsg6", socket_send6, true, BH_OP_send)

#endif
