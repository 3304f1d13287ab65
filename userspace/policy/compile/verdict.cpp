#include "policy/compile/verdict.hpp"

#include <algorithm>

#include "abi/anchors.h"
#include "abi/choice.h"
#include "abi/judge.h"
#include "base/text.hpp"

namespace bulkhead::policy {
namespace {

std::uint32_t placed_marks(const Compiled &policy, const Profile &profile, bh_subject subject,
                           std::string_view path, const PathPlaces &places) {
  std::uint32_t marks = policy.marks(subject, path, profile.index);
  for (const bh_anchor anchor : {BH_WORKSPACE, BH_HOME}) {
    if (const std::uint32_t place = places.at(anchor); place != 0) {
      const bh_states below =
          policy.run(policy.run(policy.start(BH_S_ANCHORED, profile.index),
                                std::string{static_cast<char>(bh_anchor_byte(subject, anchor))}),
                     part_below(path, place));
      marks = bh_with_anchored(marks, policy.tally(BH_S_ANCHORED, profile.index, below), place);
    }
  }
  return marks;
}

void weigh_file(const Compiled &policy, const Profile &profile, const pb::Sandbox &sandbox,
                const pb::Event &event, bh_evidence &evidence) {
  const bool writes = event.kind() == BH_WRITE;
  const PathPlaces places = places_of(sandbox, event, event.host_path());
  const auto as_seen = [&](const std::string &path) {
    return policy.marks(writes ? BH_S_WRITE_VIEW : BH_S_READ, path, profile.index);
  };
  if (!event.host_path().empty()) {
    evidence.marks =
        placed_marks(policy, profile, writes ? BH_S_WRITE : BH_S_READ, event.host_path(), places);
  }
  evidence.second_marks = writes && (event.facts() & BH_F_OWN) != 0 ? as_seen(event.path()) : 0;
  if (!profile.deny_read.empty()) {
    evidence.second_marks |=
        (as_seen(event.path()) | as_seen(event.source())) & BH_UNREADABLE_MARKS;
  }
  if ((event.facts() & (BH_F_OWN | BH_F_PSEUDO)) == 0) {
    evidence.agent_marks = policy.marks(BH_S_AGENT_FILE, event.host_path(), profile.index);
  }
  constexpr std::uint32_t secret = BH_A_SECRET | BH_A_ABOVE_SECRET;
  if (writes && (evidence.agent_marks & secret) != 0 &&
      (placed_marks(policy, profile, BH_S_READ, event.host_path(), places) & BH_M_EXEMPT) != 0) {
    evidence.agent_marks &= ~secret;
  }
}

void weigh_link(const Compiled &policy, const Profile &profile, const pb::Sandbox &sandbox,
                const pb::Event &event, bh_evidence &evidence) {
  const auto marks = [&](bh_subject subject, const std::string &path) {
    return policy.marks(subject, path, profile.index);
  };
  const std::string &target = event.host_path();
  evidence.marks =
      marks(BH_S_READ, event.source()) |
      placed_marks(policy, profile, BH_S_READ, target, places_of(sandbox, event, target)) |
      ((marks(BH_S_WRITE, event.source()) | marks(BH_S_WRITE, target)) & BH_M_KERNEL);
  evidence.second_marks = marks(BH_S_READ, event.path());
}

std::uint32_t program_marks(const Compiled &policy, const Profile &profile,
                            const pb::Sandbox &sandbox, const pb::Event &event) {
  const std::string &program = event.process().executable();
  const std::uint32_t marks =
      placed_marks(policy, profile, BH_S_EXEC, program, places_of(sandbox, event, program));
  if (profile.deny_exec.empty()) {
    return marks;
  }
  constexpr std::uint32_t named = BH_M_DENIED | BH_M_EXACT;
  const bool denied =
      (policy.marks(BH_S_EXEC, event.source(), profile.index) & named) == named ||
      ((event.facts() & BH_F_NEW_VIEW) != 0 &&
       (policy.marks(BH_S_EXEC, event.host_path(), profile.index) & BH_M_DENIED) != 0) ||
      std::ranges::any_of(sandbox.denied_programs(), [&](const pb::Alias &alias) {
        // The entry may be another profile's, or another policy's.
        return !alias.resolved().empty() &&
               (alias.resolved() == program || alias.resolved() == event.path()) &&
               (policy.marks(BH_S_EXEC, alias.written(), profile.index) & BH_M_DENIED) != 0;
      });
  return marks | bh_if(denied, BH_M_DENIED);
}

// As in the kernel half: see match_name(), match_destination() and weigh_query().
std::uint32_t name_marks(const Compiled &policy, const Profile &profile, std::string use,
                         std::string_view name) {
  return policy.marks(BH_S_NAME, use.append(name.rbegin(), name.rend()), profile.index);
}

std::uint32_t lookup_marks(const Compiled &policy, const Profile &profile, std::string name) {
  const std::uint32_t marks = name_marks(policy, profile, {BH_LOOKED_UP}, name);
  if ((marks & BH_N_UNSORTED) == 0) {
    return marks;
  }
  std::ranges::replace(name, '/', '_');
  const auto is_listed = [&name](const Glob &glob) { return glob.matches(name); };
  return (marks & ~BH_N_UNSORTED) |
         bh_if(std::ranges::any_of(policy.dns_names[profile.index], is_listed), BH_N_ALLOWED);
}

std::string name_of_host(const pb::Event &event) {
  const std::string_view name = event.detail();
  return lower_case(name.substr(0, name.size() - (name.size() > 1 && name.ends_with('.') ? 1 : 0)));
}

// A search domain after an allowed name is the resolver library's doing, and raises nothing.
std::uint32_t query_marks(const Compiled &policy, const Profile &profile, const pb::Event &event) {
  const std::string name = name_of_host(event);
  const std::uint32_t marks = lookup_marks(policy, profile, name);
  const bool is_unsure = event.search_domains_unknown();
  for (std::size_t dot = name.find('.'); marks == 0 && dot != std::string::npos;
       dot = name.find('.', dot + 1)) {
    if ((is_unsure || name.substr(dot + 1) == event.search_domain()) &&
        (lookup_marks(policy, profile, name.substr(0, dot)) &
         (__u32{BH_N_ALLOWED} | BH_M_DENIED)) == BH_N_ALLOWED) {
      return is_unsure ? BH_N_EXTENDED : BH_N_ALLOWED;
    }
  }
  return marks;
}

void weigh_address(const Compiled &policy, const Profile &profile, const pb::Event &event,
                   bh_evidence &evidence) {
  const auto port = static_cast<std::uint16_t>(event.value());
  const auto subject = inet_subject(address_of(event.address()), port);
  evidence.marks = policy.marks(event.kind() == BH_LISTEN ? BH_S_LISTEN : BH_S_INET,
                                {subject.data(), subject.size()}, profile.index);
  if (!event.detail().empty()) {
    const std::string name = name_of_host(event);
    const std::uint32_t marks = name_marks(policy, profile, hex_subject(port, 4), name);
    evidence.second_marks =
        marks != 0 ? marks : lookup_marks(policy, profile, name) & BH_N_DESTINATION;
  }
}

bool is_fork_storm(const Profile &profile, const pb::Event &event) {
  const auto &limit = profile.budget.forks_per_second;
  return event.operation() == BH_OP_fork_growth ? !limit && event.value() >= BH_DEFAULT_FORK_GROWTH
                                                : limit && event.value() > *limit;
}

std::uint64_t judge_given_mount(const Compiled &policy, const Profile &profile,
                                const pb::Event &event) {
  const auto marks = [&](bh_subject subject) {
    return policy.marks(subject, event.host_path(), profile.index);
  };
  if (marks(BH_S_VOLUME) != 0 || (event.facts() & BH_F_OWN) != 0) {
    return BH_V_SEEN;
  }
  return BH_V_SEEN | bh_judge_given(event.facts(), marks(BH_S_SOCKET), marks(BH_S_WRITE));
}

// These always name their containers; for the rest, finding no name is an answer.
constexpr std::uint64_t naming_runtimes =
    bits(BH_RUNTIME_DOCKER, BH_RUNTIME_PODMAN, BH_RUNTIME_CONTAINERD, BH_RUNTIME_CRIO);

bool any_glob_matches(const std::vector<std::string> &globs, std::string_view text) {
  return std::ranges::any_of(globs,
                             [&](const std::string &glob) { return Glob(glob).matches(text); });
}

// Runtimes record the same image as busybox, busybox:latest or docker.io/library/busybox:latest.
bool image_matches(const std::vector<std::string> &globs, std::string_view image) {
  for (const std::string_view registry : {"", "localhost/", "docker.io/", "docker.io/library/"}) {
    if (!image.starts_with(registry)) {
      continue;
    }
    const std::string_view full = image.substr(registry.size());
    const std::string_view tagged = full.substr(0, full.find('@'));
    const std::string_view bare = tagged.substr(0, tagged.find(':', tagged.rfind('/') + 1));
    if (any_glob_matches(globs, full) || any_glob_matches(globs, tagged) ||
        any_glob_matches(globs, bare) ||
        (bare == full && any_glob_matches(globs, std::string(bare) + ":latest"))) {
      return true;
    }
  }
  return false;
}

bool names_match(const Selector &match, const pb::Metadata &names) {
  const auto holds = [](const std::vector<std::string> &globs, const std::string &text) {
    return globs.empty() || (!text.empty() && any_glob_matches(globs, text));
  };
  const auto has_label = [&](const auto &wanted) {
    return std::ranges::any_of(names.labels(), [&](const pb::Label &label) {
      return label.key() == wanted.first && any_glob_matches(wanted.second, label.value());
    });
  };
  return (match.image.empty() ||
          (!names.image().empty() && image_matches(match.image, names.image()))) &&
         (holds(match.container, names.name()) || holds(match.container, names.container_id())) &&
         holds(match.pod, names.pod()) && holds(match.pod_namespace, names.pod_namespace()) &&
         std::ranges::all_of(match.labels, has_label);
}

const std::shared_ptr<const Profile> &profile_at(const Compiled &policy, std::uint32_t index) {
  return index == 0 ? policy.profiles.back() : policy.profiles[policy.by_index[index].order];
}

// The indexes of the profiles that may fit a cgroup, in the order of trying.
std::vector<std::uint32_t> candidates_for(const Compiled &policy, std::string_view cgroup) {
  const std::uint32_t row =
      policy.shared_row(BH_S_CGROUP, policy.run(policy.start(BH_S_CGROUP, no_profile), cgroup));
  std::vector<std::uint32_t> indexes;
  while (const std::uint32_t index = policy.table.word(row, indexes.size())) {
    indexes.push_back(index);
  }
  return indexes;
}

bool selector_holds(const Compiled &policy, bh_subject subject, std::string_view text,
                    std::uint32_t index) {
  bh_states own = text.empty() ? bh_states{} : policy.start(subject, index);
  own.of[BH_SHARED] = BH_DEAD_STATE;
  own = policy.run(own, text);
  return policy.by_index[index].own[subject].unless_allowed != 0 ||
         policy.table.row_of(own.of[BH_OWN_PLAIN]) != 0 ||
         policy.table.row_of(own.of[BH_OWN_WILD]) != 0;
}

bool patterns_match(const Compiled &policy, const pb::Sandbox &sandbox, std::uint32_t index) {
  const auto matches = [&](bh_subject subject, std::string_view text) {
    return selector_holds(policy, subject, text, index);
  };
  return matches(BH_S_PROGRAM, sandbox.creator()) && matches(BH_S_CGROUP, sandbox.cgroup()) &&
         (matches(BH_S_LAUNCHER, sandbox.creator()) ||
          matches(BH_S_LAUNCHER, sandbox.launcher())) &&
         matches(BH_S_UID, hex_subject(sandbox.uid(), 8));
}

} // namespace

bool selects_cgroup(const Compiled &policy, std::string_view cgroup) {
  const std::uint32_t reserved = policy.marks(BH_S_RESERVED, cgroup, no_profile);
  return (reserved & BH_R_EXEC) != 0 ||
         (bh_may_be_selected(reserved) != 0 &&
          std::ranges::any_of(candidates_for(policy, cgroup), [&](std::uint32_t index) {
            return (policy.by_index[index].flags & BH_P_MAKES_SANDBOXES) != 0 &&
                   selector_holds(policy, BH_S_CGROUP, cgroup, index);
          }));
}

std::string_view part_below(std::string_view path, std::uint32_t place) {
  return path.substr(path.size() - std::min<std::size_t>(bh_bytes_below(place), path.size()));
}

PathPlaces places_of(const pb::Sandbox &sandbox, const pb::Event &event, std::string_view path) {
  const bool is_script = event.kind() == BH_EXEC && path != event.process().executable();
  const auto both = static_cast<std::uint32_t>(event.places() >> (is_script ? 32 : 0));
  PathPlaces places{both & 0xffff, both >> 16};
  if (const std::string &home = sandbox.account().home();
      (event.facts() & BH_F_NO_HOME) != 0 && !home.empty() && !path.empty()) {
    places[BH_HOME] = path_below(home, path)   ? path.size() - home.size() + 1
                      : path_below(path, home) ? BH_ABOVE_ANCHOR
                                               : 0;
  }
  return places;
}

std::uint64_t judge_event(const Compiled &policy, const Profile &profile,
                          const pb::Sandbox &sandbox, const pb::Event &event) {
  bh_evidence evidence{};
  evidence.facts = event.facts() & ~bh_if(sandbox.has_account(), BH_F_NO_HOME);
  evidence.kind = event.kind();
  evidence.operation = event.operation();
  evidence.profile_flags = policy.kernel_profile(profile.index).flags;
  const auto marks = [&](bh_subject subject, std::string_view text) {
    return placed_marks(policy, profile, subject, text,
                        text.empty() ? PathPlaces{} : places_of(sandbox, event, text));
  };
  switch (event.kind()) {
  case BH_WRITE:
  case BH_READ:
    weigh_file(policy, profile, sandbox, event, evidence);
    break;
  case BH_EXEC:
    evidence.marks = program_marks(policy, profile, sandbox, event);
    evidence.second_marks = event.path().empty() ? 0 : marks(BH_S_EXEC, event.path());
    if (event.operation() != BH_OP_load) {
      evidence.agent_marks =
          policy.marks(BH_S_AGENT_PROGRAM, event.process().executable(), profile.index) |
          policy.marks(BH_S_AGENT_PROGRAM, event.path(), profile.index);
    }
    break;
  case BH_LINK:
    weigh_link(policy, profile, sandbox, event, evidence);
    break;
  case BH_CONNECT:
    if ((event.facts() & BH_F_UNIX) != 0) {
      evidence.marks = marks(BH_S_SOCKET, event.host_path());
    } else {
      weigh_address(policy, profile, event, evidence);
    }
    break;
  case BH_LISTEN:
    weigh_address(policy, profile, event, evidence);
    break;
  case BH_CAPABILITY:
    evidence.marks = bh_if(has_bit(profile.allow_capabilities, event.value()), BH_M_EXEMPT);
    break;
  case BH_DNS:
    evidence.second_marks = query_marks(policy, profile, event);
    break;
  case BH_FORK:
    evidence.marks = bh_if(is_fork_storm(profile, event), BH_M_NOT_ALLOWED);
    break;
  case BH_EXIT:
    return bh_if((event.facts() & BH_F_SETUP) == 0, BH_V_SEEN) |
           bh_if(event.facts() & BH_F_OOM, BH_V_OOM_KILL);
  case BH_GIVEN_MOUNT:
    return judge_given_mount(policy, profile, event);
  default:
    break;
  }
  return bh_judge(&evidence);
}

std::vector<std::string> denied_programs(const Compiled &policy, const Profile &profile,
                                         const pb::Sandbox &sandbox) {
  std::vector<std::string> programs;
  for (const pb::Alias &alias : sandbox.denied_programs()) {
    if ((policy.marks(BH_S_EXEC, alias.written(), profile.index) & BH_M_DENIED) != 0) {
      programs.push_back(alias.resolved());
    }
  }
  return programs;
}

std::uint64_t judge_start(const Profile &profile, const pb::Sandbox &sandbox) {
  if (!is_container(sandbox)) {
    return BH_V_SEEN;
  }
  const bool privileged =
      (sandbox.host_namespaces() & user_namespace) != 0 &&
      (sandbox.capabilities() & host_level_capabilities & ~profile.allow_capabilities) != 0;
  return BH_V_SEEN | bh_if(privileged, BH_V_PRIVILEGED) |
         bh_if(sandbox.host_namespaces() & isolating_namespaces, BH_V_HOST_NAMESPACE);
}

bool reaches_sensor(const Compiled &policy, const pb::Event &event) {
  return event.kind() == BH_CONNECT &&
         (policy.marks(BH_S_WRITE, event.host_path(), no_profile) & BH_M_SENSOR) != 0;
}

bool lacks_names(const pb::Sandbox &sandbox) {
  return !sandbox.has_metadata() ||
         (!sandbox.metadata().found() && has_bit(naming_runtimes, sandbox.runtime()));
}

std::optional<Choice> choose_while_down(const Compiled &policy) {
  for (const auto &profile : policy.profiles) {
    if (profile->index + 1 == policy.head.while_down) {
      return Choice{.profile = profile, .uncertain = true};
    }
  }
  return std::nullopt;
}

Choice choose_profile(const Compiled &policy, const pb::Sandbox &sandbox) {
  Choice choice{policy.profiles.back()};
  if (sandbox.of_sensor()) {
    return {.profile = choice.profile, .dismissed = true};
  }
  if (sandbox.has_kernel_profile()) {
    for (const auto &profile : policy.profiles) {
      if (policy.by_index[profile->index].name_hash == sandbox.kernel_profile()) {
        return {.profile = profile, .dismissed = profile->supervisor};
      }
    }
    choice.uncertain = true;
    choice.pending = sandbox.cgroup().empty();
  }
  const std::uint32_t reserved = policy.marks(BH_S_RESERVED, sandbox.cgroup(), no_profile);
  if ((reserved & BH_R_EXEC) != 0) {
    choice.profile = profile_at(policy, reserved / BH_R_PROFILE);
    choice.dismissed = choice.profile->supervisor;
    return choice;
  }
  for (const std::uint32_t index : candidates_for(policy, sandbox.cgroup())) {
    const auto &profile = profile_at(policy, index);
    const bh_fit fit =
        bh_fit_of(&policy.by_index[index], sandbox.kind(), sandbox.runtime(), reserved);
    if (fit == BH_UNFIT || !patterns_match(policy, sandbox, index)) {
      continue;
    }
    if (fit == BH_FITS_IF_NAMED && !names_match(profile->match, sandbox.metadata())) {
      choice.pending |= !sandbox.has_metadata();
      choice.uncertain |=
          !sandbox.metadata().found() && has_bit(naming_runtimes, sandbox.runtime());
      continue;
    }
    choice.profile = profile;
    choice.dismissed = profile->supervisor;
    return choice;
  }
  // A cgroup that this policy does not select was a sandbox under another, and stays one.
  choice.dismissed =
      sandbox.kind() == BH_CGROUP_SANDBOX && selects_cgroup(policy, sandbox.cgroup());
  return choice;
}

} // namespace bulkhead::policy
