// The kernel half names a file by where it really lives, while a policy names it as its author
// knows it. Following the symlinks on the way to each entry joins the two.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "host/link_trust.hpp"
#include "host/roots.hpp"
#include "policy/glob.hpp"

namespace bulkhead::host {

struct Links {
  // `written` is the leading levels of a glob.
  std::vector<pb::Alias> aliases;
  std::vector<Link> followed;
  std::vector<Link> distrusted;
  bool complete = true; // false: there was too much to look through
  std::map<int, std::string> watched_folders;
  // By the levels before the first that has a wildcard.
  std::multimap<std::string, policy::Glob, std::less<>> places;

  // Whether a link at this path, or in a folder moved there, could change the aliases.
  [[nodiscard]] bool would_heed(std::string_view path) const;
};

// Wildcards are expanded as far as a `**`. A link that is reached by one is followed only if it is
// root's or its owner also owns the target, so that no user can steer the policy from their home.
// Each folder is added to the inotify instance `watcher`, if there is one, before it is read.
Links follow_links(const Roots &roots, const std::vector<std::string> &globs,
                   const LinkTrust &trust, int watcher = -1);

} // namespace bulkhead::host
