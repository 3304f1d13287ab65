// What the programs know of arm64: its registers, and its two kinds of caller.
#ifndef BULKHEAD_ARCH_ARM64_ARCH_H
#define BULKHEAD_ARCH_ARM64_ARCH_H

#include <linux/types.h>
#include <stdbool.h>

#include "arch/call_numbers.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
// clang-format off
struct pt_regs { __u64 regs[31], orig_x0; __s32 syscallno; };
struct thread_info { unsigned long flags; };
// clang-format on
#pragma clang attribute pop

#define ARCH_INLINE static inline __attribute__((always_inline, unused))

enum { TIF_32BIT = 22 };
// A load from a null pointer would be handled as a fault in the task's own memory, which may sleep.
enum { HAS_SAFE_LOADS = false };

// Only a 32-bit program can make 32-bit calls.
ARCH_INLINE bool is_compat_call(const struct thread_info *thread) {
  return (thread->flags >> TIF_32BIT) & 1;
}

ARCH_INLINE __u32 call_number(const struct pt_regs *regs) {
  return regs->syscallno;
}

ARCH_INLINE bool is_narrow_number(__u32 number __attribute__((unused))) {
  return false;
}

ARCH_INLINE __s64 call_result(const struct pt_regs *regs) {
  return (__s64)regs->regs[0];
}

// What stands in place of the result once seccomp has trapped the call, or killed for it.
ARCH_INLINE __u32 undone_result(const struct pt_regs *regs) {
  return regs->orig_x0;
}

// The result takes its register. The copy that is left misses a change by a tracer.
ARCH_INLINE __u64 first_argument(const struct pt_regs *regs, bool compat) {
  return compat ? (__u32)regs->orig_x0 : regs->orig_x0;
}

ARCH_INLINE __u64 third_native_argument(const struct pt_regs *regs) {
  return regs->regs[2];
}

// The first is right only until the call returns.
ARCH_INLINE void read_arguments(volatile __u64 *args, const struct pt_regs *regs, bool compat) {
  const __u64 bits = compat ? 0xffffffff : ~0ULL;
  args[0] = regs->regs[0] & bits, args[1] = regs->regs[1] & bits, args[2] = regs->regs[2] & bits;
  args[3] = regs->regs[3] & bits, args[4] = regs->regs[4] & bits, args[5] = regs->regs[5] & bits;
}

#endif
