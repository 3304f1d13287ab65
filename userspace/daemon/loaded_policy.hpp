// A policy's files, compiled with what this host says about their paths.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "daemon/settings.hpp"
#include "host/links.hpp"
#include "kernel/banks.hpp"
#include "policy/compile/policy.hpp"

namespace bulkhead::daemon {

struct LoadedPolicy {
  pb::Policy source;
  std::vector<std::string> globs; // of host paths
  host::Links links;
  std::string gap; // which links are not followed, if any
  std::shared_ptr<const policy::Policy> compiled;

  [[nodiscard]] kernel::CompiledPolicy for_kernel() const {
    return {compiled->head(), compiled->kernel_profiles(), compiled->pages()};
  }
  [[nodiscard]] std::vector<std::uint64_t> name_hashes() const;
};

// Compiles `source` anew, with `links` and the host's mounts.
Result<> compile_policy(LoadedPolicy &policy, const host::Roots &roots,
                        const std::vector<std::uint64_t> &previous_name_hashes);

Result<LoadedPolicy> load_policy(const Settings &settings, const host::Roots &roots,
                                 const std::vector<std::uint64_t> &previous_name_hashes,
                                 const host::LinkTrust &trust = {}, int watcher = -1);

} // namespace bulkhead::daemon
