// What a sandbox's first workload was given: its namespaces, privileges, folder and mounts.
#ifndef BULKHEAD_LIB_GIVEN_H
#define BULKHEAD_LIB_GIVEN_H

#include "lib/entry.h"

enum { GIVEN_MOUNT_STEPS = 2 * 1024 };

// Records what `task`, the first workload, was given.
SHARED int record_given(struct bh_sandbox *box, const struct bh_label *label, u64 address) {
  const struct task_struct *task = (const struct task_struct *)address;
  if (!box || !label) {
    return 0;
  }
  box->view_dentry = root_of(task).dentry;
  box->mnt_ns = namespace_of(address, BH_NS_MNT);
  box->userns_level = READ(task, real_cred, user_ns, level);
  bpf_probe_read_kernel(&box->identity.capabilities, sizeof(u64),
                        (const u8 *)READ(task, real_cred) + OFFSET(struct cred, cap_bset));
  u32 shared = 0;
  for (u32 i = 0; i < BH_NAMESPACES; i++) {
    // 1 if equal, without a branch for the verifier to follow.
    shared |= (masked((u64)(namespace_of(address, i) ^ state.host_namespaces[i]) - 1, ~0ULL) >> 63)
              << i;
  }
  box->identity.host_namespaces = shared;
  if (is_container(box) && box->view_dentry != state.host_root_dentry) {
    box->root_dentry = box->view_dentry;
    const u64 root = box->root_dentry;
    const u64 id = box->id;
    put_entry(&root_owners, &root, &id, BPF_ANY);
  }
  box->has_seccomp = READ(task, seccomp.mode) != 0;
  box->started = 1;
  return 0;
}

// The host folder that `task`, the first workload, is in. A container has its mounts instead. The
// root is no workspace: it is where a service starts that has none.
SHARED int record_workspace(struct work *w, const struct bh_label *label, u64 task) {
  struct bh_sandbox *box = label ? sandbox_of(label) : NULL;
  if (!w || !box) {
    return 0;
  }
  if (is_container(box)) {
    box->knows_workspace = 1;
    return 0;
  }
  struct event *e = &w->event;
  w->lookup.at = cwd_of((const struct task_struct *)task);
  e->text_used = 0;
  e->walk.tail = 0;
  const u64 facts = locate(&w->locator, e, label, &w->lookup.at, BH_SUBJECTS);
  const bool has_none =
      (facts & (BH_F_OWN | BH_F_PSEUDO)) || span_of(e, BH_T_HOST_PATH)->length < 2;
  const bool is_known =
      has_none || (!(facts & BH_F_TRUNCATED) &&
                   keep_path(e, BH_T_HOST_PATH, bh_path_key(box->id, BH_WORKSPACE_OF_SANDBOX)));
  box->knows_workspace = is_known && !box->identity.adopted; // it may have moved on
  return 0;
}

INLINE u32 common_marks(struct event *e, u32 subject) {
  return match_text(e, subject | ONLY_SHARED, BH_T_HOST_PATH);
}

// Whatever the profile says: a control socket, a credential, or a protected path to write to.
SHARED bool gives_host_away(struct event *e) {
  return e && !common_marks(e, BH_S_VOLUME) &&
         (bh_judge_given(e->evidence.facts, common_marks(e, BH_S_SOCKET),
                         common_marks(e, BH_S_WRITE)) ||
          (common_marks(e, BH_S_READ) & (BH_M_LISTED | BH_M_HOLDS_LISTED)));
}

struct walking_given {
  struct work *w;
  u64 reports;
};

static long given_mount_step(u32 index __attribute__((unused)), struct walking_given *loop) {
  struct work *w = loop->w;
  struct event *e = &w->event;
  struct entry *entry = OWN(w, struct entry);
  struct bh_sandbox *box = sandbox_of(&entry->label);
  const struct mount *mount = (const struct mount *)step_mounts(&entry->given);
  if (!box || !mount) {
    return box && entry->given.node ? CONTINUE : STOP;
  }
  w->lookup.at = (struct bh_place){(u64)mount, (u64)READ(mount, mnt.mnt_root)};
  __builtin_memset(&e->head, 0, sizeof(e->head));
  e->text_used = 0;
  const u64 current = e->assignment; // a sandbox that is being adopted has no policy yet
  start_event(e, &entry->label, BH_GIVEN_MOUNT, BH_OP_mount, AFTER);
  e->assignment = loop->reports ? e->assignment : current;
  if (locate(&w->locator, e, &entry->label, &w->lookup.at, BH_S_WRITE) & (BH_F_OWN | BH_F_PSEUDO)) {
    return CONTINUE;
  }
  const bool read_only =
      (READ(mount, mnt.mnt_flags) & MNT_READONLY) || (READ(mount, mnt.mnt_sb, s_flags) & SB_RDONLY);
  e->evidence.facts = read_only ? 0 : BH_F_WRITABLE;
  if (!loop->reports) {
    box->identity.safeguards &= ~bh_if(gives_host_away(e), BH_G_NO_HOST_MOUNTS);
    return box->identity.safeguards & BH_G_NO_HOST_MOUNTS ? CONTINUE : STOP;
  }
  set_view_path(e, BH_T_PATH, e->task, &w->lookup.at, 1024);
  if (admit_event(e, box)) {
    describe_actor(e);
    deliver(e, box);
  }
  return CONTINUE;
}

// Goes through each host file or folder that is mounted for the event's task and the entry's label.
SHARED int walk_given_mounts(struct work *w, bool reports) {
  if (w) {
    struct walking_given loop = {w, reports};
    start_mount_walk(&OWN(w, struct entry)->given,
                     root_of((const struct task_struct *)w->event.task).mount);
    LOOP(GIVEN_MOUNT_STEPS, given_mount_step, &loop);
  }
  return 0;
}

INLINE void report_given_mounts(struct work *w) {
  const struct bh_sandbox *box = sandbox_of(&OWN(w, struct entry)->label);
  if (box && box->root_dentry) {
    walk_given_mounts(w, true);
  }
}

// A map of more than five ranges is kept elsewhere, in order.
SHARED bool is_root_anywhere(u64 address) {
  enum { RANGES_IN_PLACE = 5 };
  const struct cred *cred = READ((const struct task_struct *)address, real_cred);
  const struct uid_gid_map *map =
      (const struct uid_gid_map *)((u64)READ(cred, user_ns) +
                                   OFFSET(struct user_namespace, uid_map));
  const u32 uid = READ(cred, euid.val);
  const u32 count = READ(map, nr_extents);
  const u64 ranges = count > RANGES_IN_PLACE ? (u64)READ(map, forward)
                                             : (u64)map + OFFSET(struct uid_gid_map, extent);
  for (u64 i = 0; i < RANGES_IN_PLACE && i < count; i++) {
    const struct uid_gid_extent *range =
        (const struct uid_gid_extent *)(ranges + (i * bpf_core_type_size(struct uid_gid_extent)));
    if (READ(range, first) == 0 && READ(range, lower_first) == uid) {
      return true;
    }
  }
  return uid == 0 || READ(cred, uid.val) == 0;
}

SHARED u32 safeguards_of_task(struct event *e) {
  enum { PFA_NO_NEW_PRIVS = 1 << 0 };
  if (!e) {
    return 0;
  }
  const struct task_struct *task = (const struct task_struct *)e->task;
  const u64 permitted = read_word((u64)READ(task, real_cred) + OFFSET(struct cred, cap_permitted));
  e->text_used = 0;
  set_program_path(e, BH_T_WORK, e->task);
  return BH_G_KNOWN | bh_if(!is_root_anywhere(e->task), BH_G_NON_ROOT) |
         bh_if(permitted == 0, BH_G_NO_CAPABILITIES) |
         bh_if(READ(task, atomic_flags) & PFA_NO_NEW_PRIVS, BH_G_NO_NEW_PRIVILEGES) |
         bh_if(READ(task, seccomp.mode), BH_G_SECCOMP) |
         bh_if(match_text(e, BH_S_EXEC, BH_T_WORK) & BH_M_LISTED, BH_G_OUTER_WALL);
}

// For the event's task and the entry's label, after record_given().
INLINE void record_safeguards(struct work *w, struct bh_sandbox *box) {
  box->identity.safeguards = safeguards_of_task(&w->event);
  if (box->view_dentry != state.host_root_dentry) {
    box->identity.safeguards |= BH_G_NO_HOST_MOUNTS;
    walk_given_mounts(w, false);
  }
}

#endif
