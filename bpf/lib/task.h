// Reading tasks: their ids, namespaces, cgroups and descriptors. Any task, not only the current.
#ifndef BULKHEAD_LIB_TASK_H
#define BULKHEAD_LIB_TASK_H

#include "lib/maps.h"

INLINE struct task_struct *current_address(void) {
  return (struct task_struct *)bpf_get_current_task();
}

INLINE struct upid *upid_at(const struct pid *pid, u64 level) {
  return (struct upid *)((u64)pid + OFFSET(struct pid, numbers) +
                         (level * bpf_core_type_size(struct upid)));
}

INLINE struct upid *innermost_upid(const struct task_struct *task) {
  const struct pid *pid = READ(task, group_leader, thread_pid);
  return upid_at(pid, READ(pid, level));
}

INLINE bool is_namespace_init(const struct task_struct *task) {
  const struct upid *upid = innermost_upid(task);
  return READ(upid, nr) == 1 && READ(task, tgid) != 1;
}

INLINE struct task_struct *task_of_pid(const struct pid *pid) {
  const struct hlist_node *first = READ(pid, tasks[PIDTYPE_PID].first);
  return first ? CONTAINER(first, struct task_struct, pid_links) : NULL;
}

// The task that the caller knows by `number`: a walk of its PID namespace's radix tree.
SHARED u64 find_task(u64 number) {
  const struct upid *upid = innermost_upid(current_address());
  u64 entry = (u64)READ(upid, ns, idr.idr_rt.xa_head);
  // PID_MAX_LIMIT is 2^22 and each level takes six bits.
  for (int level = 0; level < 4 && (entry & 3) == 2; level++) {
    const struct xa_node *node = (const struct xa_node *)(entry - 2);
    const u64 shift = READ(node, shift) & 63;
    const u64 index = number >> shift;
    if (index > 63) {
      return 0;
    }
    entry = read_word((u64)node + OFFSET(struct xa_node, slots) + (index * 8));
    number -= index << shift;
  }
  return entry && (entry & 3) == 0 ? (u64)task_of_pid((const struct pid *)entry) : 0;
}

SHARED u32 namespace_of(u64 address, u32 which) {
  const struct task_struct *task = (const struct task_struct *)address;
  const struct nsproxy *proxy = READ(task, nsproxy);
  switch (which) {
  case BH_NS_MNT:
    return READ(proxy, mnt_ns, ns.inum);
  case BH_NS_PID:
    return READ(proxy, pid_ns_for_children, ns.inum);
  case BH_NS_NET:
    return READ(proxy, net_ns, ns.inum);
  case BH_NS_IPC:
    return READ(proxy, ipc_ns, ns.inum);
  case BH_NS_UTS:
    return READ(proxy, uts_ns, ns.inum);
  case BH_NS_USER:
    return READ(task, real_cred, user_ns, ns.inum);
  case BH_NS_CGROUP:
    return READ(proxy, cgroup_ns, ns.inum);
  default:
    return HAS(struct time_namespace, ns) ? READ(proxy, time_ns_for_children, ns.inum) : 0;
  }
}

INLINE struct cgroup *cgroup_of(const struct task_struct *task) {
  return READ(task, cgroups, dfl_cgrp);
}

INLINE struct cgroup *ancestor_at(const struct cgroup *cgroup, u64 level) {
  return level > (u64)READ(cgroup, level)
             ? NULL
             : (struct cgroup *)read_word((u64)cgroup + OFFSET(struct cgroup, ancestors) +
                                          (level * 8));
}

INLINE bool is_within(const struct cgroup *cgroup, u64 id, u32 level) {
  const struct cgroup *ancestor = ancestor_at(cgroup, level);
  return ancestor && READ(ancestor, kn, id) == id;
}

SHARED u64 file_of(u64 address, u64 fd) {
  const struct task_struct *task = (const struct task_struct *)address;
  const struct fdtable *table = READ(task, files, fdt);
  return (u32)fd < READ(table, max_fds) ? read_word((u64)READ(table, fd) + ((u64)(u32)fd * 8)) : 0;
}

INLINE struct file *own_file(u64 fd) {
  return (struct file *)file_of(bpf_get_current_task(), fd);
}

INLINE struct sock *sock_of_fd(u64 fd) {
  const struct file *file = own_file(fd);
  const struct socket *socket = READ(file, private_data);
  return (READ(file, f_inode, i_mode) & S_IFMT) == S_IFSOCK ? READ(socket, sk) : NULL;
}

INLINE struct task_struct *task_of_proc_inode(const struct inode *inode) {
  const struct proc_inode *proc = CONTAINER(inode, struct proc_inode, vfs_inode);
  return task_of_pid(READ(proc, pid));
}

INLINE struct bh_place place_of(const struct path *path) {
  return (struct bh_place){(u64)CONTAINER(READ(path, mnt), struct mount, mnt),
                           (u64)READ(path, dentry)};
}

INLINE struct bh_place place_of_file(const struct file *file) {
  return place_of(&file->f_path);
}

INLINE struct bh_place root_of(const struct task_struct *task) {
  return place_of(&READ(task, fs)->root);
}

INLINE struct bh_place cwd_of(const struct task_struct *task) {
  return place_of(&READ(task, fs)->pwd);
}

SHARED int describe_process(struct bh_process *process, u64 address) {
  const struct task_struct *task = (const struct task_struct *)address;
  if (!process || !task) {
    return 0;
  }
  const struct task_struct *leader = READ(task, group_leader);
  const struct upid *upid = innermost_upid(task);
  process->pid = READ(task, tgid);
  process->vpid = READ(upid, nr);
  process->start_ns = READ(leader, start_boottime);
  read_words(process->name, sizeof(process->name), __builtin_preserve_access_index(&leader->comm));
  return 0;
}

#endif
