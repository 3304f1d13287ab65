// What the programs know of x86-64: its registers, and its three kinds of caller.
#ifndef BULKHEAD_ARCH_X86_ARCH_H
#define BULKHEAD_ARCH_X86_ARCH_H

#include <linux/types.h>
#include <stdbool.h>

#include "arch/call_numbers.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
// clang-format off
struct pt_regs { unsigned long bp, bx, r10, r9, r8, ax, cx, dx, si, di, orig_ax; };
struct thread_info { __u32 status; };
// clang-format on
#pragma clang attribute pop

#define ARCH_INLINE static inline __attribute__((always_inline, unused))

enum { HAS_SAFE_LOADS = true }; // the kernel checks the address of each

enum { TS_COMPAT = 0x2 };

// Whether the call in progress came by the 32-bit entry.
ARCH_INLINE bool is_compat_call(const struct thread_info *thread) {
  return thread->status & TS_COMPAT;
}

// The kernel looks only at the low half of the register.
ARCH_INLINE __u32 call_number(const struct pt_regs *regs) {
  return regs->orig_ax;
}

// An x32 caller has 32-bit pointers. It comes by the 64-bit entry, with a bit set in the number.
ARCH_INLINE bool is_narrow_number(__u32 number) {
  return number & NARROW_CALL_BIT;
}

ARCH_INLINE __s64 call_result(const struct pt_regs *regs) {
  return (__s64)regs->ax;
}

// What stands in place of the result once seccomp has trapped the call, or killed for it.
ARCH_INLINE __u32 undone_result(const struct pt_regs *regs) {
  return regs->orig_ax;
}

ARCH_INLINE __u64 first_argument(const struct pt_regs *regs, bool compat) {
  return compat ? regs->bx : regs->di;
}

ARCH_INLINE __u64 third_native_argument(const struct pt_regs *regs) {
  return regs->dx;
}

ARCH_INLINE void read_arguments(volatile __u64 *args, const struct pt_regs *regs, bool compat) {
  if (compat) {
    args[0] = (__u32)regs->bx, args[1] = (__u32)regs->cx, args[2] = (__u32)regs->dx;
    args[3] = (__u32)regs->si, args[4] = (__u32)regs->di, args[5] = (__u32)regs->bp;
  } else {
    args[0] = regs->di, args[1] = regs->si, args[2] = regs->dx;
    args[3] = regs->r10, args[4] = regs->r8, args[5] = regs->r9;
  }
}

#endif
