// What the policy says about agents' files, programs and flags. These globs match anywhere, so they
// have automata of their own, which the other lists' paths do not multiply.
#include "base/text.hpp"
#include "policy/compile/marker.hpp"

namespace bulkhead::policy {
namespace {

// Below a listed folder, the other lists are no longer followed, but for what is ignored.
enum AgentGroup : std::uint8_t { files, settings, hooks, memory, secrets, ignored };

void add_agent_files(Marker &marker, const Places &globs, Marks marks, AgentGroup group) {
  constexpr std::string_view all_below = "/**";
  const std::uint64_t others = bits(files, settings, hooks, memory, secrets) & ~bits(group);
  for (const auto &[glob, entry] : marker.with_aliases(globs)) {
    const Pattern pattern = glob_pattern(glob);
    const bool is_folder = glob.ends_with(all_below);
    marker.add(pattern, {.marks = marks},
               {.group = is_folder || group == ignored ? group : files,
                .silences = static_cast<std::uint8_t>(is_folder ? others : 0),
                .silences_after = pattern.size(),
                .entry = entry});
    const Marks above = (marks & (BH_A_SETTINGS | BH_A_HOOK)) != 0 ? BH_A_ABOVE_SETTINGS
                        : (marks & BH_A_SECRET) != 0               ? Marks{BH_A_ABOVE_SECRET}
                                                                   : 0;
    for (std::string_view folder = parent_of(glob);
         above != 0 && folder.find('/', 1) != std::string::npos; folder = parent_of(folder)) {
      // Builds rename things called .config and .cache, and a home is no agent's.
      if (!has_wildcard(leaf_of(folder)) && !folder.ends_with("/.config") &&
          !folder.ends_with("/.cache")) {
        marker.add(glob_pattern(folder), {.marks = above | (marks & BH_A_AGENTS)},
                   {.entry = entry});
      }
    }
    if ((marks & BH_A_SECRET) != 0 && !is_folder) {
      marker.add(glob_pattern(std::string(parent_of(glob)) + '/'), {.marks = BH_A_HOLDS_SECRET},
                 {.entry = entry});
    }
  }
}

// The first bit is for an agent that is not listed.
Marks agent_bit(const Document &document, const Agent &agent) {
  return Marks{BH_A_FIRST_AGENT} << (&agent - document.agents.data() + 1);
}

void mark_agent_files(Marker &marker) {
  add_agent_files(marker, marker.places(List::agent_settings), BH_A_SETTINGS, settings);
  add_agent_files(marker, marker.places(List::git_hooks), BH_A_HOOK, hooks);
  add_agent_files(marker, marker.places(List::agent_memory), BH_A_MEMORY, memory);
  add_agent_files(marker, marker.places(List::agent_secrets), BH_A_SECRET, secrets);
  add_agent_files(marker, marker.places(List::agent_ignored), BH_A_IGNORED, ignored);
  for (const Agent &agent : marker.document.agents) {
    const Marks owner = agent_bit(marker.document, agent);
    add_agent_files(marker, marker.places("agents.tokens", agent.tokens), BH_A_SECRET | owner,
                    secrets);
    add_agent_files(marker, marker.places("agents.state", agent.state), BH_A_SETTINGS | owner,
                    settings);
  }
}

// Globs for whole arguments, with a space between one and the next. The kernel looks after each
// argument, so nothing need be matched after the last.
Pattern arguments_pattern(std::string_view words, bool from_the_first) {
  const Token zero = one_of(std::string(1, '\0'));
  Pattern pattern = from_the_first ? Pattern{zero} : Pattern{zero, any_run(), zero};
  for (const std::string_view word : split(words, ' ')) {
    for (Token token : glob_pattern(word)) {
      token.bytes.reset(0);
      pattern.push_back(token);
    }
    pattern.push_back(zero);
  }
  return pattern;
}

void add_anywhere(Marker &marker, std::string_view words, Marks marks, EntryId entry = no_entry) {
  for (const bool from_the_first : {true, false}) {
    marker.add(arguments_pattern(words, from_the_first), {.marks = marks}, {.entry = entry});
  }
}

void mark_agent_programs(Marker &marker, bool compact) {
  const auto add_programs = [&marker](const Places &globs, Marks marks) {
    for (const auto &[glob, entry] : globs) {
      // No path has a zero, and without this each would be followed through the arguments too.
      Pattern pattern = glob_pattern(glob);
      for (Token &token : pattern) {
        token.bytes.reset(0);
      }
      marker.add(pattern, {.marks = marks}, {.entry = entry});
    }
  };
  add_programs(marker.places(List::git_programs), BH_A_GIT);
  add_programs(marker.places(List::launchers), BH_A_LAUNCHER);
  add_programs(marker.places(List::shells), BH_A_SHELL | BH_A_INTERPRETER);
  add_programs(marker.places(List::interpreters), BH_A_INTERPRETER);
  add_programs(marker.places(List::runtimes), BH_A_RUNTIME);
  add_programs(marker.places(List::package_managers), BH_A_INSTALLS);
  add_programs(marker.places(List::system_package_managers), BH_A_INSTALLS_BY_SCRIPTS);
  add_programs(marker.places(List::self_isolating), BH_A_ISOLATES);
  add_programs(marker.places(List::kernel_tools), BH_A_PROBES);
  for (const std::string_view module : {"-m pip", "-m ensurepip", "-* -m pip"}) {
    marker.add(arguments_pattern(module, true), {.marks = BH_A_INSTALLS});
  }
  for (const Agent &agent : marker.document.agents) {
    const Marks bit = agent_bit(marker.document, agent);
    add_programs(marker.places("agents.programs", agent.programs), bit);
    for (const auto &[words, entry] :
         compact ? Places() : marker.places("agents.guard_off", agent.guard_off)) {
      // A short flag means something else to another program.
      add_anywhere(marker, words, bit | (words.starts_with("--") ? BH_A_FIRST_AGENT : 0U), entry);
    }
  }
  for (const std::string_view before :
       {"", "-[cC] ** ", "-[cC] ** -[cC] ** ", "-[cC] ** -[cC] ** -[cC] ** "}) {
    marker.add(arguments_pattern(std::string(before) + "clone", true), {.marks = BH_A_CLONES});
  }
  add_anywhere(marker, "--file", BH_A_WRITES_FILE);
  for (const std::string_view options : {"-*c*", "-* -*c*", "-* -* -*c*"}) {
    marker.add(arguments_pattern(options, true), {.marks = BH_A_COMMAND});
  }
}

} // namespace

void mark_agents(bh_subject subject, bool compact, Marker &marker) {
  if (subject == BH_S_AGENT_PROGRAM) {
    mark_agent_programs(marker, compact);
  } else {
    mark_agent_files(marker);
  }
}

} // namespace bulkhead::policy
