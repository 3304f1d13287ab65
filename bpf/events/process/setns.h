// Joining a namespace, by its descriptor or by a pidfd.
#ifndef BULKHEAD_EVENTS_PROCESS_SETNS_H
#define BULKHEAD_EVENTS_PROCESS_SETNS_H

#include "events/process/reach.h"

SHARED bool is_in_namespace(u32 inum) {
  for (u32 i = 0; i < BH_NAMESPACES; i++) {
    if (namespace_of(bpf_get_current_task(), i) == inum) {
      return true;
    }
  }
  return false;
}

// A refused attempt is quiet only on a namespace that the workload made: a container that tries
// /proc/1/ns/mnt is hoping for the host's, and finds its own. One that names the namespace that it
// is in as /proc/self's hopes for nothing, and is only trying the call.
SHARED int on_setns(struct bh_label *label, u32 stage) {
  struct work *w = label ? begin(label, BH_SETNS, BH_OP_setns, stage) : NULL;
  if (!w) {
    return 0;
  }
  struct event *e = &w->event;
  const bool refused = label->call.result == -EPERM || label->call.result == -ENOSYS;
  const struct file *file = own_file(label->call.args[0]);
  const struct inode *inode = READ(file, f_inode);
  const u64 task = file ? task_of_pidfd((u64)file) : 0;
  bool made = false;
  if (READ(inode, i_sb, s_magic) == NSFS_MAGIC) {
    const struct ns_common *ns = READ(inode, i_private);
    const struct owner *owner = namespace_owner(READ(ns, inum));
    const bool stays = label->self_ns == READ(ns, inum) && is_in_namespace(label->self_ns);
    const bool is_owner = owner && owner->sandbox_id == label->sandbox_id;
    const bool own = stays || is_owner;
    made = stays || (is_owner && owner->made_by_workload);
    const struct bh_sandbox *box = sandbox_of(label);
    e->evidence.facts |=
        bh_if(!own, BH_F_OUTSIDE) | bh_if(!owner && box && box->lost_namespaces, BH_F_GUESSED);
    e->head.of.act.value = READ(ns, inum);
    set_text(e, BH_T_DETAIL, (u64)READ(ns, ops, name), 32, KERNEL_STRING);
  } else if (task) {
    set_target(e, task);
    begin_text(e, BH_T_DETAIL);
    APPEND_LITERAL(e, "pidfd");
    end_text(e, BH_T_DETAIL);
  } else { // it names no namespace, though seccomp may have refused it unread
    return abandon(w);
  }
  e->evidence.facts |= refused && !made ? BH_F_OUTSIDE : 0;
  set_result(e, label->call.result);
  set_act(e, e->head.of.act.target.pid);
  return conclude(w, label) & DENY;
}

#endif
