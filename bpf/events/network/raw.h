// Sockets whose packets the sandbox writes whole, with any sender and any protocol in them.
#ifndef BULKHEAD_EVENTS_NETWORK_RAW_H
#define BULKHEAD_EVENTS_NETWORK_RAW_H

#include "lib/calls.h"

enum { IP_HDRINCL = 3, IPV6_HDRINCL = 36 };

SHARED int on_raw_socket(struct bh_label *label, u32 operation, u32 stage, s64 result) {
  const struct bh_sandbox *box = label ? sandbox_of(label) : NULL;
  struct work *w =
      box && operation != BH_OP_none ? begin(label, BH_SOCKET, operation, stage) : NULL;
  if (!w) {
    return 0;
  }
  struct event *e = &w->event;
  e->evidence.facts |= bh_if(runs_whole_system(box), BH_F_ROUTINE); // it has a DHCP client
  set_result(e, result);
  set_act(e, 0);
  return conclude(w, label) & DENY;
}

INLINE u32 socket_operation(u32 family, u32 type, u32 protocol) {
  enum { SOCK_TYPE_MASK = 0xf };
  type &= SOCK_TYPE_MASK;
  if (family == AF_PACKET || family == AF_XDP || (family == AF_INET && type == SOCK_PACKET)) {
    return BH_OP_packet_socket;
  }
  return (family == AF_INET || family == AF_INET6) && type == SOCK_RAW && protocol == IPPROTO_RAW
             ? BH_OP_raw_socket
             : BH_OP_none;
}

INLINE bool is_header_option(u32 option) {
  return option == IP_HDRINCL || option == IPV6_HDRINCL;
}

// For an option of that number. Its value is known only if the call is in label->call.
SHARED int on_header_option(struct bh_label *label, u64 address, u32 level, u32 option, u32 stage) {
  enum { SOL_IP = 0, SOL_IPV6 = 41, SOL_RAW = 255 };
  const struct sock *sock = (const struct sock *)address;
  const u16 family = READ(sock, __sk_common.skc_family);
  const bool includes_header = option == IP_HDRINCL
                                   ? level == SOL_IP && family == AF_INET
                                   : (level == SOL_IPV6 || level == SOL_RAW) && family == AF_INET6;
  if (!label || !includes_header || READ(sock, sk_type) != SOCK_RAW) {
    return 0;
  }
  u32 value = 0;
  const bool is_off =
      label->call.id == CALL_setsockopt && (u32)label->call.args[4] >= sizeof(value) &&
      bpf_probe_read_user(&value, sizeof(value), (const void *)label->call.args[3]) == 0 &&
      value == 0;
  return is_off ? 0 : on_raw_socket(label, BH_OP_raw_socket, stage, label->call.result);
}

// After the call in label->call.
INLINE void on_raw_call(struct bh_label *label) {
  const u64 *args = label->call.args;
  if (label->call.id == CALL_socket) {
    on_raw_socket(label, socket_operation(args[0], args[1], args[2]), AFTER, label->call.result);
  } else if (label->call.id == CALL_setsockopt && is_header_option(args[2])) {
    on_header_option(label, (u64)sock_of_fd(args[0]), args[1], args[2], AFTER);
  }
}

INLINE bool is_raw_socket(u32 family, u32 type, u32 protocol, u32 by_kernel) {
  return socket_operation(family, type, protocol) != BH_OP_none && !by_kernel;
}

GATE_HOOK_IF("security_socket_create", in_socket_gate,
             is_raw_socket(args[0], args[1], args[2], args[3])) {
  return on_raw_socket(label, socket_operation(args[0], args[1], args[2]), GATE, 0);
}

EXIT_HOOK_IF("__sock_create", in_socket_result, is_raw_socket(args[1], args[2], args[3], args[5])) {
  return take_denial(label) ? 0
                            : on_raw_socket(label, socket_operation(args[1], args[2], args[3]),
                                            AFTER, (s32)args[6]);
}

GATE_HOOK_IF("security_socket_setsockopt", in_option_gate, is_header_option(args[2])) {
  load_call(label);
  return on_header_option(label, (u64)READ((const struct socket *)args[0], sk), args[1], args[2],
                          CAN_DENY);
}

#endif
