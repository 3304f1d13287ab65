// Reading kernel memory, and writing what the verifier can follow.
#ifndef BULKHEAD_LIB_BASICS_H
#define BULKHEAD_LIB_BASICS_H

#include "lib/kernel_types.h"

// The pointer is taken first, or a field of our own in it would be relocated as the kernel's.
#define READ(pointer, ...) \
  ({ \
    const __auto_type read_from = (pointer); \
    BPF_CORE_READ(read_from, __VA_ARGS__); \
  })
#define OFFSET(type, field) bpf_core_field_offset(((type *)0)->field)
#define HAS(type, field) bpf_core_field_exists(((type *)0)->field)
#define CONTAINER(pointer, type, field) ((type *)((u64)(pointer) - OFFSET(type, field)))

// A global function is verified once per program, however often it is called. It takes kernel
// addresses as integers, and the verifier treats its pointer arguments as possibly null.
#define SHARED __attribute__((noinline))
#define INLINE static inline __attribute__((always_inline, unused))
// The kernel copies a whole program for each map look-up or loop that it expands in place, and that
// is much of the time that loading takes. This makes one place of many, and may return a pointer.
#define ONE_COPY static __attribute__((noinline, unused))

enum { PATH_BYTES = 4096, NAME_BYTES = 256 };

// Whose memory a text is in, and whether it ends with a zero.
enum memory { KERNEL_STRING, USER_STRING, KERNEL_BYTES, USER_BYTES };

// What a step of a loop returns. All that a step changes is in map memory, and what it is given
// never changes, so the verifier sees each loop converge at once.
enum { CONTINUE = 0, STOP = 1 };

// The kernel expands a loop only if it knows that its flags are 0. That saves about ten
// instructions a step, and is worth its time only for the loops that most events run.
#define HOT_LOOP(times, step, state) bpf_loop(times, step, (void *)(state), 0)
#define LOOP(times, step, state) bpf_loop(times, step, (void *)(state), no_flags)
static volatile u64 no_flags;

// For a step that needs one thing. It is given the address of the pointer.
INLINE void repeat(u32 times, void *step, void *state) {
  LOOP(times, step, &state);
}

INLINE void repeat_hot(u32 times, void *step, void *state) {
  HOT_LOOP(times, step, &state);
}

// Keeps the compiler from moving a bound to where the verifier cannot follow it. A constant is left
// to the compiler: the kernel copies the whole program for each branch that it finds to be dead.
INLINE u64 masked(u64 value, u64 mask) {
  if (!__builtin_constant_p(value)) {
    asm volatile("" : "+r"(value));
  }
  return value & mask;
}

INLINE u64 at_most(u64 value, u64 limit) {
  if (__builtin_constant_p(value) && __builtin_constant_p(limit)) {
    return value < limit ? value : limit;
  }
  asm volatile("if %0 <= %1 goto +1\n%0 = %1" : "+r"(value) : "r"(limit));
  return value;
}

// The object is built twice. The one with TYPED_CASTS is for 6.2 and later, where a plain load can
// stand in for the helper, at a seventh of its cost. Either gives 0 for a bad address.
#define HAS_CHEAP_READS (TYPED_CASTS && HAS_SAFE_LOADS)
extern void *bpf_rdonly_cast(const void *address, u32 type) __ksym __weak;

INLINE void read_into(void *to, u32 size, const void *address) {
  if (!HAS_CHEAP_READS || size > sizeof(u64) || (size & (size - 1))) {
    bpf_probe_read_kernel(to, size, address);
    return;
  }
  // Any type will do that starts with a number.
  const volatile void *from = bpf_rdonly_cast(address, bpf_core_type_id_kernel(struct timespec64));
  const u64 value = size == 1   ? *(const volatile u8 *)from
                    : size == 2 ? *(const volatile u16 *)from
                    : size == 4 ? *(const volatile u32 *)from
                                : *(const volatile u64 *)from;
  __builtin_memcpy(to, &value, size);
}

#undef bpf_core_read
#define bpf_core_read(to, size, field) read_into(to, size, __builtin_preserve_access_index(field))

INLINE u64 read_word(u64 address) {
  u64 word = 0;
  read_into(&word, sizeof(word), (const void *)address);
  return word;
}

// A few words, to an aligned place.
INLINE void read_words(void *to, u32 size, const void *from) {
  if (!HAS_CHEAP_READS) {
    bpf_probe_read_kernel(to, size, from);
    return;
  }
#pragma unroll
  for (u32 word = 0; word < size / sizeof(u64); word++) {
    ((u64 *)to)[word] = read_word((u64)from + (word * sizeof(u64)));
  }
}

// A `long` or pointer in the caller's memory.
INLINE u64 read_user_word(u64 address, bool compat) {
  u64 word = 0;
  if (compat) {
    bpf_probe_read_user(&word, sizeof(u32), (const void *)address);
  } else {
    bpf_probe_read_user(&word, sizeof(u64), (const void *)address);
  }
  return word;
}

INLINE u32 type_of(const struct inode *inode) {
  return READ(inode, i_mode) & S_IFMT;
}

INLINE bool is_error(u64 value) {
  return value >= (u64)-MAX_ERRNO;
}

// Seven letters or fewer, with the terminator, as the little-endian word that short_name() gives.
#define WORD(literal) \
  ({ \
    const char padded[8] = literal; \
    u64 word; \
    __builtin_memcpy(&word, padded, 8); \
    word; \
  })

// The first eight bytes of a name.
INLINE u64 short_name(const struct dentry *dentry) {
  union {
    u64 word;
    char text[9];
  } name = {.word = 0};
  bpf_probe_read_kernel_str(name.text, sizeof(name.text), READ(dentry, d_name.name));
  return name.word;
}

#endif
