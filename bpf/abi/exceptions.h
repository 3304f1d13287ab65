// A policy's exceptions, as the kernel half decides them. It looks here only once an act would be
// blocked or killed.
#ifndef BULKHEAD_ABI_EXCEPTIONS_H
#define BULKHEAD_ABI_EXCEPTIONS_H

#include <linux/types.h>

#define BH_MAX_TESTS 512 // one for each exception, and for each guard that names its target
#define BH_MAX_GUARDS 128

// What a test can be about. BH_S_EXCEPTED is given this byte and then the text. Its row has
// `words` words for each aspect, with one bit for each test: whether its part on that holds.
enum bh_aspect {
  BH_X_PROGRAM,
  BH_X_PATH,
  BH_X_HOST_PATH,
  BH_X_DOMAIN,
  BH_X_QUESTION,
  BH_X_ADDRESS,    // as BH_S_INET
  BH_X_KIND,       // 2 hex digits
  BH_X_OPERATION,  // likewise
  BH_X_CAPABILITY, // likewise
  BH_ASPECTS,
};

// For one profile: a bit for each exception that is for it, and for each guard that it enforces.
struct bh_excepted {
  __u64 exceptions[BH_MAX_TESTS / 64];
  __u64 denies[BH_MAX_GUARDS / 64];
  __u64 kills[BH_MAX_GUARDS / 64];
};

// A rule that the kernel enforces: by its verdicts, or else by its test.
struct bh_guard {
  __u64 kinds;
  __u64 verdicts;
  __u32 test;
  __u32 aspects; // one bit for each on which the test may hold
};

// Its test has its own number.
struct bh_exception {
  __u64 until_ns; // wall clock
  // Not 0 if it has conditions on the sandbox. The daemon then enters this for those that meet
  // them.
  __u64 key;
  __u64 only_containers;
  __u64 lifts[BH_MAX_GUARDS / 64];
};

struct bh_exceptions {
  __u64 kinds;
  __u64 answered_key; // plus its kind: entered for a sandbox once all its keys are
  __u32 count;
  __u32 guard_count;
  __u32 words;
  __u32 unused;
  struct bh_guard guards[BH_MAX_GUARDS];
  struct bh_exception all[BH_MAX_TESTS];
};

#endif
