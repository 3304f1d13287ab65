#include "host/links.hpp"

#include <fcntl.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <optional>
#include <set>

#include "base/folder.hpp"

namespace bulkhead::host {
namespace {

constexpr std::size_t max_looked_at = 1 << 18;
constexpr std::size_t max_link_aliases = 4096;
constexpr int max_hops = 40;

std::vector<std::string> levels_of(std::string_view path) {
  std::vector<std::string> levels;
  for (const std::string_view level : split(path, '/')) {
    if (!level.empty() && level != ".") {
      levels.emplace_back(level);
    }
  }
  return levels;
}

class LinkWalker {
public:
  LinkWalker(const Roots &roots, const LinkTrust &trust, int watcher)
      : root_(roots.host), trust_(trust), watcher_(watcher) {}

  void expand(const std::string &glob) {
    const std::vector<std::string> levels = levels_of(glob);
    std::set<std::string> folders = {"/"};
    std::string written;
    add_places("/", levels);
    for (auto level = levels.begin();
         level != levels.end() && level->find("**") == std::string::npos; ++level) {
      written += "/" + *level;
      std::set<std::string> below;
      for (const std::string &folder : folders) {
        for (const std::string &path : matches_in(folder, *level)) {
          const std::vector<std::string> names = names_of(path, policy::has_wildcard(written));
          for (const std::string &name : names) {
            if (name != path) {
              aliases_.emplace(written, name);
              add_places(name, {std::next(level), levels.end()});
            }
          }
          if (!names.empty() && look_at(names.back()).is_folder) {
            below.insert(names.back());
          }
        }
      }
      folders = std::move(below);
    }
  }

  Links finish() && {
    links_.complete = entries_.size() < max_looked_at && aliases_.size() <= max_link_aliases;
    for (const auto &[written, resolved] : aliases_) {
      if (links_.aliases.size() < max_link_aliases || !policy::has_wildcard(written)) {
        pb::Alias &alias = links_.aliases.emplace_back();
        alias.set_written(written);
        alias.set_resolved(resolved);
      }
    }
    for (const std::string &place : places_) {
      const std::size_t wild = place.find_first_of("*?[\\");
      links_.places.emplace(
          place.substr(0, wild == std::string::npos ? wild : place.rfind('/', wild)), place);
    }
    return std::move(links_);
  }

private:
  struct Entry {
    std::optional<std::uint32_t> owner; // absent if there is no such file
    bool is_folder = false;
    bool is_trusted = true;
    std::string target;
  };

  void add_places(const std::string &start, const std::vector<std::string> &more) {
    std::vector<std::string> levels = levels_of(policy::escape_glob(start));
    levels.insert(levels.end(), more.begin(), more.end());
    std::string place;
    for (auto level = levels.begin();
         level != levels.end() && level->find("**") == std::string::npos; ++level) {
      places_.insert(place += "/" + *level);
    }
  }

  void watch(std::string_view folder) {
    constexpr std::uint32_t changes = IN_CREATE | IN_DELETE | IN_MOVE | IN_ONLYDIR;
    if (watcher_ >= 0 && watched_.emplace(folder).second) {
      links_.watched_folders[inotify_add_watch(watcher_, join(root_, folder).c_str(), changes)] =
          folder;
    }
  }

  const Entry &look_at(const std::string &path) {
    if (const auto known = entries_.find(path); known != entries_.end()) {
      return known->second;
    }
    if (entries_.size() >= max_looked_at) {
      return missing_;
    }
    watch(parent_of(path));
    Entry &entry = entries_[path];
    const std::string outside = join(root_, path);
    struct statx about{};
    if (statx(AT_FDCWD, outside.c_str(), AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_STATX_DONT_SYNC,
              STATX_TYPE | STATX_UID | STATX_BTIME | STATX_CTIME, &about) != 0) {
      return entry;
    }
    entry.owner = about.stx_uid;
    // Looking into it would mount it.
    entry.is_folder = S_ISDIR(about.stx_mode) && (about.stx_attributes & STATX_ATTR_AUTOMOUNT) == 0;
    if (S_ISLNK(about.stx_mode)) {
      std::error_code ignored;
      entry.target = std::filesystem::read_symlink(outside, ignored);
      // Unlike the time of its last change, that of its birth cannot be renewed.
      const statx_timestamp made =
          (about.stx_mask & STATX_BTIME) != 0 ? about.stx_btime : about.stx_ctime;
      const Link link{path, (made.tv_sec * 1'000'000'000) + made.tv_nsec};
      entry.is_trusted = trust_.trusts(link);
      (entry.is_trusted ? links_.followed : links_.distrusted).push_back(link);
    }
    return entry;
  }

  std::vector<std::string> matches_in(const std::string &folder, const std::string &level) {
    if (!policy::has_wildcard(level)) {
      return {join(folder, level)};
    }
    const auto [listing, is_new] = listings_.try_emplace(folder);
    if (is_new) {
      watch(folder);
      listing->second = Folder::open(join(root_, folder))
                            .list(max_looked_at)
                            .value_or(std::vector<std::string>());
    }
    const policy::Glob glob(level);
    std::vector<std::string> paths;
    for (const std::string &name : listing->second) {
      if (glob.matches(name)) {
        paths.push_back(join(folder, name));
      }
    }
    return paths;
  }

  // The path, each name that it passes through as its links are followed, and last its real name,
  // which need not exist. Empty if a link on the way is not to be followed.
  std::vector<std::string> names_of(const std::string &path, bool checks_owners) {
    std::vector<std::string> names;
    std::string real(parent_of(path));
    std::vector<std::string> rest = {std::string(leaf_of(path))}; // the next level is last
    std::set<std::uint32_t> link_owners;
    std::uint32_t owner = 0;
    while (!rest.empty()) {
      const std::string next =
          rest.back() == ".." ? std::string(parent_of(real)) : join(real, rest.back());
      rest.pop_back();
      const Entry &entry = look_at(next);
      if (entry.target.empty()) {
        real = next;
        owner = entry.owner.value_or(look_at(std::string(parent_of(next))).owner.value_or(owner));
        continue;
      }
      if (!entry.is_trusted || names.size() == max_hops) {
        return {};
      }
      link_owners.insert(entry.owner.value_or(0));
      std::string &name = names.emplace_back(next);
      std::ranges::for_each(rest.rbegin(), rest.rend(),
                            [&name](const auto &level) { name += "/" + level; });
      const std::vector<std::string> target = levels_of(entry.target);
      rest.insert(rest.end(), target.rbegin(), target.rend());
      real = entry.target.starts_with('/') ? "/" : real;
      owner = look_at(real).owner.value_or(0);
    }
    names.push_back(real);
    link_owners.erase(0);
    link_owners.erase(owner);
    return checks_owners && !link_owners.empty() ? std::vector<std::string>() : names;
  }

  std::string root_;
  const LinkTrust &trust_;
  int watcher_;
  Entry missing_;
  std::map<std::string, Entry> entries_;
  std::map<std::string, std::vector<std::string>> listings_;
  std::set<std::string, std::less<>> watched_;
  std::set<std::pair<std::string, std::string>> aliases_;
  std::set<std::string> places_;
  Links links_;
};

} // namespace

bool Links::would_heed(std::string_view path) const {
  for (std::size_t end = path.size(); end != std::string_view::npos;
       end = path.substr(0, end).rfind('/')) {
    const auto [first, last] = places.equal_range(path.substr(0, end));
    if (std::any_of(first, last,
                    [path](const auto &place) { return place.second.matches(path); })) {
      return true;
    }
  }
  return false;
}

Links follow_links(const Roots &roots, const std::vector<std::string> &globs,
                   const LinkTrust &trust, int watcher) {
  LinkWalker walker(roots, trust, watcher);
  for (const std::string &glob : globs) {
    if (glob.starts_with('/') && !is_kernel_file(glob)) {
      walker.expand(glob);
    }
  }
  return std::move(walker).finish();
}

} // namespace bulkhead::host
