// What makes a cgroup a sandbox, and which profiles its cgroup, launcher and user fit.
#include <algorithm>

#include "abi/choice.h"
#include "policy/compile/marker.hpp"

namespace bulkhead::policy {
namespace {

enum Group : std::uint8_t { selectors, logins, slices, exec_names };

constexpr Marks holds = BH_M_SELECTED;

struct Shape {
  bh_runtime runtime;
  std::string_view glob; // in which # stands for a container id
};

// A bare id is Docker's, unless a kubelet's cgroup is above it.
constexpr auto container_shapes = std::to_array<Shape>({
    {BH_RUNTIME_DOCKER, "**/docker-#.scope"},
    {BH_RUNTIME_DOCKER, "**/#"},
    {BH_RUNTIME_DOCKER, "**/buildkit/?*"},
    {BH_RUNTIME_PODMAN, "**/libpod-#.scope"},
    {BH_RUNTIME_PODMAN, "**/libpod-#"},
    {BH_RUNTIME_PODMAN, "**/libpod-payload-#"},
    {BH_RUNTIME_CONTAINERD, "**/cri-containerd-#.scope"},
    {BH_RUNTIME_CONTAINERD, "**/nerdctl-#.scope"},
    {BH_RUNTIME_CONTAINERD, "**/kubepods-*:cri-containerd:#"},
    {BH_RUNTIME_CONTAINERD, "**/pod[0-9a-f]*/#"},
    {BH_RUNTIME_CRIO, "**/crio-#.scope"},
    {BH_RUNTIME_CRIO, "**/crio-#"},
    {BH_RUNTIME_LXC, "**/lxc.payload.?*"},
    {BH_RUNTIME_NSPAWN, "**/systemd-nspawn@*.service/payload"},
    {BH_RUNTIME_NSPAWN, "**/machine-*.scope/payload"},
    {BH_RUNTIME_OCI, "**/runc-?*.scope"},
    {BH_RUNTIME_OCI, "**/crun-?*.scope"},
});

constexpr auto never_sandboxes = std::to_array<std::pair<Group, std::string_view>>({
    {slices, "/"},
    {slices, "**/*.slice"},
    {logins, "**/session-*.scope"},
    {logins, "**/user@*.service"},
    {logins, "**/init.scope"},
});

// Ids have 64 digits, but every digit counted is a state. A prefix leaves little doubt.
Pattern shape_pattern(std::string_view glob) {
  const std::size_t id = glob.find('#');
  if (id == std::string_view::npos) {
    return glob_pattern(glob);
  }
  const Token digit = one_of("0123456789abcdef");
  return glob_pattern(glob.substr(0, id)) + Pattern(glob[id - 1] == '/' ? 64 : 4, digit) +
         Pattern{{Token::Kind::run, digit.bytes}} + glob_pattern(glob.substr(id + 1));
}

// Where two shapes fit, the runtime with the higher number wins.
void mark_shapes(Marker &marker) {
  for (const auto &[runtime, glob] : container_shapes) {
    marker.add(shape_pattern(glob), {.marks = runtime});
  }
  marker.special_row = [](const std::vector<Marks> &runtimes) {
    return Row{0, runtimes.empty() ? 0 : std::ranges::max(runtimes)};
  };
}

// Matches all that the glob does, and more. Unlike the globs, any number of these go together.
Pattern clue_pattern(std::string_view glob) {
  return text_pattern(longest_literal(glob), Modifier::contains);
}

void mark_reserved(Marker &marker) {
  for (const auto &[group, glob] : never_sandboxes) {
    marker.add(glob_pattern(glob), {.marks = BH_R_NEVER_SELECTED}, {.group = group});
  }
  const std::string family = "**/" + std::string(exec_cgroup_family);
  marker.add(glob_pattern(family + "**"), {.marks = BH_R_UNDER_EXEC},
             {.group = exec_names,
              .silences = bits(selectors, slices),
              .silences_after = 1 + exec_cgroup_family.size()});
  for (const Profile &profile : marker.document.profiles) {
    marker.add(glob_pattern("**/" + exec_cgroup_prefix(profile.name) + "*"),
               {.marks = BH_R_EXEC | (profile.index * BH_R_PROFILE)},
               {.group = exec_names, .entry = marker.cost.find("name", profile.name)});
    for (const auto &[glob, entry] : marker.places("match.cgroup", profile.match.cgroup)) {
      if (profile.match.makes_sandboxes()) {
        marker.add(clue_pattern(glob), {.marks = BH_R_MAY_BE_SELECTED},
                   {.group = selectors, .entry = entry});
      }
    }
  }
}

// Where a profile has no such key, it holds.
void add_selectors(Marker &marker, const Profile &profile, const Places &globs) {
  marker.unless_allowed(profile, globs.empty() ? holds : 0);
  for (const auto &[glob, entry] : globs) {
    marker.add(glob_pattern(glob), {.profile = profile.index, .marks = holds}, {.entry = entry});
  }
}

// A profile is a candidate for what starts as one of its globs does.
void mark_cgroups(Marker &marker) {
  const std::vector<Profile> &profiles = marker.document.profiles;
  std::vector<Marks> always;
  for (Marks position = 0; position < profiles.size(); ++position) {
    const Places globs = marker.places("match.cgroup", profiles[position].match.cgroup);
    add_selectors(marker, profiles[position], globs);
    const auto is_floating = [](const Place &place) { return place.glob.starts_with('*'); };
    if (profiles[position].match.present &&
        (globs.empty() || std::ranges::any_of(globs, is_floating))) {
      always.push_back(position);
      continue;
    }
    for (const auto &[glob, entry] : globs) {
      marker.add(text_pattern(glob.substr(0, glob.find_first_of("*?[")), Modifier::prefix),
                 {.marks = position}, {.entry = entry});
    }
  }
  marker.special_row = [&profiles, always](std::vector<Marks> positions) {
    std::ranges::sort(positions);
    Row row;
    std::ranges::merge(positions, always, std::back_inserter(row));
    std::ranges::transform(row, row.begin(), [&](Marks at) { return profiles[at].index; });
    row.push_back(0);
    return row;
  };
}

// The shared part says whether some profile may select the program.
void mark_selected_programs(Marker &marker) {
  for (const Profile &profile : marker.document.profiles) {
    const Places globs = marker.with_aliases(marker.places("match.program", profile.match.program));
    add_selectors(marker, profile, globs);
    for (const auto &[glob, entry] : globs) {
      const bool is_plain = !has_wildcard(glob.substr(glob.starts_with("**/") ? 3 : 0));
      marker.add(is_plain ? glob_pattern(glob) : clue_pattern(glob), {.marks = holds},
                 {.entry = entry});
    }
  }
}

// For all profiles together: a container may start before its names have chosen one.
void mark_sessions(Marker &marker) {
  for (const Profile &profile : marker.document.profiles) {
    for (const std::string &name : profile.session) {
      marker.add(text_pattern(name + '=', Modifier::prefix), {.marks = holds},
                 {.entry = marker.cost.find("name", profile.name)});
    }
  }
}

} // namespace

void mark_selection(bh_subject subject, bool /*compact*/, Marker &marker) {
  if (subject == BH_S_CGROUP) {
    return mark_cgroups(marker);
  }
  if (subject == BH_S_RESERVED) {
    return mark_reserved(marker);
  }
  if (subject == BH_S_PROGRAM) {
    return mark_selected_programs(marker);
  }
  if (subject == BH_S_SESSION) {
    return mark_sessions(marker);
  }
  if (subject == BH_S_SHAPE) {
    return mark_shapes(marker);
  }
  for (const Profile &profile : marker.document.profiles) {
    Places globs;
    if (subject == BH_S_LAUNCHER) {
      globs = marker.with_aliases(marker.places("match.launcher", profile.match.launcher));
    } else {
      for (const std::uint32_t uid : profile.match.uid) {
        globs.push_back({hex_subject(uid, 8), marker.cost.find("name", profile.name)});
      }
    }
    add_selectors(marker, profile, globs);
  }
}

} // namespace bulkhead::policy
