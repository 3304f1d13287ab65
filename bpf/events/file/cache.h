// The short cuts for opens: files and folders that are known not to matter, and repeats.
#ifndef BULKHEAD_EVENTS_FILE_CACHE_H
#define BULKHEAD_EVENTS_FILE_CACHE_H

#include "lib/report.h"

enum { QUIET_FILES = 8192, KNOWN_TASKS = 1024 };

static u64 quiet_files[QUIET_FILES];
static u64 known_tasks[KNOWN_TASKS]; // see known_sandbox()

INLINE bool is_raw_device(u32 mode, u32 device) {
  enum { MEM = (1 << 20) | 1, KMEM = (1 << 20) | 2, PORT = (1 << 20) | 4 };
  const u32 type = mode & S_IFMT;
  return type == S_IFBLK ||
         (type == S_IFCHR && (device == MEM || device == KMEM || device == PORT));
}

#define NAMED_KEY(dentry, GET, NUMBER) (NUMBER(dentry) + GET(dentry, d_name.hash))

// Fills `to`, but for its addresses, from a file. `GET(pointer, field)` is the way to read, and
// `NUMBER` the way to make a number of a pointer. Evaluates to true if the file can matter.
#define READ_OPENED(to, file_pointer, GET, NUMBER) \
  ({ \
    const struct inode *inode = GET(file_pointer, f_inode); \
    const u32 mode = GET(inode, i_mode); \
    const bool regular = (mode & S_IFMT) == S_IFREG; \
    const bool can_matter = \
        regular || ((mode & S_IFMT) != S_IFDIR && is_raw_device(mode, GET(inode, i_rdev))); \
    if (can_matter) { \
      const struct dentry *dentry = GET(file_pointer, f_path.dentry); \
      const struct dentry *folder = GET(dentry, d_parent); \
      const u32 how = GET(file_pointer, f_mode); \
      (to).flags = GET(file_pointer, f_flags); \
      (to).created = (how / FMODE_CREATED) & 1; \
      (to).writes = ((how / FMODE_WRITE) | (to).created | ((to).flags / O_TRUNC)) & 1; \
      (to).folder_key = (NUMBER(GET(file_pointer, f_path.mnt)) * 0x3779b97f) + \
                        NAMED_KEY(folder, GET, NUMBER) + !regular; \
      (to).file_key = NAMED_KEY(dentry, GET, NUMBER); \
      if ((to).created) { /* a new file of an old name is no repeat */ \
        (to).file_key += GET(inode, i_ino); \
      } \
    } \
    can_matter; \
  })

#define PLAIN_ADDRESS(pointer) ((u64)(pointer))
#define DIRECTLY(pointer, field) ((pointer)->field)

// To the verifier, the distance between two pointers is a plain number.
INLINE u64 distance_of(const void *pointer) {
  u64 distance = (u64)pointer;
  asm volatile("%0 -= %1" : "+r"(distance) : "r"(quiet_files));
  return distance;
}

// `file` has its address.
INLINE void place_opened(struct bh_opened *file) {
  file->place = place_of_file((const struct file *)file->file);
}

// It holds the assignment, so it changes when the sandbox is doomed.
INLINE u64 quiet_folder_key(const struct bh_sandbox *box, u64 assignment,
                            const struct bh_opened *file) {
  const u64 era =
      (state.seed + state.generation) + ((u64)box->moves << 32) + ((bpf_jiffies64() >> 8) << 12);
  return bh_mix(bh_mix(era + file->writes, assignment), file->folder_key);
}

INLINE u64 *quiet_slot(u64 key) {
  return &quiet_files[masked(key >> 20, QUIET_FILES - 1)];
}

INLINE bool is_quiet(u64 key) {
  return *quiet_slot(key) == key;
}

// The folder's key has all that act_key() would add, but for the process.
INLINE u64 open_key(const struct bh_opened *file, u64 folder_key) {
  return bh_mix(bh_mix(folder_key + file->flags, file->file_key), process_key());
}

// True if a workload's open needs no more work: it is known to be quiet, or is now counted as a
// repeat.
INLINE bool is_settled_in(struct bh_sandbox *box, const struct bh_opened *file) {
  const u64 key = quiet_folder_key(box, box->assignment, file);
  return is_quiet(key) || is_quiet(bh_mix(key, file->file_key)) ||
         counted_as_repeat(box, open_key(file, key));
}

INLINE u64 *known_slot(const struct task_struct *task) {
  return &known_tasks[masked(task->pid, KNOWN_TASKS - 1)];
}

INLINE u64 known_word(const struct task_struct *task, u64 sandbox_id, u32 slot) {
  return ((task->start_boottime ^ (sandbox_id * 0x3779b97f)) + task->pid + state.instance) *
             BH_MAX_SANDBOXES +
         slot;
}

// The sandbox of a workload that has opened a file lately. Finding its label would take as long as
// all the rest of a settled open.
INLINE struct bh_sandbox *known_sandbox(const struct task_struct *task) {
  const u64 word = *known_slot(task);
  const u32 slot = word % BH_MAX_SANDBOXES;
  struct bh_sandbox *box = slot_at(slot);
  return box && word == known_word(task, box->id, slot) ? box : NULL;
}

// For a task that has been admitted.
INLINE bool is_settled(const struct bh_label *label, const struct bh_opened *file) {
  struct bh_sandbox *box = sandbox_of(label);
  if (!box || label->phase != BH_WORKLOAD) {
    return !box || !file->writes;
  }
  const struct task_struct *task = bpf_get_current_task_btf();
  *known_slot(task) = known_word(task, box->id, label->slot);
  return is_settled_in(box, file);
}

#endif
