#include "daemon/loaded_policy.hpp"

#include <filesystem>

#include <spdlog/spdlog.h>

#include "kernel/pins.hpp"

namespace bulkhead::daemon {
namespace {

// What escape.sensor_tamper guards.
std::vector<std::string> sensor_paths(const Settings &settings) {
  std::vector<std::string> paths = settings.rules;
  paths.insert(paths.end(), {settings.config, settings.state_dir, settings.record, "/proc/self/exe",
                             kernel::Pins(settings.state_dir).folder()});
  std::erase(paths, "");
  for (std::string &path : paths) {
    std::error_code ignored;
    path = std::filesystem::weakly_canonical(std::filesystem::absolute(path, ignored), ignored);
  }
  std::erase(paths, "");
  return paths;
}

Result<LoadedPolicy> read_policy(const Settings &settings) {
  auto source = policy::read_files(settings.rules);
  if (!source) {
    return fail(source.error());
  }
  for (const std::string &path : sensor_paths(settings)) {
    source->add_sensor_paths(path);
  }
  auto globs = policy::host_globs(*source);
  if (!globs) {
    return fail(globs.error());
  }
  LoadedPolicy policy;
  policy.source = std::move(*source);
  policy.globs = std::move(*globs);
  return policy;
}

} // namespace

std::vector<std::uint64_t> LoadedPolicy::name_hashes() const {
  std::vector<std::uint64_t> hashes;
  for (const bh_profile &profile : compiled->kernel_profiles()) {
    hashes.push_back(profile.name_hash);
  }
  return hashes;
}

Result<> compile_policy(LoadedPolicy &policy, const host::Roots &roots,
                        const std::vector<std::uint64_t> &previous_name_hashes) {
  std::vector<pb::Alias> aliases = host::mount_aliases(roots, policy.globs, policy.links.aliases);
  aliases.insert(aliases.end(), policy.links.aliases.begin(), policy.links.aliases.end());
  const auto compile = [&] {
    policy.source.mutable_aliases()->Assign(aliases.begin(), aliases.end());
    return policy::load(policy.source, previous_name_hashes);
  };
  const auto is_by_wildcard = [](const pb::Alias &alias) {
    return policy::has_wildcard(alias.written());
  };
  auto compiled = compile();
  bool followed_all = policy.links.complete;
  // What the host's users keep in their homes must not stop a policy from loading.
  if (!compiled && std::erase_if(aliases, is_by_wildcard) != 0) {
    followed_all = false;
    compiled = compile();
  }
  if (!compiled) {
    return fail(compiled.error());
  }
  policy.gap =
      followed_all ? "" : "some symlinks below wildcards are not followed: there are too many";
  policy.compiled = std::move(*compiled);
  return {};
}

Result<LoadedPolicy> load_policy(const Settings &settings, const host::Roots &roots,
                                 const std::vector<std::uint64_t> &previous_name_hashes,
                                 const host::LinkTrust &trust, int watcher) {
  auto policy = read_policy(settings);
  if (!policy) {
    return policy;
  }
  policy->links = host::follow_links(roots, policy->globs, trust, watcher);
  if (auto compiled = compile_policy(*policy, roots, previous_name_hashes); !compiled) {
    return fail(compiled.error());
  }
  for (const std::string &warning : policy->compiled->warnings()) {
    spdlog::warn("{}", warning);
  }
  return policy;
}

} // namespace bulkhead::daemon
