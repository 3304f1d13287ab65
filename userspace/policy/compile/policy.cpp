#include "policy/compile/policy.hpp"

#include <algorithm>
#include <set>

#include <fmt/format.h>

#include "base/hash.hpp"
#include "policy/compile/compiled.hpp"

namespace bulkhead::policy {
namespace {

std::string hash_of(const pb::Policy &source) {
  std::uint64_t hash = BH_HASH_SEED;
  for (const pb::Policy::File &file : source.files()) {
    hash = hash_text(hash, file.text());
  }
  return fmt::format("{:016x}", hash);
}

Result<std::shared_ptr<const Policy>>
load_document(const pb::Policy &source, const std::vector<std::uint64_t> &previous_name_hashes,
              bool is_stored) try {
  std::shared_ptr<Compiled> compiled =
      compile(read_document(source, is_stored), previous_name_hashes);
  compiled->hash = hash_of(source);
  return std::make_shared<const Policy>(std::move(compiled));
} catch (const Invalid &error) {
  return fail(error.what(), Status::invalid);
}

} // namespace

const bh_policy_head &Policy::head() const {
  return compiled_->head;
}

std::span<const bh_profile> Policy::kernel_profiles() const {
  return compiled_->by_index;
}

std::span<const bh_page> Policy::pages() const {
  return compiled_->table.pages();
}

const std::string &Policy::hash() const {
  return compiled_->hash;
}

const std::vector<std::shared_ptr<const Profile>> &Policy::profiles() const {
  return compiled_->profiles;
}

const Profile *Policy::find_profile(std::string_view name) const {
  const auto found = std::ranges::find(profiles(), name, &Profile::name);
  return found == profiles().end() ? nullptr : found->get();
}

const std::vector<Rule> &Policy::rules() const {
  return compiled_->rules;
}

const std::vector<Exception> &Policy::exceptions() const {
  return compiled_->exceptions;
}

bool Policy::is_shipped_profile(std::string_view name) const {
  return compiled_->shipped_profiles.contains(std::string(name));
}

const Rule *Policy::find_rule(std::string_view id) const {
  const auto found = std::ranges::find(rules(), id, &Rule::id);
  return found == rules().end() ? nullptr : &*found;
}

Action Policy::action_of(const Rule &rule, const Profile &profile) const {
  return compiled_->actions[profile.index][rule.index];
}

std::vector<std::string> Policy::blocking_rules() const {
  std::vector<std::string> ids;
  for (const Rule &rule : rules()) {
    if (std::ranges::any_of(profiles(), [&](const auto &profile) {
          return action_of(rule, *profile) == Action::block;
        })) {
      ids.push_back(rule.id);
    }
  }
  return ids;
}

const std::vector<std::string> &Policy::warnings() const {
  return compiled_->warnings;
}

const std::vector<std::string> &Policy::dead_values() const {
  return compiled_->dead_values;
}

Result<std::vector<std::string>> host_globs(const pb::Policy &source) try {
  const Document document = read_document(source);
  std::set<std::string> paths;
  const auto add = [&paths](const std::vector<std::string> &globs) {
    for (const std::string_view glob : globs) {
      const std::string_view path = glob.substr(glob.starts_with("unix:") ? glob.find(':') + 1 : 0);
      if (path.starts_with('/') && path != "/") {
        paths.emplace(path);
      }
    }
  };
  for (const List list : {List::control_sockets, List::protected_paths, List::persistence_targets,
                          List::credentials, List::agent_settings, List::git_hooks,
                          List::agent_memory, List::agent_secrets, List::system_logs}) {
    add(document.list(list));
  }
  add(document.sensor_paths);
  for (const Agent &agent : document.agents) {
    add(agent.tokens);
    add(agent.state);
  }
  for (const Profile &profile : document.profiles) {
    add(profile.allow_write.value_or(std::vector<std::string>{}));
    add(profile.allow_connect.value_or(std::vector<std::string>{}));
    add(profile.allow_read);
    add(profile.deny_write);
    add(profile.match.launcher);
    add(profile.deny_read);
    add(profile.deny_connect);
    add(profile.match.program);
  }
  return std::vector<std::string>(paths.begin(), paths.end());
} catch (const Invalid &error) {
  return fail(error.what(), Status::invalid);
}

Result<std::shared_ptr<const Policy>> load(const pb::Policy &source,
                                           const std::vector<std::uint64_t> &previous_name_hashes) {
  return load_document(source, previous_name_hashes, false);
}

Result<std::shared_ptr<const Policy>> load_stored(const pb::Policy &source) {
  return load_document(source, {}, true);
}

} // namespace bulkhead::policy
