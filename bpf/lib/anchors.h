// Places a path against its sandbox's workspace and its launcher's home; see abi/anchors.h.
#ifndef BULKHEAD_LIB_ANCHORS_H
#define BULKHEAD_LIB_ANCHORS_H

#include "lib/match.h"

// Keeps a text. Returns 0, and counts it, if it is too long or there is no room.
SHARED int keep_path(struct event *e, u32 which, u64 key) {
  static const struct bh_known_path none = {};
  const u64 stored_key = key;
  const u32 length = e ? span_of(e, which)->length : 0;
  if (length < BH_KNOWN_PATH_BYTES) {
    put_entry(&known_paths, &stored_key, &none, BPF_NOEXIST);
  }
  struct bh_known_path *kept = find_entry(&known_paths, &stored_key);
  if (!e || !kept) {
    count_loss(BH_LOST_PATH);
    return 0;
  }
  bpf_probe_read_kernel(kept->text, masked(length, BH_KNOWN_PATH_BYTES - 1),
                        text_at(e, span_of(e, which)->at));
  kept->length = length;
  return 1;
}

// Returns 0 if there is no such path.
SHARED int set_known_path(struct event *e, u32 which, u64 owner, u32 role) {
  const struct bh_known_path *kept = known_path(owner, role);
  if (!e || !kept) {
    return 0;
  }
  const u32 length = masked(kept->length, BH_KNOWN_PATH_BYTES - 1);
  begin_text(e, which);
  bpf_probe_read_kernel(text_at(e, e->text_used), length, kept->text);
  e->text_used += length;
  end_text(e, which);
  return 1;
}

// Leaves the number of equal bytes as the state.
static long compare_step(u32 index, struct matching *loop) {
  struct event *e = loop->e;
  const bool equal = *text_at(e, e->match.from + index) ==
                     loop->anchor->text[masked(index, BH_KNOWN_PATH_BYTES - 1)];
  e->match.state += equal;
  return equal ? CONTINUE : STOP;
}

// The place of a text against a known path, or -1 if there is no such path.
INLINE int place_against(struct matching *loop, u32 which, u64 owner, u32 role) {
  struct event *e = loop->e;
  const struct bh_known_path *anchor = loop->anchor = known_path(owner, role);
  if (!anchor) {
    return -1;
  }
  const u32 length = span_of(e, which)->length;
  const u32 anchor_length = anchor->length;
  const u32 shared = at_most(length, anchor_length);
  e->match.from = span_of(e, which)->at;
  e->match.state = 0;
  HOT_LOOP(shared, compare_step, loop);
  if (shared == 0 || e->match.state != shared) {
    return 0;
  }
  if (length < anchor_length) {
    return anchor->text[masked(length, BH_KNOWN_PATH_BYTES - 1)] == '/' ? BH_ABOVE_ANCHOR : 0;
  }
  return length == shared || *text_at(e, e->match.from + shared) == '/' ? (int)(length - shared) + 1
                                                                        : 0;
}

// Only a script's own path is matched as BH_T_PATH.
INLINE u16 *places_of(struct event *e, u32 which) {
  return e->head.of.act.places[masked(which == BH_T_PATH, 1)];
}

// A pass is over the whole path, or over what lies below an anchor. That anchor's byte stands in
// front of the text while it lasts. Returns where the text is, above its length.
SHARED u32 begin_pass(struct event *e, u32 subject, u32 which, u32 pass) {
  if (!e) {
    return 0;
  }
  const bool is_whole = pass == BH_ANCHORS;
  const struct bh_span *span = span_of(e, which);
  const u32 place = e->pass.place = is_whole ? 1 : places_of(e, which)[masked(pass, 1)];
  const u32 bytes = is_whole ? span->length : at_most(bh_bytes_below(place), span->length) + 1;
  e->pass.at = span->at + span->length - bytes;
  e->pass.covered = *text_at(e, e->pass.at);
  *text_at(e, e->pass.at) = is_whole ? e->pass.covered : bh_anchor_byte(subject, pass);
  return e->pass.at << 16 | bytes;
}

SHARED int end_pass(struct event *e, u32 pass, u32 marks) {
  if (!e) {
    return 0;
  }
  const u32 place = e->pass.place;
  *text_at(e, e->pass.at) = e->pass.covered;
  if (place) {
    e->pass.marks = bh_with_anchored(e->pass.marks, marks, place);
  }
  if (place && place != BH_ABOVE_ANCHOR) {
    e->placed.after[at_most(pass, BH_ANCHORS)] = e->run.states;
  }
  return 0;
}

// A path's places go into the event under any profile, so that a trace can be judged under another.
SHARED int place_text(struct event *e, u32 which) {
  const struct bh_sandbox *box = e ? sandbox_at(e->head.slot, e->head.sandbox_id) : NULL;
  if (!e || !box) {
    return 0;
  }
  struct matching loop = {.e = e};
  u16 *places = places_of(e, which);
  e->evidence.facts |= bh_if(!box->knows_workspace, BH_F_NO_WORKSPACE);
#pragma nounroll
  for (u32 anchor = 0; anchor < BH_ANCHORS; anchor++) {
    const bool is_home = masked(anchor, 1) == BH_HOME;
    const int place = place_against(&loop, which, is_home ? box->identity.uid : box->id,
                                    is_home ? BH_HOME_OF_USER : BH_WORKSPACE_OF_SANDBOX);
    places[masked(anchor, 1)] = place >= 0 ? place : (is_home ? 0 : e->given_place);
    e->evidence.facts |= bh_if(is_home && place < 0, BH_F_NO_HOME);
  }
  return 0;
}

SHARED u32 match_passes(struct event *e, u32 subject, u32 which) {
  if (!e) {
    return 0;
  }
  e->placed = (struct placed_states){};
  e->pass.marks = 0;
  const u32 passes = profile_flags(e) & (BH_P_USES_WORKSPACE | BH_P_USES_HOME) ? 1 + BH_ANCHORS : 1;
#pragma nounroll
  for (u32 i = 0; i < passes; i++) {
    const u32 pass = at_most(i - 1, BH_ANCHORS); // the whole path first
    const u32 text = begin_pass(e, subject, which, pass);
    start_match(e, i == 0 ? subject : BH_S_ANCHORED, text >> 16, (u16)text);
    end_pass(e, pass, finish_match(e));
  }
  return e->pass.marks;
}

// A path's marks, with those of the profile's anchored entries. Leaves e->placed.
INLINE u32 match_placed(struct event *e, u32 subject, u32 which) {
  place_text(e, which);
  return match_passes(e, subject, which);
}

#endif
