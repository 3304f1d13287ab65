// Which profile a sandbox gets. For its cgroup, the shared part of BH_S_CGROUP gives a row of the
// profiles that may fit, in the order of trying, and then 0. Both halves take the first that does,
// and whose own parts match the cgroup, the user, the launcher and the program.
#ifndef BULKHEAD_ABI_CHOICE_H
#define BULKHEAD_ABI_CHOICE_H

#include "abi/policy.h"

// The marks of BH_S_RESERVED.
enum bh_reserved : __u32 {
  BH_R_MAY_BE_SELECTED = 1 << 0, // otherwise no profile makes a sandbox of it
  BH_R_NEVER_SELECTED = 1 << 1,
  BH_R_UNDER_EXEC = 1 << 2, // no match.cgroup reaches it
  BH_R_EXEC = 1 << 3,       // `bulkhead exec` made it, for the profile whose index follows
  BH_R_PROFILE = 1 << 4,
};

BH_INLINE __u32 bh_may_be_selected(__u32 reserved) {
  return reserved == BH_R_MAY_BE_SELECTED ? 1 : 0;
}

enum bh_fit {
  BH_UNFIT,
  BH_FITS,
  BH_FITS_IF_NAMED, // it depends on the container's names, which only userspace knows
};

// As far as can be told without its patterns.
BH_INLINE enum bh_fit bh_fit_of(const struct bh_profile *profile, __u32 kind, __u32 runtime,
                                __u32 reserved) {
  if ((kind == BH_PROCESS_SANDBOX) != ((profile->flags & BH_P_BY_PROGRAM) != 0) ||
      ((profile->runtimes >> (runtime & BH_RUNTIME_MASK)) & 1) == 0 ||
      ((reserved & BH_R_UNDER_EXEC) != 0 && profile->own[BH_S_CGROUP].unless_allowed == 0)) {
    return BH_UNFIT;
  }
  if ((profile->flags & BH_P_NEEDS_METADATA) == 0) {
    return BH_FITS;
  }
  return kind == BH_CONTAINER ? BH_FITS_IF_NAMED : BH_UNFIT;
}

#endif
