// A folder that a wildcard stands for, such as a repository under `work/*/.git/hooks`, may be moved
// or linked to like any other, unless that changes what is closed within it. So its entries are
// matched under the name that it had and the name that it gets. Only entries in the kernel's cache
// are seen, which holds whatever was made or used lately.
#ifndef BULKHEAD_EVENTS_FILE_MOVE_H
#define BULKHEAD_EVENTS_FILE_MOVE_H

#include "events/file/file.h"

enum { TO_END = 1 << 0, FROM_END = 1 << 1, ENTRIES_SURVEYED = 1 << 16 };
enum {
  MAY_HOLD = BH_M_NEAR_DENIED | BH_M_NEAR_LISTED | BH_M_ABOVE_DENIED | BH_M_ABOVE_LISTED |
             BH_M_NEAR_UNREADABLE | BH_M_ABOVE_UNREADABLE,
};

enum { MOVE_LEVELS = 32 };

// A walk of a folder's cached entries, with the states for each end of a move.
struct folder_walk {
  u64 node;
  u64 end;
  struct placed_states states[2];
};

struct survey {
  u32 subjects[2];
  u32 depth;
  u32 carries; // one bit for each end
  struct folder_walk levels[MOVE_LEVELS];
};

struct surveying {
  struct survey *survey;
  struct event *e;
};

// What is above a listed path, and no folder, is a credential or a link.
INLINE u32 closed_marks(u32 marks, u32 type) {
  return marks & (BH_M_DENIED | BH_M_LISTED | bh_if(type != S_IFDIR, BH_M_ABOVE_LISTED) |
                  bh_if(type == S_IFLNK, BH_M_ABOVE_DENIED));
}

INLINE struct folder_walk *level_at(struct survey *survey, u32 depth) {
  return &survey->levels[masked(depth, MOVE_LEVELS - 1)];
}

// The marks of the text in hand, as an entry of the folder that is being walked, at one end.
SHARED u32 match_entry(struct survey *survey, struct event *e, u32 end) {
  if (!survey || !e) {
    return 0;
  }
  const struct placed_states *from = &level_at(survey, survey->depth)->states[masked(end, 1)];
  struct placed_states *to = &level_at(survey, survey->depth + 1)->states[masked(end, 1)];
  u32 marks = 0;
#pragma nounroll
  for (u32 pass = 0; pass <= BH_ANCHORS; pass++) {
    start_match(e, pass == BH_ANCHORS ? survey->subjects[masked(end, 1)] : BH_S_ANCHORED, 0,
                e->text_used);
    e->run.states = from->after[pass];
    marks |= finish_match(e);
    to->after[pass] = e->run.states;
  }
  return marks;
}

// Whether both ends have come to the same states, so that nothing below can differ.
INLINE bool are_alike(const struct survey *survey, const struct folder_walk *level) {
  u32 difference = survey->subjects[0] ^ survey->subjects[1];
#pragma unroll
  for (int i = 0; i < (BH_ANCHORS + 1) * BH_PARTS; i++) {
    difference |= level->states[0].after[i / BH_PARTS].of[i % BH_PARTS] ^
                  level->states[1].after[i / BH_PARTS].of[i % BH_PARTS];
  }
  return masked(difference, ~0U) == 0;
}

static long entry_step(u32 index __attribute__((unused)), struct surveying *loop) {
  struct survey *survey = loop->survey;
  struct event *e = loop->e;
  struct folder_walk *level = level_at(survey, survey->depth);
  if (level->node == level->end || !level->node) {
    return survey->depth-- == 0 ? STOP : CONTINUE;
  }
  const struct dentry *entry = child_at(level->node);
  level->node = read_word(level->node);
  const u32 type = type_of(READ(entry, d_inode));
  if (!type || !READ(entry, d_hash.pprev)) {
    return CONTINUE;
  }
  e->text_used = 0;
  put_byte(e, '/');
  append_text(e, (u64)READ(entry, d_name.name), NAME_BYTES, KERNEL_STRING);
  struct folder_walk *below = level_at(survey, survey->depth + 1);
  const u32 to = match_entry(survey, e, 0);
  const u32 from = match_entry(survey, e, 1);
  survey->carries |= bh_if(closed_marks(to, type) && !closed_marks(from, type), TO_END) |
                     bh_if(closed_marks(from, type) && !closed_marks(to, type), FROM_END) |
                     bh_if(from & ~to & BH_M_UNREADABLE, FROM_END);
  if (type == S_IFDIR && ((to | from) & MAY_HOLD) && !are_alike(survey, below) &&
      survey->depth + 2 < MOVE_LEVELS) {
    below->node = first_child((u64)entry);
    below->end = children_end((u64)entry);
    survey->depth++;
  }
  return survey->carries ? STOP : CONTINUE;
}

SHARED u32 match_end(struct survey *survey, struct event *e, u32 end, bool own) {
  if (!survey || !e) {
    return 0;
  }
  const u32 marks =
      own ? match_text(e, BH_S_WRITE_VIEW, BH_T_PATH) : match_placed(e, BH_S_WRITE, BH_T_HOST_PATH);
  if (own) {
    e->placed = (struct placed_states){.after[BH_ANCHORS] = e->run.states};
  }
  survey->subjects[masked(end, 1)] = own ? BH_S_WRITE_VIEW : BH_S_WRITE;
  survey->levels[0].states[masked(end, 1)] = e->placed;
  return marks;
}

// Leaves the states for one end, at w->lookup.at. Returns its marks.
INLINE u32 place_end(struct work *w, const struct bh_label *label, u32 end) {
  struct event *e = &w->event;
  e->text_used = 0;
  const bool own = locate(&w->locator, e, label, &w->lookup.at, BH_S_WRITE) & BH_F_OWN;
  if (own) {
    set_view_path(e, BH_T_PATH, e->task, &w->lookup.at, PATH_BYTES);
  }
  return match_end(OWN(w, struct survey), e, end, own);
}

// Returns the ends at which something in the folder is closed that is not at the other.
SHARED u32 survey_folder(struct survey *survey, struct event *e, u64 folder) {
  if (!survey || !e || type_of(READ((const struct dentry *)folder, d_inode)) != S_IFDIR) {
    return 0;
  }
  survey->depth = 0;
  survey->carries = 0;
  survey->levels[0].node = first_child(folder);
  survey->levels[0].end = children_end(folder);
  struct surveying loop = {survey, e};
  LOOP(ENTRIES_SURVEYED, entry_step, &loop);
  return survey->carries;
}

INLINE bool is_near(u32 marks) {
  return marks & (BH_M_NEAR_DENIED | BH_M_NEAR_LISTED | BH_M_NEAR_UNREADABLE);
}

// A symlink comes to be at w->lookup.at, in `folder`. It moves nothing, but gives its target a
// name.
INLINE u32 survey_link(struct work *w, const struct bh_label *label, u64 folder, u64 target,
                       u32 memory) {
  struct event *e = &w->event;
  const u64 mount = w->lookup.at.mount;
  if (!target || !is_near(place_end(w, label, 0))) {
    return 0;
  }
  w->lookup.at = (struct bh_place){mount, folder};
  if (!find_place(w, FROM_LAST_PLACE, target, memory, FOLLOW_LAST) || has_tail(e)) {
    return 0;
  }
  place_end(w, label, 1);
  return survey_folder(OWN(w, struct survey), e, w->lookup.at.dentry) & TO_END;
}

INLINE struct work *begin_survey(const struct bh_label *label) {
  struct work *w = begin(label, BH_WRITE, BH_OP_rename, AFTER);
  if (w) {
    struct event *e = &w->event;
    e->evidence.facts |= BH_F_MOVES;
  }
  return w;
}

// Before the act, with its new name at label->place. `from` is what is renamed or linked; or else
// `target` is the text of a new symlink.
SHARED u32 survey_move(const struct bh_label *label, u64 from, u64 target) {
  const struct inode *moved = READ((const struct dentry *)from, d_inode);
  const u64 to = label ? label->place.dentry : 0;
  target = type_of(moved) == S_IFLNK ? (u64)READ(moved, i_link) : target;
  const bool matters = target || type_of(moved) == S_IFDIR ||
                       type_of(READ((const struct dentry *)to, d_inode)) == S_IFDIR;
  struct work *w = label && matters ? begin_survey(label) : NULL;
  if (!w) {
    return 0;
  }
  struct event *e = &w->event;
  u32 carries = 0;
  w->lookup.at = label->place;
  if (target) {
    carries = survey_link(w, label, (u64)READ((const struct dentry *)to, d_parent), target,
                          KERNEL_STRING);
  } else {
    const u32 marks = place_end(w, label, 0);
    w->lookup.at.dentry = from;
    if (is_near(marks | place_end(w, label, 1))) { // an exchange moves both
      carries = survey_folder(OWN(w, struct survey), e, from) |
                survey_folder(OWN(w, struct survey), e, to);
    }
  }
  release_work(w);
  return carries;
}

// In an exchange, what was at the new name is moved too.
INLINE u32 exchange_bit(const struct bh_label *label) {
  return bh_if(is_exchange(label), SOURCE);
}

INLINE bool find_argument(struct work *w, const struct bh_label *label, u8 fd, u8 path) {
  return find_place(w, folder_argument(label, fd), argument(label, path), USER_STRING, FIND_LAST);
}

// After the rename, link or symlink in label->call.
SHARED u32 survey_move_call(struct bh_label *label) {
  struct work *w = label && label->call.result == 0 ? begin_survey(label) : NULL;
  if (!w) {
    return 0;
  }
  struct event *e = &w->event;
  const struct call_shape *shape = shape_of(label);
  const bool found = find_argument(w, label, shape->fd, shape->path) && !has_tail(e);
  const struct dentry *to = (const struct dentry *)w->lookup.at.dentry;
  const u32 type = found ? type_of(READ(to, d_inode)) : 0;
  const bool exchanged = found && exchange_bit(label);
  u32 carries = 0;
  if (type == S_IFLNK) {
    const bool is_new = shape->operation == BH_OP_symlink;
    carries = survey_link(w, label, (u64)READ(to, d_parent),
                          is_new ? label->call.args[0] : (u64)READ(to, d_inode, i_link),
                          is_new ? USER_STRING : KERNEL_STRING);
  } else if (type == S_IFDIR || exchanged) {
    const u32 marks = place_end(w, label, 0);
    if (find_argument(w, label, shape->second_fd, shape->second_path) &&
        is_near(marks | place_end(w, label, 1))) {
      carries = survey_folder(OWN(w, struct survey), e, (u64)to) |
                (has_tail(e) ? 0 : survey_folder(OWN(w, struct survey), e, w->lookup.at.dentry));
    }
  }
  release_work(w);
  return carries;
}

#endif
