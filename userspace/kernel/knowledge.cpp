#include "kernel/knowledge.hpp"

#include <array>
#include <atomic>
#include <cstring>

#include <bpf/bpf.h>

namespace bulkhead::kernel {

Knowledge::Knowledge(const Tiers &known_paths, int grants, bh_state &state)
    : known_paths_(known_paths), grants_(grants), state_(state) {
  for (std::uint64_t key = 0; bpf_map_get_next_key(grants_, nullptr, &key) == 0 &&
                              bpf_map_delete_elem(grants_, &key) == 0;) {
  }
}

void Knowledge::set_wall_clock(std::int64_t ahead_ns) {
  std::atomic_ref(state_.wall_clock_ns).store(ahead_ns);
}

void Knowledge::set_path(std::uint64_t key, std::string_view path) const {
  bh_known_path known{};
  known.length = path.size() < sizeof(known.text) ? path.size() : 0;
  std::memcpy(known.text, path.data(), known.length);
  known_paths_.put(key, &known);
}

void Knowledge::set_home(std::uint32_t uid, std::string_view home) {
  constexpr std::size_t max_homes = 4096;
  if (users_.contains(uid) || users_.size() < max_homes) {
    users_.insert(uid);
    set_path(bh_path_key(uid, BH_HOME_OF_USER), home);
  }
}

void Knowledge::set_program(std::uint32_t pid, std::uint64_t start_ticks,
                            std::string_view program) const {
  const std::uint64_t key = bh_path_key(bh_process_key(pid, start_ticks), BH_PROGRAM_OF_PROCESS);
  if (program.empty()) {
    known_paths_.drop(key);
  } else {
    set_path(key, program);
  }
}

// granted_verdicts() makes the same keys.
Result<> Knowledge::set_grant(bh_sandbox *slot, std::uint64_t sandbox_id, const Act &act,
                              std::uint64_t until_ns) const {
  std::uint64_t target = state_.seed;
  for (const char byte : act.path) {
    target = bh_hash_byte(target, byte);
  }
  if (std::array<std::uint64_t, 2> address{}; act.address.size() == sizeof(address)) {
    std::memcpy(address.data(), act.address.data(), sizeof(address));
    target = bh_mix(bh_mix(bh_mix(target, address[0]), address[1]), act.port);
  } else if (act.kind == BH_DNS) {
    target = bh_mix(target, act.port);
  }
  const std::uint64_t key = bh_grant_key(sandbox_id, act.kind, target);
  const bh_grant grant{.until_ns = until_ns, .verdicts = act.verdicts};
  if (until_ns == 0) {
    bpf_map_delete_elem(grants_, &key);
  } else if (slot == nullptr) {
    return fail("that sandbox has ended");
  } else if (bpf_map_update_elem(grants_, &key, &grant, BPF_ANY) != 0) {
    return fail_errno("the kernel has no room for the grant");
  }
  if (slot != nullptr) {
    std::atomic_ref(slot->grants).store(1);
    std::atomic_ref(slot->moves)++; // which ends every cached verdict
  }
  return {};
}

} // namespace bulkhead::kernel
