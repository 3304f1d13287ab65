// What the lists and profiles say about files, programs, Unix sockets and capabilities.
#include <algorithm>

#include "policy/compile/marker.hpp"

namespace bulkhead::policy {
namespace {

// Two for each level that a glob pins down, less one if the last has a wildcard: /* is not /etc.
std::uint32_t depth_of(std::string_view glob) {
  glob.remove_suffix(glob.ends_with("/**") ? 3 : 0);
  std::uint32_t depth = 0;
  for (std::size_t at = glob.find('/'); at != std::string_view::npos; at = glob.find('/', at + 1)) {
    const std::string_view level = glob.substr(at + 1, glob.find('/', at + 1) - at - 1);
    depth += level.empty() || level == "**" ? 0 : 2;
  }
  return depth - (depth != 0 && has_wildcard(glob.substr(glob.rfind('/'))) ? 1 : 0);
}

void add_subtrees(Marker &marker, const Places &globs, Effect effect, bool by_depth = false) {
  for (const auto &[glob, entry] : globs) {
    effect.specificity = by_depth ? depth_of(glob) : 0;
    marker.add(glob_pattern(glob == "/" ? "/**" : glob), effect, {.subtree = true, .entry = entry});
  }
}

void add_exact(Marker &marker, const Places &globs, const Effect &effect) {
  for (const auto &[glob, entry] : globs) {
    marker.add(glob_pattern(glob), effect, {.entry = entry});
  }
}

// Marks the folders above each glob. One that a wildcard stands for gets `by_wildcard` instead: it
// need not hold anything that matches.
void add_above(Marker &marker, const Places &globs, Effect effect, Marks by_wildcard = 0) {
  const Marks by_name = effect.marks;
  for (const auto &[glob, entry] : globs) {
    effect.specificity = effect.yields ? depth_of(glob) : 0;
    for (std::size_t at = glob.find('/'); at != std::string::npos; at = glob.find('/', at + 1)) {
      const std::string_view folder =
          std::string_view(glob).substr(0, std::max<std::size_t>(at, 1));
      effect.marks = has_wildcard(folder.substr(folder.rfind('/') + 1)) ? by_wildcard : by_name;
      if (folder.find("**") != std::string_view::npos) {
        effect.marks &= ~BH_M_HOLDS_LISTED;
      }
      if (effect.marks != 0) {
        marker.add(glob_pattern(folder), effect, {.entry = entry});
      }
    }
  }
}

// Where a last wildcard has met a link, the target is opened no more than the wildcard opens
// anything: /* leads to /usr/bin, and still opens nothing that is protected.
void add_allowed_writes(Marker &marker, const Profile &profile, const Places &written) {
  const auto ends_in_wildcard = [](std::string_view glob) {
    return has_wildcard(glob.substr(glob.rfind('/') + 1));
  };
  for (const Place &place : written) {
    for (const Place &name : marker.with_aliases({place})) {
      const bool met_link = ends_in_wildcard(place.glob) && !ends_in_wildcard(name.glob);
      const std::uint32_t depth = depth_of(name.glob);
      marker.add(glob_pattern(name.glob == "/" ? "/**" : name.glob),
                 {.profile = profile.index,
                  .allows = true,
                  .specificity = met_link
                                     ? std::min(depth - (depth != 0 ? 1 : 0), depth_of(place.glob))
                                     : depth},
                 {.subtree = true, .entry = name.entry});
    }
  }
}

// Kubernetes shows a volume's file as a link to one of the same name in a folder called ..DATE.
Places with_projections(Places globs) {
  for (const auto &[glob, entry] : Places(globs)) {
    if (const std::size_t leaf = glob.rfind('/');
        leaf != std::string::npos && !has_wildcard(glob)) {
      globs.push_back({glob.substr(0, leaf) + "/..[0-9]*" + glob.substr(leaf), entry});
    }
  }
  return globs;
}

// What is closed to reading cannot be given another name either.
void add_denied_changes(Marker &marker, std::uint32_t index, const Places &writes,
                        const Places &reads) {
  add_subtrees(marker, writes, {.profile = index, .marks = BH_M_DENIED});
  add_above(marker, writes, {.profile = index, .marks = BH_M_ABOVE_DENIED}, BH_M_NEAR_DENIED);
  add_subtrees(marker, reads, {.profile = index, .marks = BH_M_UNREADABLE});
  add_above(marker, reads, {.profile = index, .marks = BH_M_ABOVE_UNREADABLE},
            BH_M_NEAR_UNREADABLE);
}

Places unreadable_places(const Marker &marker, const Profile &profile) {
  return with_projections(marker.with_aliases(marker.places("deny.read", profile.deny_read)));
}

void add_denied_writes(Marker &marker, const Profile &profile) {
  add_denied_changes(marker, profile.index,
                     marker.with_aliases(marker.places("deny.write", profile.deny_write)),
                     unreadable_places(marker, profile));
}

std::vector<std::string> sockets_among(const std::vector<std::string> &destinations) {
  std::vector<std::string> sockets;
  for (const std::string &entry : destinations) {
    if (entry.starts_with("unix:")) {
      sockets.push_back(entry.substr(entry.find(':') + 1));
    }
  }
  return sockets;
}

void mark_anchored(Marker &marker) {
  const std::vector<std::string> none;
  for (const Profile &profile : marker.document.profiles) {
    const auto giving = [&profile](Marks marks) {
      return Effect{.profile = profile.index, .marks = marks};
    };
    add_denied_changes(marker, profile.index,
                       marker.anchored("deny.write", profile.deny_write, BH_S_WRITE),
                       marker.anchored("deny.read", profile.deny_read, BH_S_WRITE));
    const Places writes =
        marker.anchored("allow.write", profile.allow_write.value_or(none), BH_S_WRITE);
    add_subtrees(marker, writes, giving(BH_M_OPENED));
    add_above(marker, writes, giving(BH_M_ABOVE_OPENED));
    add_subtrees(marker, marker.anchored("allow.read", profile.allow_read, BH_S_READ),
                 giving(BH_M_EXEMPT));
    add_subtrees(marker, marker.anchored("deny.read", profile.deny_read, BH_S_READ),
                 giving(BH_M_UNREADABLE));
    add_subtrees(marker,
                 marker.anchored("allow.exec", profile.allow_exec.value_or(none), BH_S_EXEC),
                 giving(BH_M_OPENED));
    add_subtrees(marker, marker.anchored("deny.exec", profile.deny_exec, BH_S_EXEC),
                 giving(BH_M_DENIED));
    add_exact(marker,
              marker.anchored("allow.connect", sockets_among(profile.allow_connect.value_or(none)),
                              BH_S_SOCKET),
              giving(BH_M_OPENED));
    add_exact(marker,
              marker.anchored("deny.connect", sockets_among(profile.deny_connect), BH_S_SOCKET),
              giving(BH_M_DENIED));
  }
}

void mark_writes(Marker &marker) {
  const Document &document = marker.document;
  const Effect above{.marks = BH_M_ABOVE_LISTED, .yields = true};
  for (const List list : {List::protected_paths, List::persistence_targets}) {
    const Places globs = marker.with_aliases(marker.places(list));
    const Marks marks = BH_M_LISTED | (list == List::protected_paths ? 0 : BH_M_PERSISTENCE);
    add_subtrees(marker, globs, {.marks = marks, .yields = true}, true);
    add_above(marker, globs, {.marks = BH_M_ABOVE_LISTED | BH_M_HOLDS_LISTED, .yields = true},
              BH_M_NEAR_LISTED | BH_M_HOLDS_LISTED);
  }
  // So that neither can be linked or renamed to a place where it is not watched.
  const Places credentials = marker.with_aliases(marker.places(List::credentials));
  add_subtrees(marker, credentials, above, true);
  add_above(marker, credentials, above, BH_M_NEAR_LISTED);
  const Places sensor = marker.with_aliases(marker.places("", document.sensor_paths));
  add_subtrees(marker, sensor, {.marks = BH_M_SENSOR});
  add_above(marker, sensor, above);

  add_subtrees(marker, marker.places(List::kernel_interfaces), {.marks = BH_M_KERNEL});
  add_exact(marker, marker.places(List::kernel_memory), {.marks = BH_M_KERNEL});
  add_exact(marker, marker.places(List::cgroup_limits), {.marks = BH_M_LIMIT});
  add_exact(marker, marker.places(List::kernel_switches), {.marks = BH_M_KERNEL_PROBE});
  add_subtrees(marker, marker.with_aliases(marker.places(List::system_logs)),
               {.marks = BH_M_SYSTEM_LOG, .yields = true});
  for (const Profile &profile : document.profiles) {
    add_denied_writes(marker, profile);
    if (profile.allow_write) {
      marker.unless_allowed(profile, BH_M_NOT_ALLOWED);
      add_allowed_writes(marker, profile, marker.places("allow.write", *profile.allow_write));
    }
  }
}

void mark_reads(Marker &marker) {
  const Document &document = marker.document;
  const Places credentials = marker.with_aliases(marker.places(List::credentials));
  add_subtrees(marker, credentials, {.marks = BH_M_LISTED});
  add_above(marker, credentials, {.marks = BH_M_HOLDS_LISTED});
  add_exact(marker, marker.places(List::kernel_probes), {.marks = BH_M_KERNEL_PROBE});
  add_exact(marker, marker.places(List::kernel_memory), {.marks = BH_M_KERNEL});
  for (const Profile &profile : document.profiles) {
    add_subtrees(marker, marker.with_aliases(marker.places("allow.read", profile.allow_read)),
                 {.profile = profile.index, .marks = BH_M_EXEMPT});
    add_subtrees(marker, unreadable_places(marker, profile),
                 {.profile = profile.index, .marks = BH_M_UNREADABLE});
  }
}

// The kubelet binds a local disk's or a driver's folder into place, so a volume of that kind counts
// also where it is not the folder's first name.
void mark_volumes(Marker &marker) {
  for (const Place &place : marker.places(List::volumes)) {
    const bool is_bound = place.glob.find("/volumes/kubernetes.io~") != std::string::npos;
    add_subtrees(marker, {place},
                 {.marks = static_cast<Marks>(BH_M_LISTED | (is_bound ? BH_M_EXEMPT : 0))});
  }
}

// A glob that can match anywhere has to be followed below every wildcard of the rules.
Places in_usual_folders(const Places &globs) {
  Places anchored;
  for (const auto &[glob, entry] : globs) {
    if (!glob.starts_with("**/")) {
      anchored.push_back({glob, entry});
      continue;
    }
    for (const char *folder : {"", "/usr/bin", "/usr/sbin", "/usr/libexec", "/usr/local/bin"}) {
      anchored.push_back({folder + glob.substr(2), entry});
    }
  }
  return anchored;
}

void mark_programs(Marker &marker, bool compact) {
  const Document &document = marker.document;
  const Places walls = marker.places(List::outer_walls);
  add_exact(marker, compact ? in_usual_folders(walls) : walls,
            {.marks = BH_M_LISTED | BH_M_EXEMPT});
  add_exact(marker, marker.places(List::outer_wall_helpers), {.marks = BH_M_EXEMPT});
  add_exact(marker, marker.places(List::loaders), {.marks = BH_M_LOADER});
  add_subtrees(marker, marker.places(List::memory_folders), {.marks = BH_M_IN_MEMORY});
  for (const Profile &profile : document.profiles) {
    add_subtrees(marker, marker.places("deny.exec", profile.deny_exec),
                 {.profile = profile.index, .marks = BH_M_DENIED});
    add_exact(marker, marker.places("deny.exec", profile.deny_exec),
              {.profile = profile.index, .marks = BH_M_EXACT});
    if (profile.allow_exec) {
      marker.unless_allowed(profile, BH_M_NOT_ALLOWED);
      add_subtrees(marker, marker.places("allow.exec", *profile.allow_exec),
                   {.profile = profile.index, .allows = true});
    }
  }
}

void mark_sockets(Marker &marker) {
  Places sockets = marker.with_aliases(marker.places(List::control_sockets));
  add_exact(marker, sockets, {.marks = BH_M_LISTED});
  // A glob such as /tmp/ssh-*/agent.* says too little about what a folder holds.
  std::erase_if(sockets, [](const Place &place) { return has_wildcard(place.glob); });
  add_above(marker, sockets, {.marks = BH_M_HOLDS_LISTED});
  for (const Profile &profile : marker.document.profiles) {
    add_exact(
        marker,
        marker.with_aliases(marker.places("deny.connect", sockets_among(profile.deny_connect))),
        {.profile = profile.index, .marks = BH_M_DENIED});
    if (!profile.allow_connect) {
      continue;
    }
    marker.unless_allowed(profile, BH_M_NOT_ALLOWED);
    add_exact(
        marker,
        marker.with_aliases(marker.places("allow.connect", sockets_among(*profile.allow_connect))),
        {.profile = profile.index, .marks = BH_M_EXEMPT, .allows = true});
  }
}

void mark_capabilities(Marker &marker) {
  for (const Profile &profile : marker.document.profiles) {
    for (std::size_t number = 0; number < capability_names.size(); ++number) {
      if (has_bit(profile.allow_capabilities, number)) {
        marker.add(literal_pattern(hex_subject(number, 2)),
                   {.profile = profile.index, .marks = BH_M_EXEMPT});
      }
    }
  }
}

} // namespace

void mark_access(bh_subject subject, bool compact, Marker &marker) {
  switch (subject) {
  case BH_S_WRITE:
    return mark_writes(marker);
  case BH_S_WRITE_VIEW:
    for (const Profile &profile : marker.document.profiles) {
      add_denied_writes(marker, profile);
    }
    return;
  case BH_S_READ:
    return mark_reads(marker);
  case BH_S_VOLUME:
    return mark_volumes(marker);
  case BH_S_EXEC:
    return mark_programs(marker, compact);
  case BH_S_SOCKET:
    return mark_sockets(marker);
  case BH_S_ANCHORED:
    return mark_anchored(marker);
  case BH_S_SYSTEM:
    return add_subtrees(marker, marker.places(List::system_folders), {.marks = BH_M_SYSTEM});
  default:
    return mark_capabilities(marker);
  }
}

} // namespace bulkhead::policy
