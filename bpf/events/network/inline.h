// The inline set's socket hooks. They sit below the system call, so they see io_uring too.
#ifndef BULKHEAD_EVENTS_NETWORK_INLINE_H
#define BULKHEAD_EVENTS_NETWORK_INLINE_H

#include "events/network/socket.h"

INLINE const struct sock *sock_behind(u64 socket) {
  return READ((const struct socket *)socket, sk);
}

INLINE struct traffic connect_traffic(const u64 *args, struct bh_label *label) {
  return (struct traffic){.sock = (u64)sock_behind(ARG(0)),
                          .address = ARG(1),
                          .address_length = args[2],
                          .operation = BH_OP_connect};
}

INLINE bool is_inet_family(u16 family) {
  return family == AF_INET || family == AF_INET6;
}

INLINE u16 family_of(const struct socket *socket) {
  const struct sock *sock = socket->sk;
  return sock ? sock->__sk_common.skc_family : 0;
}

GATE_HOOK_IF("security_socket_connect", in_connect_gate,
             is_inet_family(family_of((const struct socket *)args[0]))) {
  const struct traffic traffic = connect_traffic(args, label);
  return on_inet(label, &traffic, GATE, 0) & DENY;
}

EXIT_HOOK("inet_stream_connect", in_tcp_connect) {
  const struct traffic traffic = connect_traffic(args, label);
  return on_inet(label, &traffic, AFTER, (s32)args[4]);
}

EXIT_HOOK("inet_dgram_connect", in_udp_connect) {
  const struct traffic traffic = connect_traffic(args, label);
  return on_inet(label, &traffic, AFTER, (s32)args[4]);
}

GATE_HOOK("security_unix_stream_connect", in_unix_gate) {
  const struct sock *listener = (const struct sock *)args[1];
  return on_unix(label, args[1], (u64)READ(listener, sk_peer_pid), CAN_DENY) & DENY;
}

GATE_HOOK("security_unix_may_send", in_unix_send_gate) {
  return on_unix(label, (u64)sock_behind(args[1]), 0, CAN_DENY) & DENY;
}

EXIT_HOOK_IF("unix_stream_connect", in_unix_refused, (s32)args[4] < 0) {
  if (!take_denial(label)) {
    const struct traffic traffic = connect_traffic(args, label);
    on_named_unix(label, &traffic, (s32)args[4]);
  }
  return 0;
}

INLINE bool names_destination(const struct socket *socket, const struct msghdr *message) {
  const u16 family = family_of(socket);
  return family == AF_PACKET ||
         (message->msg_namelen > 0 && is_inet_family(family) &&
          (socket->type == SOCK_DGRAM || (message->msg_flags & MSG_FASTOPEN)));
}

GATE_HOOK_IF("security_socket_sendmsg", in_send_gate,
             names_destination((const struct socket *)args[0], (const struct msghdr *)args[1])) {
  const struct msghdr *message = (const struct msghdr *)args[1];
  const struct traffic traffic = {.sock = (u64)sock_behind(args[0]),
                                  .address = (u64)READ(message, msg_name),
                                  .address_length = READ(message, msg_namelen),
                                  .operation = BH_OP_send};
  return on_inet(label, &traffic, CAN_DENY, 0) & DENY;
}

// Before the call, so that no connect can come first. A port that the kernel is yet to choose is no
// control port, and is judged in events/packet/connection.h, which also reports.
GATE_HOOK("security_socket_listen", in_listen) {
  const u64 sock = (u64)sock_behind(args[0]);
  on_listen(label, sock);
  struct work *w = is_inet_family(READ((const struct sock *)sock, __sk_common.skc_family)) &&
                           READ((const struct sock *)sock, __sk_common.skc_num)
                       ? begin(label, BH_LISTEN, BH_OP_listen, GATE)
                       : NULL;
  if (!w) {
    return 0;
  }
  weigh_listener(&w->event, sock);
  return conclude(w, label) & DENY;
}

#endif
