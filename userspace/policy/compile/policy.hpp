// A policy that has been read, checked and compiled. It never changes once loaded.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "abi/policy.h"
#include "base/result.hpp"
#include "policy/profile.hpp"
#include "policy/read/files.hpp"
#include "policy/rule.hpp"
#include "schema/record.pb.h"

namespace bulkhead::policy {

struct Compiled;

class Policy {
public:
  explicit Policy(std::shared_ptr<const Compiled> compiled) : compiled_(std::move(compiled)) {}

  // What the kernel half is given.
  [[nodiscard]] const bh_policy_head &head() const;
  [[nodiscard]] std::span<const bh_profile> kernel_profiles() const;
  [[nodiscard]] std::span<const bh_page> pages() const;

  // Of the files' text, in hex.
  [[nodiscard]] const std::string &hash() const;

  // In the order that they are tried, with `default` last.
  [[nodiscard]] const std::vector<std::shared_ptr<const Profile>> &profiles() const;
  [[nodiscard]] const Profile *find_profile(std::string_view name) const;
  // One that there is to extend.
  [[nodiscard]] bool is_shipped_profile(std::string_view name) const;

  // Shipped rules first.
  [[nodiscard]] const std::vector<Rule> &rules() const;
  [[nodiscard]] const Rule *find_rule(std::string_view id) const;

  [[nodiscard]] const std::vector<Exception> &exceptions() const;

  // What `rule` asks for under `profile`, after `respond`. Both must belong to this policy.
  [[nodiscard]] Action action_of(const Rule &rule, const Profile &profile) const;

  // Ids of the rules that ask for `block` under some profile.
  [[nodiscard]] std::vector<std::string> blocking_rules() const;

  // Valid but probably unintended parts, each with its file and line.
  [[nodiscard]] const std::vector<std::string> &warnings() const;

  // Those of the warnings that are about a value which can never match; the first 100.
  [[nodiscard]] const std::vector<std::string> &dead_values() const;

  // For the engine: see compiled.hpp.
  [[nodiscard]] const Compiled &compiled() const { return *compiled_; }

private:
  std::shared_ptr<const Compiled> compiled_;
};

// These share no mutable state with each other or with a Policy, so any thread may call them.

// The policy's host paths, for which the host may know other names.
Result<std::vector<std::string>> host_globs(const pb::Policy &source);

// `previous_name_hashes` holds bh_profile::name_hash by index, from the policy that this replaces.
// Names keep their index, and the indexes of names that are gone act as `default`.
Result<std::shared_ptr<const Policy>>
load(const pb::Policy &source, const std::vector<std::uint64_t> &previous_name_hashes = {});

// For a trace's policy, which some release has run: it is not refused for its cost.
Result<std::shared_ptr<const Policy>> load_stored(const pb::Policy &source);

} // namespace bulkhead::policy
