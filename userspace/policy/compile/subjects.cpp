// Builds the automata of each subject in turn, and gives up what matters least where one cannot be.
#include <algorithm>

#include <fmt/format.h>

#include "policy/compile/exceptions.hpp"
#include "policy/compile/marker.hpp"

namespace bulkhead::policy {
namespace {

struct Source {
  void (*mark)(bh_subject, bool, Marker &);
  std::string_view name;
  std::string_view compact_loss = {}; // empty if it has no compact form
  std::string_view bare_loss = {};    // empty if it cannot do without patterns
};

// clang-format off
constexpr std::array<Source, BH_SUBJECTS> sources = {{
    {mark_access, "allow.write, deny.write, the protected lists and write rules"},
    {mark_access, "deny.write"},
    {mark_access, "allow.read, deny.read and credentials"},
    {mark_access, "volumes"},
    {mark_access, "allow.exec, deny.exec and exec rules", "outer walls are recognised only in the usual program folders"},
    {mark_access, "Unix sockets in allow.connect and control_sockets"},
    {mark_network, "addresses in allow.connect and connect rules"},
    {mark_access, "capabilities"},
    {mark_access, "entries below $WORKSPACE and ~"},
    {mark_selection, "match.cgroup"},
    {mark_selection, "match.cgroup"},
    {mark_selection, "match.launcher"},
    {mark_selection, "match.uid"},
    {mark_selection, "container shapes"},
    {mark_selection, "match.program"},
    {mark_agents, "agents' files", {}, "the agent and behaviour rules do without the agents' files"},
    {mark_agents, "agents' programs", "agent.guard_off does without the agents' flags",
     "interpreters, package managers and agents are not recognised, so ordinary work may alert"},
    {mark_network, "names in allow.connect, allow.dns and `deny`", "allow.dns is judged in userspace, without blocking"},
    {mark_network, "allow.listen"},
    {mark_watched, "rules on reads and on own storage", "every read or write is sent for the rules that name some"},
    {mark_access, "system folders", {}, "the agent and behaviour rules do without the system folders"},
    {mark_selection, "`session`"},
    {nullptr, "exceptions"},
}};
// clang-format on

enum class Form : std::uint8_t { whole, compact, bare, only_blocks };

std::string loss_in(Form form, const Source &source) {
  if (form == Form::only_blocks) {
    return fmt::format(
        "the rules among {} that freeze or kill do so from userspace, without blocking",
        source.name);
  }
  return std::string(form == Form::compact ? source.compact_loss : source.bare_loss);
}

bool build_subject(bh_subject subject, Document &document, Compiled &compiled, Automata &automata) {
  const Source &source = sources.at(subject);
  if (source.mark == nullptr) {
    return build_exceptions(document, compiled, automata);
  }
  const std::uint32_t size_before = automata.table.size_bytes();
  for (const Form form : {Form::whole, Form::compact, Form::bare, Form::only_blocks}) {
    if (form != Form::whole) {
      const std::string loss = loss_in(form, source);
      if (loss.empty()) {
        continue;
      }
      compiled.warnings.push_back(fmt::format("{}: to fit the kernel's table, {}",
                                              document.cost.where(automata.burden.entry), loss));
    }
    try {
      Marker marker(subject, document, compiled, automata);
      if (!marker.add_rules(form == Form::only_blocks) && form == Form::only_blocks) {
        return false;
      }
      if (form != Form::bare) {
        source.mark(subject, form != Form::whole, marker);
      }
      marker.finish();
      return true;
    } catch (const Marker::Overflow &overflow) {
      if (overflow.of_profile && subject != BH_S_NAME) {
        return false;
      }
      automata.table.truncate(size_before);
    }
  }
  return false;
}

} // namespace

void build_tables(Document &document, Compiled &compiled) {
  Automata automata(document.cost);
  for (std::size_t number = 0; number < BH_SUBJECTS; ++number) {
    if (!build_subject(static_cast<bh_subject>(number), document, compiled, automata)) {
      const EntryId entry = automata.burden.entry;
      throw Invalid(document.cost.where(entry),
                    fmt::format("the policy does not fit the kernel's table, and {} takes most: "
                                "{} need too many states. Anchor globs that start with **, and "
                                "`contains` in rules that block, to a folder",
                                document.cost.quoted(entry), sources.at(number).name));
    }
  }
  compiled.table = std::move(automata.table).finish();
}

} // namespace bulkhead::policy
