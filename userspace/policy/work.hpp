// The work of loading a policy is counted, not timed, so that it loads on every machine or on none.
#pragma once

#include <cstdint>

namespace bulkhead::policy {

// A unit is about a nanosecond on a server. A policy that loads must keep loading, so no price may
// rise.
using Work = std::uint64_t;
inline constexpr Work max_work = 750'000'000;
// A large policy may take more.
inline constexpr Work work_per_byte = 1000;
inline constexpr Work work_per_profile = 1'500'000;
inline constexpr Work glob_work_per_byte = 100; // of making a Glob

} // namespace bulkhead::policy
