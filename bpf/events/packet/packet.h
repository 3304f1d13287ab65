// A packet's headers, and a run of the reader over what follows them.
#ifndef BULKHEAD_EVENTS_PACKET_PACKET_H
#define BULKHEAD_EVENTS_PACKET_PACKET_H

#include "events/packet/flow.h"

enum { TCP_FIN = 0x01, TCP_SYN = 0x02, TCP_URGENT = 0x20, CHUNK_BYTES = 128 };

// As it is on the wire: what leaves has been through address translation.
struct packet {
  u32 from[4];
  u32 to[4];
  u16 from_port; // 0 if the protocol has none
  u16 to_port;
  u32 sequence; // of its first byte of data
  u32 at;       // where the data starts
  u32 size;
  u8 protocol;
  u8 flags;
  u8 is_six;
};

INLINE void read_network_header(struct __sk_buff *buffer, struct packet *packet) {
  enum { HOP_OPTIONS = 0, ROUTING = 43, DESTINATION_OPTIONS = 60 };
  u32 head[5] = {};
  bpf_skb_load_bytes(buffer, 0, head, sizeof(head));
  packet->is_six = (head[0] & 0xf0) == 0x60;
  if (!packet->is_six) {
    packet->at = (head[0] & 15) * 4;
    packet->protocol = head[2] >> 8;
    set_ipv4(packet->from, head[3]);
    set_ipv4(packet->to, head[4]);
    return;
  }
  bpf_skb_load_bytes(buffer, 8, packet, sizeof(packet->from) + sizeof(packet->to));
  packet->at = 40;
  packet->protocol = head[1] >> 16;
  for (int i = 0; i < 4 && (packet->protocol == HOP_OPTIONS || packet->protocol == ROUTING ||
                            packet->protocol == DESTINATION_OPTIONS);
       i++) {
    bpf_skb_load_bytes(buffer, packet->at, head, 2);
    packet->protocol = head[0];
    packet->at += (((head[0] >> 8) & 255) + 1) * 8;
  }
}

SHARED int read_headers(struct __sk_buff *buffer, struct packet *packet, bool has_ports) {
  if (!packet) {
    return 0;
  }
  read_network_header(buffer, packet);
  u32 head[4] = {};
  if (has_ports && packet->protocol == IPPROTO_TCP) {
    bpf_skb_load_bytes(buffer, packet->at, head, 16);
    packet->at += ((head[3] >> 4) & 15) * 4;
  } else if (has_ports) {
    bpf_skb_load_bytes(buffer, packet->at, head, 4);
    packet->at += 8;
  }
  packet->from_port = bpf_ntohs((u16)head[0]);
  packet->to_port = bpf_ntohs(head[0] >> 16);
  packet->flags = head[3] >> 8;
  packet->sequence = bpf_ntohl(head[1]) + ((packet->flags & TCP_SYN) != 0);
  packet->size = buffer->len > packet->at ? buffer->len - packet->at : 0;
  return 0;
}

// Leaves out what comes before the sequence number `next`.
INLINE void trim_to(struct packet *packet, u32 next) {
  const s32 old = (s32)(next - packet->sequence);
  const u32 count = old <= 0 ? 0 : ((u32)old < packet->size ? (u32)old : packet->size);
  packet->at += count;
  packet->size -= count;
  packet->sequence += count;
}

struct packet_work {
  struct packet packet;
  u32 at;
  u32 end;
  u32 chunk_at;
  u32 message_bytes; // of each datagram in it; 0 for TCP
  u32 finding;
  u32 is_refused;
  u64 last_name;
  struct destination_search search;
  u8 chunk[CHUNK_BYTES];
  struct bh_reader reader;
};

struct reading {
  struct __sk_buff *buffer;
  struct packet_work *own;
};

static long byte_step(u32 index __attribute__((unused)), struct reading *loop) {
  struct packet_work *own = loop->own;
  struct bh_reader *reader = &own->reader;
  if (own->message_bytes && !reader->frame_left) {
    bh_begin_message(reader, at_most(own->end - own->at, own->message_bytes));
  }
  own->at += bh_pass_over(reader, own->end - own->at);
  if (own->at >= own->end) {
    return STOP;
  }
  if (own->at - own->chunk_at >= CHUNK_BYTES) {
    own->chunk_at = own->at;
    bpf_skb_load_bytes(loop->buffer, own->at, own->chunk,
                       masked(at_most(own->end - own->at, CHUNK_BYTES) - 1, CHUNK_BYTES - 1) + 1);
  }
  own->finding =
      bh_read_byte(reader, own->chunk[masked(own->at++ - own->chunk_at, CHUNK_BYTES - 1)]);
  return own->finding ? STOP : CONTINUE;
}

// Reads on to the next bh_finding, or to the packet's end.
SHARED u32 read_on(struct __sk_buff *buffer, struct packet_work *own) {
  if (!own) {
    return BH_NOTHING;
  }
  struct reading loop = {buffer, own};
  own->finding = BH_NOTHING;
  HOT_LOOP(own->end - own->at, byte_step, &loop);
  return own->finding;
}

// With a reader from an earlier segment, or else a new one of that framing.
INLINE void start_reading(struct packet_work *own, const struct packet *packet,
                          const struct saved_reader *saved, u8 framing, u32 message_bytes) {
  own->packet = *packet;
  own->at = packet->at;
  own->end = packet->at + packet->size;
  own->chunk_at = own->at - CHUNK_BYTES;
  own->message_bytes = message_bytes;
  own->is_refused = 0;
  if (saved) {
    bpf_probe_read_kernel(&own->reader, sizeof(*saved), saved);
  } else {
    __builtin_memset(&own->reader, 0, __builtin_offsetof(struct bh_reader, name));
    own->reader.framing = framing;
  }
}

// False if there is no room, or if the name so far is too long to be kept.
INLINE bool save_reader(void *map, struct bpf_sock *socket, const struct bh_reader *reader) {
  struct saved_reader *saved = bpf_sk_storage_get(map, socket, 0, BPF_SK_STORAGE_GET_F_CREATE);
  if (!saved) {
    count_loss(BH_LOST_SOCKET);
    return false;
  }
  bpf_probe_read_kernel(saved, sizeof(*saved), reader);
  return !reader->in_name || reader->host.length <= BH_HOST_BYTES;
}

INLINE void set_name(struct event *e, const struct bh_reader *reader) {
  begin_text(e, BH_T_DETAIL);
  const u64 length = at_most(reader->host.length, BH_SPELLED_BYTES);
  bpf_probe_read_kernel(text_at(e, e->text_used), length, reader->name);
  e->text_used += length;
  end_text(e, BH_T_DETAIL);
}

#endif
