// What both hook sets do with a file: find whose it is, and match it.
#ifndef BULKHEAD_EVENTS_FILE_FILE_H
#define BULKHEAD_EVENTS_FILE_FILE_H

#include "events/file/agent.h"
#include "events/file/cache.h"
#include "events/file/private.h"
#include "events/file/programs.h"
#include "lib/calls.h"
#include "lib/sandbox.h"

// A climb from `dentry` to the cgroup whose id is `home_id` or, if that is 0, to the folder `top`.
struct cgroup_climb {
  u64 dentry;
  u64 home_id;
  u64 top;
  u64 facts;
};

struct file_work {
  u64 makes_name; // the change gives a file a name that it did not have
  struct cgroup_climb climb;
  struct made_search made;
};

static long cgroup_level_step(u32 depth, struct cgroup_climb **given) {
  struct cgroup_climb *climb = *given;
  const struct dentry *dentry = (const struct dentry *)climb->dentry;
  const struct dentry *parent = READ(dentry, d_parent);
  if (climb->home_id ? READ(dentry, d_inode, i_ino) == climb->home_id
                     : climb->dentry == climb->top && parent != dentry) {
    climb->facts = depth == 0 ? BH_F_CGROUP_ROOT : 0;
    return STOP;
  }
  climb->dentry = (u64)parent;
  return parent == dentry ? STOP : CONTINUE;
}

// Where a cgroup file is, relative to the sandbox's own cgroup. A folder's inode number is its
// cgroup's id. A v1 hierarchy has no such anchor: there the top is what the runtime mounted.
SHARED u64 cgroup_facts(struct cgroup_climb *climb, const struct bh_sandbox *box,
                        const struct bh_place *place, bool is_folder) {
  if (!climb || !box || !place) {
    return 0;
  }
  const struct dentry *dentry = (const struct dentry *)place->dentry;
  const bool v2 = READ(dentry, d_sb, s_magic) == CGROUP2_SUPER_MAGIC;
  climb->dentry = (u64)(is_folder ? dentry : READ(dentry, d_parent));
  climb->home_id = v2 ? box->identity.cgroup_id : 0;
  climb->top = (u64)READ((const struct mount *)place->mount, mnt.mnt_root);
  climb->facts = BH_F_OUTSIDE;
  repeat(BH_MAX_CGROUP_DEPTH, cgroup_level_step, climb);
  return climb->facts;
}

enum screening { NOT_WATCHED, DESCRIBED, TO_LOCATE };

// Of what is opened, only plain files and raw devices are judged, and a process's memory as that.
SHARED int screen_open(struct event *e, const struct bh_place *place) {
  const struct dentry *dentry = place ? (const struct dentry *)place->dentry : NULL;
  const struct inode *inode = READ(dentry, d_inode);
  if (!e || !inode || has_tail(e)) {
    return TO_LOCATE;
  }
  const u32 mode = READ(inode, i_mode);
  if (is_raw_device(mode, READ(inode, i_rdev))) {
    e->evidence.facts |= BH_F_RAW_DEVICE;
    return TO_LOCATE;
  }
  if ((mode & S_IFMT) != S_IFREG) {
    return NOT_WATCHED;
  }
  if (READ(dentry, d_sb, s_magic) != PROC_SUPER_MAGIC || short_name(dentry) != WORD("mem")) {
    return TO_LOCATE;
  }
  const struct task_struct *target = task_of_proc_inode(inode);
  e->evidence.kind = BH_PTRACE;
  e->evidence.facts &= BH_F_SETUP | BH_F_UNRESOLVED | BH_F_UNCONFINED;
  e->head.operation = BH_OP_proc_mem;
  set_view_path(e, BH_T_PATH, e->task, place, 1024);
  return target ? set_target(e, (u64)target) + DESCRIBED : NOT_WATCHED;
}

// What deny.read says of a file by the names that the sandbox has for it. One that has made mounts
// of its own could call it anything, so there the name within its storage counts too.
SHARED u32 match_unreadable(struct event *e, const struct bh_label *label,
                            const struct bh_place *place) {
  const struct bh_sandbox *box = label ? sandbox_of(label) : NULL;
  if (!e || !box || !place) {
    return 0;
  }
  const u32 subject = e->evidence.kind == BH_WRITE ? BH_S_WRITE_VIEW : BH_S_READ;
  if ((e->evidence.facts & BH_F_OWN) && namespace_of(e->task, BH_NS_MNT) != label->mnt_ns) {
    e->walk.root = (struct bh_place){0, box->root_dentry};
    begin_text(e, BH_T_SOURCE);
    end_path(e, BH_T_SOURCE, !append_path(e, 0, place->dentry, PATH_BYTES));
  }
  return (match_text(e, subject, BH_T_PATH) | match_text(e, subject, BH_T_SOURCE)) &
         BH_UNREADABLE_MARKS;
}

INLINE u32 watch_flag(const struct event *e) {
  if (e->evidence.facts & BH_F_SETUP) {
    return 0;
  }
  return profile_flags(e) &
         (e->evidence.kind == BH_WRITE ? BH_P_WATCHES_WRITES : BH_P_WATCHES_READS);
}

// Whether the file matters though it breaks nothing: a rule may be about it, or the profile may.
SHARED bool is_wanted(struct event *e) {
  if (!e) {
    return false;
  }
  const u32 watch = watch_flag(e);
  if (watch && e->head.texts[BH_T_PATH].length == 0) { // not known yet
    return true;
  }
  if (watch &&
      ((match_text(e, BH_S_WATCHED, BH_T_PATH) | match_text(e, BH_S_WATCHED, BH_T_HOST_PATH)) &
       watch)) {
    e->evidence.facts |= BH_F_WATCHED;
    return true;
  }
  const u32 flags = profile_flags(e);
  if (e->evidence.kind != BH_WRITE) {
    return (flags & BH_P_DENIES_READ) && e->head.texts[BH_T_PATH].length == 0;
  }
  return (flags & (BH_P_DENIES_READ | BH_P_DENIES_WRITE)) ||
         (e->assignment & BH_ASSIGNMENT_PENDING);
}

// Completes the event of a file that has been located. Returns 0 if there is nothing to judge.
SHARED int match_file(struct work *w, struct bh_label *label, const struct bh_place *place,
                      u64 facts) {
  const struct bh_sandbox *box = label ? sandbox_of(label) : NULL;
  if (!w || !box || !place) {
    return 0;
  }
  struct event *e = &w->event;
  struct file_work *own = OWN(w, struct file_work);
  const struct dentry *dentry = (const struct dentry *)place->dentry;
  const struct inode *inode = has_tail(e) ? NULL : READ(dentry, d_inode);
  const u64 magic = READ(dentry, d_sb, s_magic);
  const bool writes = e->evidence.kind == BH_WRITE;
  facts &= e->evidence.facts & BH_F_RAW_DEVICE ? ~BH_F_OWN : ~0ULL;
  if (writes && !facts) {
    facts = inode && is_unnamed(dentry, e->head.operation) ? BH_F_UNNAMED
            : magic == TMPFS_MAGIC ? private_facts(&own->made, e, (u64)inode, own->makes_name)
                                   : 0;
  }
  if (magic == CGROUP2_SUPER_MAGIC || magic == CGROUP_SUPER_MAGIC) {
    facts |= cgroup_facts(&own->climb, box, place, has_tail(e) || type_of(inode) == S_IFDIR);
  }
  e->evidence.facts |= facts;
  const bool may_plant = writes && may_place_program(e, label, own->makes_name);
  if ((facts & BH_F_OWN) && !may_plant && !is_wanted(e)) {
    return 0;
  }
  e->evidence.marks = match_placed(e, writes ? BH_S_WRITE : BH_S_READ, BH_T_HOST_PATH);
  if (!(facts & (BH_F_OWN | BH_F_PSEUDO))) {
    match_agent_file(e, label->roles, own->makes_name);
  }
  if (!writes && !bh_judge_read(&e->evidence) && !is_wanted(e)) {
    return 0;
  }
  set_view_path(e, BH_T_PATH, e->task, place, PATH_BYTES);
  if (may_plant) {
    note_program(e, label);
  }
  if (writes && (facts & BH_F_OWN)) {
    e->evidence.second_marks = match_text(e, BH_S_WRITE_VIEW, BH_T_PATH);
  }
  if (profile_flags(e) & BH_P_DENIES_READ) {
    e->evidence.second_marks |= match_unreadable(e, label, place);
  }
  if (writes ? (facts & BH_F_OWN) && !is_wanted(e)
             : !bh_judge_read(&e->evidence) && !is_wanted(e)) {
    return 0;
  }
  if (writes && (facts & BH_F_OUTSIDE) &&
      e->head.error == 0) { // the move that follows is the same act
    label->cgroup_reported = e->stage == AFTER;
  }
  return 1;
}

// Fills in the event for a file. Returns 0 if there is nothing to judge.
INLINE int describe_file(struct work *w, struct bh_label *label, const struct bh_place *place) {
  struct event *e = &w->event;
  const int screening = e->head.operation == BH_OP_open ? screen_open(e, place) : TO_LOCATE;
  if (screening != TO_LOCATE) {
    return screening == DESCRIBED;
  }
  const u32 subject = e->evidence.kind == BH_WRITE ? BH_S_WRITE : BH_S_READ;
  return match_file(w, label, place, locate(&w->locator, e, label, place, subject));
}

INLINE void set_file_result(struct event *e, s64 result) {
  set_result(e, result);
  if (e->evidence.kind == BH_WRITE && (result == -EROFS || result == -EACCES)) {
    e->evidence.facts |= BH_F_HARMLESS;
  }
}

INLINE bool is_refusal(s64 result) {
  return result == -EACCES || result == -EPERM || result == -EROFS || result == -ETXTBSY;
}

// A change is given as its operation, with these bits added.
enum {
  OPERATION_BITS = 0xff,
  NEW_NAME = 0x100,     // the place is the name that it makes
  UNKNOWN_NAME = 0x200, // the place is only the folder, or not even sure to be that
  CARRIES = 0x400,      // see move.h
  SOURCE = 0x800,       // the place is what is renamed or linked
};
_Static_assert((int)BH_OPERATION_COUNT <= (int)OPERATION_BITS, "the bits above are taken");

// Whatever lies below the place comes or goes with it.
INLINE bool carries_subtree(u32 operation) {
  return operation == BH_OP_rename || operation == BH_OP_link || operation == BH_OP_symlink ||
         operation == BH_OP_subvolume_snapshot || operation == BH_OP_subvolume_delete;
}

INLINE struct work *begin_change(struct bh_label *label, u32 change, u32 stage, s64 result) {
  const u32 operation = change & OPERATION_BITS;
  struct work *w = begin(label, BH_WRITE, operation, stage);
  struct bh_sandbox *box = sandbox_of(label);
  if (w && box) {
    struct event *e = &w->event;
    set_file_result(e, result);
    OWN(w, struct file_work)->makes_name = change & NEW_NAME;
    e->evidence.facts |=
        bh_if(carries_subtree(operation), BH_F_MOVES) | bh_if(change & CARRIES, BH_F_CARRIES) |
        bh_if(change & SOURCE, BH_F_READS) | bh_if(change & UNKNOWN_NAME, BH_F_GUESSED);
    box->moves += operation == BH_OP_rename || operation == BH_OP_link;
  }
  return w;
}

INLINE int conclude_change(struct work *w, struct bh_label *label, const struct bh_place *place) {
  struct event *e = &w->event;
  if (!describe_file(w, label, place)) {
    return abandon(w);
  }
  set_act(e, hash_text(e, BH_T_PATH, 0) + place->mount);
  return conclude(w, label);
}

// Any change but an open, to a file that the hook has in hand. Returns a conclusion.
SHARED int on_change(struct bh_label *label, const struct bh_place *place, u32 change, u32 stage,
                     s64 result) {
  struct work *w = label && place ? begin_change(label, change, stage, result) : NULL;
  return w ? conclude_change(w, label, place) : 0;
}

// A path as the caller gave it.
struct named {
  u64 string;
  s32 folder;
  u32 change;
  u8 memory;
  u8 last;
  u8 stage;
  u8 in_folder; // the string is one level, in a folder that the hook has in hand
};

SHARED int on_named_change(struct bh_label *label, const struct named *name, s64 result) {
  struct work *w = label && name ? begin_change(label, name->change, name->stage, result) : NULL;
  if (!w) {
    return 0;
  }
  struct event *e = &w->event;
  if (!find_place(w, name->folder, name->string, name->memory, name->last)) {
    return abandon(w);
  }
  e->evidence.facts |= bh_if(name->string && !name->in_folder, BH_F_UNRESOLVED);
  return conclude_change(w, label, &w->lookup.at);
}

// A rename or link is one act, so after a violation at one end the other is only enforced.
INLINE u32 second_end_stage(u32 stage, int first) {
  return first & VIOLATED ? stage | ONLY_IF_ENFORCED : stage;
}

INLINE bool opens_for_writing(u64 flags) {
  return flags & (O_ACCMODE | O_CREAT | O_TRUNC);
}

INLINE u64 reading_facts(u64 flags) {
  return bh_if(opens_for_writing(flags) && (flags & O_ACCMODE) != O_WRONLY, BH_F_READS);
}

SHARED int on_refused_open(struct bh_label *label, const struct named *name, u64 flags,
                           s64 result) {
  const bool writes = opens_for_writing(flags);
  if (!label || !name || (flags & O_PATH) || (!writes && label->phase != BH_WORKLOAD)) {
    return 0;
  }
  struct work *w = begin(label, writes ? BH_WRITE : BH_READ, BH_OP_open, AFTER);
  if (!w) {
    return 0;
  }
  struct event *e = &w->event;
  if (!find_place(w, name->folder, name->string, name->memory, FOLLOW_LAST)) {
    return abandon(w);
  }
  OWN(w, struct file_work)->makes_name = 0;
  e->evidence.facts |= BH_F_UNRESOLVED | reading_facts(flags);
  e->head.of.act.value = (u32)flags;
  set_file_result(e, result);
  return conclude_change(w, label, &w->lookup.at);
}

// Writing to /dev/stdout opens again whatever the launcher gave it, which may be a host file.
SHARED bool is_own_output(u64 opened, u64 address) {
  const struct dentry *dentry = (const struct dentry *)address;
  for (int fd = 1; fd <= 2; fd++) {
    const struct file *output = own_file(fd);
    if (output && (u64)output != opened && READ(output, f_path.dentry) == dentry &&
        (READ(output, f_mode) & FMODE_WRITE)) {
      return true;
    }
  }
  return false;
}

// True if no other file in the folder of the one just described can matter either.
INLINE bool is_folder_quiet(struct event *e, const struct host_names *names,
                            const struct bh_opened *file) {
  const struct dentry *dentry = (const struct dentry *)file->place.dentry;
  const struct bh_span *path = span_of(e, BH_T_HOST_PATH);
  const u32 name_length = READ(dentry, d_name.len);
  if ((profile_flags(e) & BH_P_DENIES_READ) || watch_flag(e)) {
    return false;
  }
  if (e->evidence.facts & (BH_F_OWN | BH_F_PSEUDO | BH_F_TRUNCATED) || file->writes ||
      names->count > 1 || path->length <= name_length) {
    return (e->evidence.facts & BH_F_OWN) && !(file->writes && may_hold_programs(e, name_length));
  }
  const u32 folder_length = path->length - name_length;
  const u32 agent_marks = match_range(e, BH_S_AGENT_FILE, path->at, folder_length);
  match_range(e, BH_S_READ, path->at, folder_length);
  return is_dead_end(e) && !(agent_marks & (BH_A_SECRET | BH_A_HOLDS_SECRET));
}

// See on_setns(). Only the caller's string tells /proc/self from /proc/1.
SHARED int on_namespace_open(struct bh_label *label, u64 inum) {
  if (label && load_call(label) == OPEN_CALL) {
    const u64 start = read_user_word(argument(label, shape_of(label)->path), false);
    label->self_ns = start == WORD("/proc/se") || start == WORD("/proc/th") ? inum : 0;
  }
  return 0;
}

// Returns a conclusion.
SHARED int on_open(struct bh_label *label, const struct bh_opened *file, u32 stage, s64 result) {
  const struct bh_sandbox *box = label ? sandbox_of(label) : NULL;
  const struct inode *inode =
      file ? READ((const struct dentry *)file->place.dentry, d_inode) : NULL;
  if (READ(inode, i_sb, s_magic) == NSFS_MAGIC) {
    return on_namespace_open(label, READ(inode, i_ino));
  }
  struct work *w =
      box && file ? begin(label, file->writes ? BH_WRITE : BH_READ, BH_OP_open, stage) : NULL;
  if (!w) {
    return 0;
  }
  struct event *e = &w->event;
  const u64 key = quiet_folder_key(box, e->assignment, file);
  OWN(w, struct file_work)->makes_name = file->created;
  e->head.of.act.value = file->flags;
  e->evidence.facts |= reading_facts(file->flags);
  set_file_result(e, result);
  if (!describe_file(w, label, &file->place)) {
    const u64 quiet =
        is_folder_quiet(e, &w->locator.host, file) ? key : bh_mix(key, file->file_key);
    // Others in the sandbox may not read what its agent may.
    if (label->phase == BH_WORKLOAD && !(e->evidence.facts & BH_F_BY_OWNER)) {
      *quiet_slot(quiet) = quiet;
    }
    return abandon(w);
  }
  if (file->writes && is_own_output(file->file, file->place.dentry)) {
    return abandon(w);
  }
  e->head.act = bh_mix(0, result) + open_key(file, key);
  return conclude(w, label);
}

#endif
