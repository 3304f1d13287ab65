// Whose a socket is. The one that a connect reaches is looked up in the kernel's own tables, since
// a network namespace or a folder may be shared with anyone. It is the sandbox's if it is among
// those that the sandbox has listened on, or was made in a cgroup that is the sandbox's alone.
#ifndef BULKHEAD_EVENTS_NETWORK_LISTENER_H
#define BULKHEAD_EVENTS_NETWORK_LISTENER_H

#include "lib/sandbox.h"

enum { BUCKET_STEPS = 1 << 16, ADDRESS_STEPS = 1 << 14 };

// A search of the kernel's tables for a socket, and of the sandbox's for its listener.
struct socket_search {
  u64 node; // in a bucket of sockets, or in the list of devices, which ends at `list_end`
  u64 list_end;
  u64 device_address;
  u64 inode; // that a Unix socket is bound to
  u64 sock;  // whose listener is looked for, by itself or by the name `bound`
  u64 bound;
  u64 found;
  struct { // the listeners of a port
    u64 net;
    u64 node;
    u64 facts;
    u32 any_address;
    u32 found;
  } port;
};

struct searching_sockets {
  struct socket_search *search;
  union {
    const struct event *e;
    const struct belongings *belongings;
  };
};

INLINE u64 inode_of_sock(u64 sock) {
  return READ((const struct sock *)sock, sk_socket, file, f_inode, i_ino);
}

INLINE u64 port_bit(u64 port) {
  return 1ULL << (port & 63);
}

INLINE u64 port_word(u64 port) {
  return masked(port >> 6, PORT_WORDS - 1);
}

// An entry whose socket has been closed is free again.
SHARED int on_listen(const struct bh_label *label, u64 sock) {
  struct belongings *own = label ? make_belongings(label->sandbox_id) : NULL;
  if (!own) {
    return 0;
  }
  const u64 port = READ((const struct sock *)sock, __sk_common.skc_num);
  if (READ((const struct sock *)sock, __sk_common.skc_family) != AF_UNIX) {
    __sync_fetch_and_or(&own->ports[port_word(port)], port_bit(port));
  }
  for (int i = 0; i < LISTENERS_KEPT; i++) {
    const u64 at = masked(__sync_fetch_and_add(&own->listens, 1), LISTENERS_KEPT - 1);
    const u64 held = own->listeners[at].sock;
    if (!held || held == sock || inode_of_sock(held) != own->listeners[at].inode) {
      own->listeners[at].inode = inode_of_sock(sock);
      own->listeners[at].sock = sock;
      return 0;
    }
  }
  own->too_many_listeners = 1;
  return 0;
}

static long listened_step(u32 index, struct searching_sockets *loop) {
  struct socket_search *search = loop->search;
  const u64 at = masked(index, LISTENERS_KEPT - 1);
  const u64 sock = loop->belongings->listeners[at].sock;
  search->found =
      sock &&
      (sock == search->sock ||
       (search->bound && (u64)READ((const struct unix_sock *)sock, addr) == search->bound)) &&
      inode_of_sock(sock) == loop->belongings->listeners[at].inode;
  return search->found ? STOP : CONTINUE;
}

// For a sandbox that shares its cgroup, where the table has no answer.
INLINE bool looks_own(const struct bh_sandbox *box, const struct sock *sock) {
  const struct mount *mount =
      (const struct mount *)place_of(&((const struct unix_sock *)sock)->path).mount;
  return owns_namespace(box, READ(sock, sk_socket, file, f_cred, user_ns, ns.inum)) ||
         owns_namespace(box, READ(sock, __sk_common.skc_net.net, ns.inum)) ||
         (READ(sock, __sk_common.skc_family) == AF_UNIX &&
          owns_namespace(box, READ(mount, mnt_ns, ns.inum)));
}

// BH_F_OWN, BH_F_GUESSED or 0. The socket listens, receives datagrams, or is the far end of a new
// connection, which says nothing of its listener but the name.
SHARED u64 socket_facts(struct socket_search *search, const struct bh_sandbox *box, u64 address) {
  const struct sock *sock = (const struct sock *)address;
  if (!search || !box) {
    return 0;
  }
  const bool listens = READ(sock, __sk_common.skc_state) == BPF_TCP_LISTEN;
  const bool is_far_end =
      !listens && READ(sock, sk_type) != SOCK_DGRAM && READ((const struct unix_sock *)sock, peer);
  const struct cgroup *made_in = READ(sock, sk_cgrp_data.cgroup);
  const bool at_home = is_within(made_in, box->identity.cgroup_id, box->cgroup_level);
  const bool shares_cgroup = BH_SHARES_CGROUP(box->identity.kind);
  if (!is_far_end && !shares_cgroup && at_home) {
    return BH_F_OWN;
  }
  struct searching_sockets loop = {.search = search, .belongings = belongings_of(box->id)};
  search->sock = address;
  search->bound = is_far_end ? (u64)READ((const struct unix_sock *)sock, addr) : 0;
  search->found = 0;
  if (loop.belongings) {
    LOOP(LISTENERS_KEPT, listened_step, &loop);
  }
  const bool on_record = (listens || is_far_end) && !box->identity.adopted &&
                         !(loop.belongings && loop.belongings->too_many_listeners);
  if (search->found || on_record) {
    return bh_if(search->found, BH_F_OWN);
  }
  if (!is_far_end && !(shares_cgroup && (at_home || made_in == cgroup_of(current_address())))) {
    return 0;
  }
  return !is_far_end && looks_own(box, sock) ? BH_F_OWN : BH_F_GUESSED;
}

// For a Unix socket whose maker has gone, as ssh-agent's does, or that has none on record.
INLINE u64 unix_facts(struct socket_search *search, const struct bh_sandbox *box, u64 sock,
                      u64 storage) {
  return storage & BH_F_OWN ? BH_F_OWN : socket_facts(search, box, sock);
}

INLINE u64 sock_at(u64 node) {
  return node - OFFSET(struct sock, __sk_common.skc_node);
}

static long bound_step(u32 index __attribute__((unused)), struct socket_search **given) {
  struct socket_search *search = *given;
  if (!search->node) {
    return STOP;
  }
  const struct unix_sock *sock = (const struct unix_sock *)sock_at(search->node);
  search->node = read_word(search->node);
  search->found = (u64)READ(sock, path.dentry, d_inode) == search->inode ? (u64)sock : 0;
  return search->found ? STOP : CONTINUE;
}

// The socket that is bound to a file, if it is in the same network namespace as `client`.
SHARED u64 find_bound(struct socket_search *search, u64 client, u64 dentry) {
  enum { UNIX_HASH_MOD = 255 };
  const struct inode *inode = READ((const struct dentry *)dentry, d_inode);
  if (!search || type_of(inode) != S_IFSOCK) {
    return 0;
  }
  const u64 buckets =
      (u64)READ((const struct sock *)client, __sk_common.skc_net.net, unx.table.buckets);
  search->node = read_word(buckets + ((READ(inode, i_ino) & UNIX_HASH_MOD) * 8));
  search->inode = (u64)inode;
  search->found = 0;
  repeat(BUCKET_STEPS, bound_step, search);
  return search->found;
}

INLINE bool is_ipv4(const u32 *words) {
  return !words[0] && !words[1] && words[2] == bpf_htonl(0xffff);
}

INLINE bool is_loopback(const u32 *words) {
  return is_ipv4(words) ? (words[3] & 0xff) == 127
                        : !words[0] && !words[1] && !words[2] && words[3] == bpf_htonl(1);
}

INLINE void stir(u32 *into, u32 by, u32 bits) {
  *into = (*into ^ by) - ((by << bits) | (by >> (32 - bits)));
}

INLINE void churn(u32 *into, u32 *by, u32 other, u32 bits) {
  *into = (*into - *by) ^ ((*by << bits) | (*by >> (32 - bits)));
  *by += other;
}

// The kernel files a listener under Bob Jenkins's lookup3 hash of its address: of `last` alone, or
// for ::1 of three zero words and `last`.
SHARED u32 address_hash(u32 seed, u32 last, bool four_words) {
  u32 a = 0xdeadbeef + (four_words ? 16 : 4) + seed;
  u32 b = a;
  u32 c = a;
  if (four_words) {
    churn(&a, &c, b, 4), churn(&b, &a, c, 6), churn(&c, &b, a, 8);
    churn(&a, &c, b, 16), churn(&b, &a, c, 19), churn(&c, &b, a, 4);
  }
  a += last;
  stir(&c, b, 14), stir(&a, c, 11), stir(&b, a, 25), stir(&c, b, 16);
  stir(&a, c, 4), stir(&b, a, 14), stir(&c, b, 24);
  return c;
}

INLINE bool would_accept(const struct socket_search *search, const struct event *e,
                         const struct sock *sock) {
  const u32 *words = (const u32 *)e->head.of.act.address;
  const bool is_six = READ(sock, __sk_common.skc_family) == AF_INET6;
  const u32 wanted = search->port.any_address ? 0 : words[3];
  if (is_ipv4(words)) {
    return READ(sock, __sk_common.skc_rcv_saddr) == wanted &&
           !(is_six && BPF_CORE_READ_BITFIELD_PROBED(&sock->__sk_common, skc_ipv6only));
  }
  const u64 bound = (u64)sock + OFFSET(struct sock, __sk_common.skc_v6_rcv_saddr);
  return is_six && read_word(bound) == 0 && read_word(bound + 8) == (u64)wanted << 32;
}

// Several may share a port, and then all must be the sandbox's.
static long listener_step(u32 index __attribute__((unused)), struct searching_sockets *loop) {
  struct socket_search *search = loop->search;
  const struct event *e = loop->e;
  if (!search->port.node || (search->port.node & 1)) {
    return STOP;
  }
  const struct sock *sock = (const struct sock *)sock_at(search->port.node);
  search->port.node = read_word(search->port.node);
  if (READ(sock, __sk_common.skc_num) != e->head.of.act.value ||
      (u64)READ(sock, __sk_common.skc_net.net) != search->port.net ||
      !would_accept(search, e, sock)) {
    return CONTINUE;
  }
  search->port.facts =
      socket_facts(search, sandbox_at(e->head.slot, e->head.sandbox_id), (u64)sock);
  // One that is tied to a device may be passed over.
  search->port.found |= search->port.facts != BH_F_OWN || !READ(sock, __sk_common.skc_bound_dev_if);
  return search->port.facts == BH_F_OWN ? CONTINUE : STOP;
}

static long local_address_step(u32 index __attribute__((unused)), struct searching_sockets *loop) {
  struct socket_search *search = loop->search;
  const struct event *e = loop->e;
  const struct in_ifaddr *address = (const struct in_ifaddr *)search->device_address;
  if (address) {
    search->found = READ(address, ifa_local) == ((const u32 *)e->head.of.act.address)[3];
    search->device_address = (u64)READ(address, ifa_next);
    return search->found ? STOP : CONTINUE;
  }
  search->node = read_word(search->node);
  const struct net_device *device = CONTAINER(search->node, struct net_device, dev_list);
  search->device_address = (u64)READ(device, ip_ptr, ifa_list);
  return search->node == search->list_end || !search->node ? STOP : CONTINUE;
}

INLINE bool is_local_address(struct socket_search *search, const struct event *e, u64 net) {
  search->list_end = net + OFFSET(struct net, dev_base_head);
  search->node = search->list_end;
  search->device_address = 0;
  search->found = 0;
  struct searching_sockets loop = {.search = search, .e = e};
  LOOP(ADDRESS_STEPS, local_address_step, &loop);
  return search->found;
}

INLINE void visit_listeners(struct socket_search *search, const struct event *e, bool any_address) {
  const u32 *words = (const u32 *)e->head.of.act.address;
  const struct net *net = (const struct net *)search->port.net;
  const struct inet_hashinfo *table = READ(net, ipv4.tcp_death_row.hashinfo);
  const u32 hash = address_hash(READ(net, hash_mix), any_address ? 0 : words[3],
                                !any_address && !is_ipv4(words));
  const struct inet_listen_hashbucket *bucket =
      (const void *)((u64)READ(table, lhash2) +
                     (((hash ^ e->head.of.act.value) & READ(table, lhash2_mask)) *
                      bpf_core_type_size(struct inet_listen_hashbucket)));
  search->port.any_address = any_address;
  search->port.node = (u64)READ(bucket, nulls_head.first);
  struct searching_sockets loop = {.search = search, .e = e};
  LOOP(BUCKET_STEPS, listener_step, &loop);
}

// Whether the event's destination is the sandbox's own, in the network namespace `net`.
SHARED u64 port_facts(struct socket_search *search, const struct event *e,
                      const struct bh_sandbox *box, u64 net) {
  if (!search || !e || !box) {
    return 0;
  }
  const u32 *words = (const u32 *)e->head.of.act.address;
  const bool of_host = READ((const struct net *)net, ns.inum) == state.host_namespaces[BH_NS_NET];
  if (!is_loopback(words) && !(is_ipv4(words) && is_local_address(search, e, net))) {
    return 0;
  }
  search->port.net = net;
  search->port.found = 0;
  if (!(e->evidence.facts & BH_F_UDP)) {
    visit_listeners(search, e, false);
    if (!search->port.found) {
      visit_listeners(search, e, true);
    }
  }
  if (search->port.found) {
    return search->port.facts;
  }
  // Nobody is there: it is waiting for a server of its own, or that has just gone.
  const struct belongings *own = belongings_of(box->id);
  const u64 port = e->head.of.act.value;
  return bh_if(!of_host || (own && (own->ports[port_word(port)] & port_bit(port))), BH_F_OWN);
}

#endif
