// The kernel's types, cut down to the fields that the programs read. Offsets come from the running
// kernel's BTF. A name ending in ___something is the same type in another range of versions.
#ifndef BULKHEAD_LIB_KERNEL_TYPES_H
#define BULKHEAD_LIB_KERNEL_TYPES_H

#include <linux/bpf.h>
#include <linux/errno.h>
#include <linux/magic.h>
#include <linux/sched.h>
#include <linux/types.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "arch.h"

typedef __u8 u8;
typedef __u16 u16;
typedef __u32 u32;
typedef __u64 u64;
typedef __s32 s32;
typedef __s64 s64;

enum { PF_EXITING = 0x4, PF_IO_WORKER = 0x10, PF_KTHREAD = 0x200000 };
enum { FMODE_WRITE = 0x2, FMODE_PATH = 0x4000, FMODE_CREATED = 0x100000 };
enum { S_IFMT = 0170000, S_IFSOCK = 0140000, S_IFLNK = 0120000, S_IFREG = 0100000 };
enum { S_IFBLK = 0060000, S_IFDIR = 0040000, S_IFCHR = 0020000 };
enum {
  O_WRONLY = 01,
  O_ACCMODE = 03,
  O_CREAT = 0100,
  O_TRUNC = 01000,
  O_PATH = 010000000,
  AT_FDCWD = -100,
  AT_SYMLINK_NOFOLLOW = 0x100,
  AT_REMOVEDIR = 0x200,
  AT_SYMLINK_FOLLOW = 0x400
};
enum { AF_UNIX = 1, AF_INET = 2, AF_INET6 = 10, AF_NETLINK = 16, AF_PACKET = 17, AF_XDP = 44 };
enum { SOCK_STREAM = 1, SOCK_DGRAM = 2, SOCK_RAW = 3, SOCK_PACKET = 10 };
enum {
  IPPROTO_ICMP = 1,
  IPPROTO_TCP = 6,
  IPPROTO_UDP = 17,
  IPPROTO_ICMPV6 = 58,
  IPPROTO_RAW = 255
};
enum { SIGKILL = 9, SIGSYS = 31, MNT_READONLY = 0x40, SB_RDONLY = 1, PIDFS_MAGIC = 0x50494446 };
enum { PIDTYPE_PID = 0, MAX_ERRNO = 4095, TASK_NEW = 0x800 };

enum dentry_flags { DCACHE_MOUNTED = 1 };
enum { INET_FLAGS_RECVERR = 9 };

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

// clang-format off
typedef struct { int counter; } atomic_t;
typedef struct { u32 val; } kuid_t;
typedef struct { u32 val; } kgid_t;
typedef struct { u64 bits; } kernel_cap_t; // two words before 6.3: read it whole
struct list_head { struct list_head *next; };
struct hlist_node { struct hlist_node *next; };
struct hlist_head { struct hlist_node *first; };
struct hlist_bl_node { struct hlist_bl_node **pprev; };
struct xa_node { u8 shift; void *slots[64]; };
struct xarray { void *xa_head; };
struct idr { struct xarray idr_rt; };

// Namespaces
struct proc_ns_operations { const char *name; };
struct ns_common { const struct proc_ns_operations *ops; u32 inum; };
struct mnt_namespace { struct ns_common ns; u64 event; };
struct uts_namespace { struct ns_common ns; };
struct ipc_namespace { struct ns_common ns; };
struct cgroup_namespace { struct ns_common ns; };
struct time_namespace { struct ns_common ns; };
struct inet_timewait_death_row { struct inet_hashinfo *hashinfo; };
struct netns_ipv4 { struct inet_timewait_death_row tcp_death_row; };
struct unix_table { struct hlist_head *buckets; };
struct netns_unix { struct unix_table table; };
struct net {
  struct ns_common ns;
  struct list_head dev_base_head;
  u32 hash_mix;
  struct netns_unix unx;
  struct netns_ipv4 ipv4;
};
struct uid_gid_extent { u32 first, lower_first, count; };
struct uid_gid_map { u32 nr_extents; struct uid_gid_extent extent[5]; struct uid_gid_extent *forward; };
struct user_namespace { struct uid_gid_map uid_map; struct user_namespace *parent; int level; kuid_t owner; struct ns_common ns; };
struct pid_namespace { struct idr idr; struct task_struct *child_reaper; struct ns_common ns; };
struct nsproxy {
  struct uts_namespace *uts_ns;
  struct ipc_namespace *ipc_ns;
  struct mnt_namespace *mnt_ns;
  struct pid_namespace *pid_ns_for_children;
  struct net *net_ns;
  struct time_namespace *time_ns_for_children;
  struct cgroup_namespace *cgroup_ns;
};
struct upid { int nr; struct pid_namespace *ns; };
struct pid { u32 level; struct hlist_head tasks[4]; struct upid numbers[1]; };

// Files
struct super_block { unsigned long s_flags, s_magic; struct dentry *s_root; struct user_namespace *s_user_ns; u32 s_dev; };
struct super_block___list { struct list_head s_mounts; }; // before 6.18
struct inode {
  u16 i_mode;
  kuid_t i_uid;
  u32 i_nlink;
  atomic_t i_writecount;
  struct super_block *i_sb;
  unsigned long i_ino;
  u32 i_rdev;
  s64 i_size;
  char *i_link;
  void *i_private;
  s64 i_ctime_sec;
  u32 i_ctime_nsec;
};
struct timespec64 { s64 tv_sec; long tv_nsec; };
struct inode___timespec { struct timespec64 i_ctime; }; // before 6.6
struct inode___hidden { struct timespec64 __i_ctime; }; // NOLINT(bugprone-reserved-identifier): before 6.11
struct proc_inode { struct pid *pid; struct inode vfs_inode; };
struct qstr { u32 hash, len; const unsigned char *name; };
struct dentry {
  u32 d_flags;
  struct hlist_bl_node d_hash;
  struct dentry *d_parent;
  struct qstr d_name;
  struct inode *d_inode;
  struct super_block *d_sb;
  struct hlist_node d_sib;
  struct hlist_head d_children;
};
struct dentry___list { struct list_head d_child, d_subdirs; }; // before 6.8
struct vfsmount { struct dentry *mnt_root; struct super_block *mnt_sb; int mnt_flags; };
struct mount {
  struct mount *mnt_parent;
  struct dentry *mnt_mountpoint;
  struct vfsmount mnt;
  struct list_head mnt_mounts, mnt_child;
  struct list_head mnt_instance; // before 6.18
  u64 mnt_id_unique; // since 6.8
  struct mnt_namespace *mnt_ns;
};
struct path { struct vfsmount *mnt; struct dentry *dentry; };
struct file {
  u32 f_mode, f_flags;
  struct path f_path;
  struct inode *f_inode;
  const struct cred *f_cred;
  void *private_data;
};
struct iattr { u32 ia_valid; struct file *ia_file; };
struct fdtable { u32 max_fds; struct file **fd; };
struct files_struct { struct fdtable *fdt; };
struct fs_struct { struct path root, pwd; };
struct filename { const char *name; };
struct open_flags { int open_flag; };
struct linux_binprm { struct file *file; const char *filename, *interp; char buf[2]; };

// Cgroups
struct kernfs_node { const char *name; u64 id; };
struct cgroup_root { int hierarchy_id; };
struct cgroup_subsys_state { int nr_populated_csets; };
struct task_cputime { unsigned long long sum_exec_runtime; };
struct cgroup_base_stat { struct task_cputime cputime; };
struct cgroup {
  struct cgroup_base_stat bstat;
  struct cgroup_subsys_state self;
  int level;
  int nr_populated_csets; // moved into `self` in later kernels
  struct kernfs_node *kn;
  struct cgroup_root *root;
  struct cgroup *ancestors[1];
};
struct css_set { struct cgroup *dfl_cgrp; int nr_tasks; };

// Tasks
struct cred { kuid_t uid, euid, fsuid; kgid_t gid; struct user_namespace *user_ns; kernel_cap_t cap_permitted, cap_effective, cap_bset; };
struct mm_struct { unsigned long start_stack, arg_start, arg_end, env_start, env_end; struct file *exe_file; };
struct signal_struct { atomic_t live; int nr_threads; struct mm_struct *oom_mm; };
struct sched_entity { u64 sum_exec_runtime; };
struct task_io_accounting { u64 write_bytes; };
struct seccomp { int mode; };
typedef struct { unsigned long sig[1]; } sigset_t;
struct sigpending { sigset_t signal; };
struct kernel_siginfo { int si_code; };
struct task_struct {
  struct thread_info thread_info;
  u32 __state, flags;
  unsigned long atomic_flags;
  struct sched_entity se;
  struct mm_struct *mm;
  int exit_code, pid, tgid;
  struct task_struct *real_parent, *group_leader;
  struct pid *thread_pid;
  struct hlist_node pid_links[4];
  u64 start_boottime, self_exec_id;
  const struct cred *real_cred, *cred;
  char comm[16];
  struct fs_struct *fs;
  struct files_struct *files;
  struct nsproxy *nsproxy;
  struct signal_struct *signal;
  struct sigpending pending;
  struct seccomp seccomp;
  struct task_io_accounting ioac;
  struct css_set *cgroups;
  struct bpf_local_storage *bpf_storage;
};
struct bpf_map { u32 id; };
struct bpf_local_storage { struct hlist_head list; };
struct bpf_local_storage_data { struct bpf_local_storage_map *smap; u8 data[1]; };
struct bpf_local_storage_elem { struct hlist_node snode; struct bpf_local_storage_data sdata; };
struct bpf_iter_meta { struct seq_file *seq; };
struct bpf_iter__task { struct bpf_iter_meta *meta; struct task_struct *task; };

// Sockets
struct in6_addr { u8 bytes[16]; };
typedef struct { struct net *net; } possible_net_t;
struct sock_common {
  u32 skc_daddr, skc_rcv_saddr;
  u16 skc_dport, skc_num, skc_family;
  u8 skc_state, skc_ipv6only : 1;
  int skc_bound_dev_if;
  possible_net_t skc_net;
  struct hlist_node skc_node;
  struct in6_addr skc_v6_daddr, skc_v6_rcv_saddr;
};
struct sock_cgroup_data { struct cgroup *cgroup; };
struct sock {
  struct sock_common __sk_common;
  int sk_err;
  u16 sk_type, sk_protocol;
  struct pid *sk_peer_pid;
  struct socket *sk_socket;
  struct sock_cgroup_data sk_cgrp_data;
};
struct hlist_nulls_head { struct hlist_nulls_node *first; };
struct inet_listen_hashbucket { struct hlist_nulls_head nulls_head; };
struct inet_hashinfo { u32 lhash2_mask; struct inet_listen_hashbucket *lhash2; };
struct in_ifaddr { struct in_ifaddr *ifa_next; u32 ifa_local; };
struct in_device { struct in_ifaddr *ifa_list; };
struct net_device { struct list_head dev_list; struct in_device *ip_ptr; };
struct socket { short type; struct file *file; struct sock *sk; };
struct sockaddr_un { char sun_path[108]; };
struct unix_address { int len; struct sockaddr_un name[1]; };
struct unix_sock { struct unix_address *addr; struct path path; struct sock *peer; };
struct inet_sock { unsigned long inet_flags; };
struct inet_sock___bits { u8 recverr : 1; }; // before 6.6
struct tcp_sock { u32 write_seq; };
struct msghdr { void *msg_name; int msg_namelen; u32 msg_flags; };
// clang-format on

#pragma clang attribute pop

#endif
