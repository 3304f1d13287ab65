// Gates: the hooks that can make an operation fail. Where it can, the loader moves one to the BPF
// security module, whose programs are never skipped (kernel/security_module.hpp).
#ifndef BULKHEAD_LIB_GATES_H
#define BULKHEAD_LIB_GATES_H

#include "lib/label.h"

INLINE enum admission admit_at_gate(struct bh_label *label, const struct bh_probe *reply) {
  if (answered_probe(label, reply)) {
    return label->phase == BH_PROBE_DENYING && label->entry_id == instance ? REFUSE : SKIP;
  }
  return admit_task(label);
}

INLINE int refuse_if(bool refused) {
  if (!refused) {
    return 0;
  }
  asm volatile(""); // keeps the branch: the verifier must see exactly what is returned
  return -EPERM;
}

INLINE void keep_arguments(const u64 *args, struct bh_label *label) {
  bpf_probe_read_kernel(label->gate.args, sizeof(label->gate.args), args);
}

// It returns non-zero to make the operation fail. Its arguments are plain numbers.
#define GATE_BODY(name) \
  INLINE int name##_body(const u64 *args __attribute__((unused)), struct bh_label *label)

// A program whose body runs only for a sandbox's tasks, and only if `matters`, which goes by the
// arguments alone. Its name needs a row in userspace/kernel/hook_table.cpp.
#define GATE_PROGRAM(section, name, of, matters, keep) \
  GATE_BODY(of); \
  PROBE_REPLY(name); \
  SEC(section) int name(const u64 *args) { \
    const bool wanted = (matters); \
    struct bh_label *label = wanted || is_vigilant() ? CURRENT_LABEL() : NULL; \
    const enum admission admission = label ? admit_at_gate(label, &name##_reply) : SKIP; \
    if (!label || admission != JUDGE || !wanted) { \
      return refuse_if(admission == REFUSE); \
    } \
    keep(args, label); \
    return refuse_if(of##_body(label->gate.args, label)); \
  }

#define GATE_HOOK_IF(function, name, matters) \
  GATE_PROGRAM("fmod_ret/" function, name, name, matters, keep_arguments) \
  GATE_BODY(name)
#define GATE_HOOK(function, name) GATE_HOOK_IF(function, name, true)
// Another way to the same body.
#define GATE_ALSO(function, name, gate, matters) \
  GATE_PROGRAM("fmod_ret/" function, name, gate, matters, keep_arguments)
// The module never sees what the kernel's own checks refuse. A gate that must is left in place, and
// the module runs it a second time.
#define GATE_AGAIN(hook, name, matters) \
  GATE_PROGRAM("lsm/" hook, name##_again, name, matters, keep_arguments)

#endif
