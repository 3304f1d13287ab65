#include "policy/compile/exceptions.hpp"

#include <bit>
#include <map>

#include <fmt/format.h>

#include "base/hash.hpp"

namespace bulkhead::policy {
namespace {

// Beside the bh_aspects: what is settled when the policy is compiled, and what the daemon answers.
enum : std::uint8_t { of_profile = BH_ASPECTS, of_sandbox, of_nothing };

std::uint32_t aspect_of(FieldId field) {
  static const std::map<FieldId, std::uint32_t> aspects = {
      {FieldId::executable, BH_X_PROGRAM},
      {FieldId::file_path, BH_X_PATH},
      {FieldId::file_name, BH_X_PATH},
      {FieldId::host_path, BH_X_HOST_PATH},
      {FieldId::destination_domain, BH_X_DOMAIN},
      {FieldId::dns_name, BH_X_QUESTION},
      {FieldId::destination_ip, BH_X_ADDRESS},
      {FieldId::destination_port, BH_X_ADDRESS},
      {FieldId::event_action, BH_X_KIND},
      {FieldId::operation, BH_X_OPERATION},
      {FieldId::capability, BH_X_CAPABILITY},
      {FieldId::sandbox_profile, of_profile}};
  if (const auto found = aspects.find(field); found != aspects.end()) {
    return found->second;
  }
  return field >= FieldId::host_name && field < FieldId::pid ? of_sandbox : of_nothing;
}

using Parts = std::array<Conditions, of_nothing>; // by aspect

Parts divide(const Exception &exception, const Rule &rule) {
  Parts parts;
  for (const auto &condition : exception.match) {
    const std::vector<Line> lines = lines_of({condition});
    const std::uint32_t aspect = aspect_of(lines.front()->field);
    for (const Line &line : lines) {
      const std::uint32_t own = aspect_of(line->field);
      std::string why = own < BH_ASPECTS ? pattern_obstacle(*line.condition) : "";
      if (own == of_nothing) {
        why =
            fmt::format("it does not match on {}. It knows the fields of the host, the sandbox and "
                        "the container, process.executable, file.path, file.name, "
                        "bulkhead.host_path, destination.ip, .port and .domain, dns.question.name, "
                        "event.action, bulkhead.operation and bulkhead.capability",
                        quote(field_info(line->field).name));
      } else if (own != aspect) {
        why = fmt::format("{} and {} stand in one {}; write an exception for each",
                          quote(lines.front()->key), quote(line->key), quote(condition->key));
      }
      if (!why.empty()) {
        throw Invalid(
            line->where,
            fmt::format("the kernel enforces rule {}, and cannot decide this exception to it: {}",
                        quote(rule.id), why));
      }
    }
    parts.at(aspect).push_back(condition);
  }
  return parts;
}

// One that is past the end is refused later, if anything needs it.
void add_bit(std::span<__u64> words, std::size_t number) {
  if (number / 64 < words.size()) {
    words[number / 64] |= bits(number % 64);
  }
}

bool is_only_for_containers(const std::shared_ptr<const Condition> &condition) {
  return !condition->is_group() && !condition->holds({}) &&
         (condition->field >= FieldId::container_id || condition->field == FieldId::sandbox_labels);
}

class Builder {
public:
  Builder(Document &document, Compiled &compiled)
      : document_(document), compiled_(compiled), table_(compiled.head.exceptions) {}

  // One for each rule that the kernel enforces by its verdict, or that has an exception.
  void add_guards() {
    for (const Rule &rule : document_.rules) {
      const Plan &plan = compiled_.plans[rule.index];
      if (!plan.obstacle.empty() ||
          (plan.names_subject && compiled_.exceptions_of[rule.index].empty())) {
        continue;
      }
      bool is_enforced = false;
      for (const Profile &profile : document_.profiles) {
        const Action action = compiled_.actions[profile.index][rule.index];
        if (action >= Action::block) {
          is_enforced = true;
          add_bit(bits_of(profile).denies, guards_.size());
        }
        if (action == Action::kill) {
          add_bit(bits_of(profile).kills, guards_.size());
        }
      }
      if (is_enforced) {
        guards_.emplace_back(&rule, bh_guard{.kinds = rule.triggers,
                                             .verdicts = plan.names_subject ? 0 : plan.verdicts,
                                             .test = 0,
                                             .aspects = 0});
      }
    }
  }

  void add_exception(std::uint32_t index) {
    const Exception &exception = document_.exceptions[index];
    bh_exception entry{};
    const Rule *first = nullptr;
    for (std::size_t number = 0; number < guards_.size(); ++number) {
      const Rule &rule = *guards_[number].first;
      if (covers(exception.rule, rule.id) && is_enforced_for(exception, rule)) {
        require_room(guards_.size() <= BH_MAX_GUARDS, exception);
        first = first != nullptr ? first : &rule;
        entry.lifts[number / 64] |= bits(number % 64);
        table_.kinds |= rule.triggers;
      }
    }
    if (first == nullptr) {
      return;
    }
    Parts parts = divide(exception, *first);
    for (const Profile &profile : document_.profiles) {
      if (evaluate(parts[of_profile], [&](const Condition &line) {
            return truth_under(profile, line);
          }) == Truth::yes) {
        add_bit(bits_of(profile).exceptions, table_.count);
      }
    }
    entry.until_ns = static_cast<std::uint64_t>(exception.expires_unix_ns);
    if (const Conditions &test = parts[of_sandbox]; !test.empty()) {
      // It outlasts a reload that leaves these conditions as they are.
      for (const auto &condition : test) {
        entry.key = hash_text(hash_text(entry.key, condition->key), describe_values(*condition));
      }
      entry.only_containers = std::ranges::any_of(test, is_only_for_containers) ? 1 : 0;
      if (compiled_.sandbox_tests.try_emplace(entry.key, test).second) {
        table_.answered_key = bh_mix(table_.answered_key, entry.key);
      }
    }
    require_room(tests_.size() < BH_MAX_TESTS, exception);
    table_.all[table_.count++] = entry;
    Test &test = tests_.emplace_back();
    for (std::uint32_t aspect = 0; aspect < BH_ASPECTS; ++aspect) {
      test.at(aspect).match = std::move(parts.at(aspect));
    }
  }

  void add_targets() {
    for (auto &[rule, guard] : guards_) {
      if (compiled_.plans[rule->index].names_subject) {
        const Exception &exception =
            document_.exceptions[compiled_.exceptions_of[rule->index].front()];
        require_room(tests_.size() < BH_MAX_TESTS, exception);
        guard.test = static_cast<std::uint32_t>(tests_.size());
        Test &test = tests_.emplace_back();
        for (const bh_subject subject : subjects_of(std::countr_zero(rule->triggers))) {
          const bh_aspect aspect = subject == BH_S_EXEC         ? BH_X_PROGRAM
                                   : subject == BH_S_INET       ? BH_X_ADDRESS
                                   : subject == BH_S_CAPABILITY ? BH_X_CAPABILITY
                                                                : BH_X_HOST_PATH;
          guard.aspects |= 1U << aspect;
          test.at(aspect) = *rule;
        }
      }
      table_.guards[table_.guard_count++] = guard;
    }
  }

  std::optional<bh_shared> build(Automata &automata) {
    table_.words = std::max<std::uint32_t>((tests_.size() + 31) / 32, 1);
    Row plain(std::size_t{table_.words} * BH_ASPECTS);
    for (std::size_t test = 0; test < tests_.size(); ++test) {
      for (std::uint32_t aspect = 0; aspect < BH_ASPECTS; ++aspect) {
        for (const Line &line : lines_of(tests_[test].at(aspect))) {
          add_patterns(*line.condition, {test, aspect});
        }
        set_bit({test, aspect}, {}, plain);
      }
    }
    const auto row_of = [&](std::span<const Tag> tags, Work &work) {
      Row row = plain;
      work += 300 + (8 * row.size()) + (50 * tags.size());
      for (const Tag tag : tags) {
        set_bit(owners_[tag], tags, row);
      }
      return row;
    };
    return automata.build(patterns_, row_of);
  }

private:
  // For each aspect, what must hold of it.
  using Test = std::array<Rule, BH_ASPECTS>;
  using Part = std::pair<std::size_t, std::uint32_t>; // a test and an aspect

  bh_excepted &bits_of(const Profile &profile) {
    return compiled_.by_index[profile.index].excepted;
  }

  static void require_room(bool has_room, const Exception &exception) {
    if (!has_room) {
      throw Invalid(
          exception.where,
          fmt::format("the kernel has room for {} exceptions to the rules that it enforces, and "
                      "for {} such rules that go by a verdict or have an exception",
                      BH_MAX_TESTS, BH_MAX_GUARDS));
    }
  }

  [[nodiscard]] bool is_enforced_for(const Exception &exception, const Rule &rule) const {
    document_.cost.spend(document_.cost.find("rule", exception.rule),
                         10 * document_.profiles.size());
    return std::ranges::any_of(document_.profiles, [&](const Profile &profile) {
      return compiled_.actions[profile.index][rule.index] >= Action::block &&
             evaluate(exception.match, [&](const Condition &line) {
               return truth_under(profile, line);
             }) != Truth::no;
    });
  }

  // A guard's lines on the profile's name may hold: its own marks have the last word.
  void set_bit(Part part, std::span<const Tag> tags, Row &row) const {
    const auto [test, aspect] = part;
    const Truth truth = evaluate(tests_[test].at(aspect), [&](const Condition &line) {
      const auto tag = tags_.find(&line);
      return line.field == FieldId::sandbox_profile
                 ? Truth::maybe
                 : truth_if(tag != tags_.end() && std::ranges::binary_search(tags, tag->second));
    });
    std::uint32_t &word = row[(std::size_t{aspect} * table_.words) + (test / 32)];
    word = (word & ~(1U << (test % 32))) | (truth != Truth::no ? 1U << (test % 32) : 0);
  }

  void add_patterns(const Condition &line, Part part) {
    const std::uint32_t aspect = part.second;
    if (aspect_of(line.field) != aspect) {
      return;
    }
    const Tag tag = owners_.size();
    tags_[&line] = tag;
    owners_.push_back(part);
    for (std::size_t index = 0; index < line.texts.size(); ++index) {
      const EntryId entry = document_.cost.find(line.key, line.texts[index]);
      for (const Pattern &pattern :
           value_patterns(line, index, aspect == BH_X_ADDRESS ? BH_S_INET : BH_S_EXCEPTED)) {
        document_.cost.spend(
            entry,
            patterns_.add(literal_pattern(std::string(1, static_cast<char>(aspect))) + pattern, tag,
                          {.entry = entry}));
      }
    }
  }

  Document &document_;
  Compiled &compiled_;
  bh_exceptions &table_;
  std::vector<std::pair<const Rule *, bh_guard>> guards_;
  std::vector<Test> tests_;
  PatternSet patterns_;
  std::map<const Condition *, Tag> tags_;
  std::vector<Part> owners_; // by tag
};

} // namespace

bool build_exceptions(Document &document, Compiled &compiled, Automata &automata) {
  Builder builder(document, compiled);
  builder.add_guards();
  for (std::uint32_t index = 0; index < document.exceptions.size(); ++index) {
    builder.add_exception(index);
  }
  if (compiled.head.exceptions.count != 0) {
    builder.add_targets();
  }
  const std::optional<bh_shared> built = builder.build(automata);
  compiled.head.shared[BH_S_EXCEPTED] = built.value_or(bh_shared{});
  return built.has_value();
}

} // namespace bulkhead::policy
