#include "policy/read/document.hpp"

#include <algorithm>
#include <limits>
#include <set>

#include <fmt/format.h>

#include "abi/policy.h"
#include "policy/read/read_condition.hpp"
#include "policy/read/sigma.hpp"
#include "policy/read/values.hpp"

namespace bulkhead::policy {
namespace {

std::vector<std::string> read_list(List which, const Node &node, std::string_view name,
                                   Document &document) {
  if (which != List::control_ports && which != List::metadata_addresses) {
    return read_paths(node, name, document,
                      {.sockets = which == List::control_sockets, .lines = &document.list_lines});
  }
  std::vector<std::string> endpoints;
  for (const Node *item : node.list()) {
    const std::string &text = item->scalar(fmt::format("an entry of {}", name));
    const bool only_ports =
        which == List::control_ports && text.find_first_not_of("0123456789-") == std::string::npos;
    read_endpoint(*item, endpoints.emplace_back(only_ports ? "*:" + text : text));
    document.cost.note(*item, name, endpoints.back());
  }
  return endpoints;
}

void add_profile(const Node &node, Document &document) {
  const Node *name = node.find("name");
  if (name != nullptr && document.ancestry.has_used_shipped(name->text)) {
    document.warnings.push_back(
        fmt::format("{}: profile {} replaces the shipped one only from here on; an earlier profile "
                    "extends the shipped one",
                    node.where(), quote(name->text)));
  }
  Profile profile = read_profile(*document.ancestry.add(node), document);
  const auto earlier = std::ranges::find(document.profiles, profile.name, &Profile::name);
  if (earlier != document.profiles.end()) {
    node.refuse(fmt::format("duplicate profile {}, first defined at {}", quote(profile.name),
                            earlier->where));
  }
  const auto named = std::ranges::count_if(
      document.profiles, [](const Profile &each) { return each.name != default_profile_name; });
  if (profile.name != default_profile_name && named + 1 >= BH_MAX_PROFILES) {
    node.refuse(fmt::format("more than {} profiles besides `default`", BH_MAX_PROFILES - 1));
  }
  document.cost.limit += work_per_profile;
  document.profiles.push_back(std::move(profile));
}

// Aliases make a small file long, and the limit on nodes is for each file.
void pay_for_nodes(const Node &node, std::string_view key, const Node *name, Cost &cost) {
  cost.spend(cost.note(node, key, name == nullptr ? key : name->text), 400 * node.weight);
}

// `|in` sees a shipped list's entries as the rules that use it do.
void add_list(const Node &key, const Node &value, Document &document) {
  pay_for_nodes(value, "lists", &key, document.cost);
  std::vector<NodePtr> &shown = document.list_entries[read_name(key, "a list's name")];
  const auto *name = std::ranges::find(list_names, key.text);
  if (name == list_names.end()) {
    for (const Node *item : value.list()) {
      shown.push_back(std::make_shared<const Node>(
          item->with_text(item->scalar("an entry of " + quote(key.text)))));
    }
    return;
  }
  const auto which = static_cast<List>(name - list_names.begin());
  for (std::string &entry : read_list(which, value, key.text, document)) {
    const bool is_port = which == List::control_ports && entry.starts_with("*:");
    shown.push_back(std::make_shared<const Node>(value.with_text(entry.substr(is_port ? 2 : 0))));
    if ((which >= List::protected_paths && which <= List::kernel_memory) ||
        which == List::volumes) {
      shown.push_back(std::make_shared<const Node>(value.with_text(entry + "/**")));
    }
    document.lists[static_cast<std::size_t>(which)].push_back(std::move(entry));
  }
}

// One that no rule uses is most likely meant for a shipped one, whose entries would then be
// missing.
void check_lists_are_used(const Node &top, Document &document) {
  const Node *lists = top.find("lists");
  for (const auto &[key, value] : lists != nullptr ? lists->entries : std::vector<Node::Entry>()) {
    if (std::ranges::count(list_names, key->text) == 0 &&
        !document.lists_used.contains(key->text)) {
      key->refuse(fmt::format("unknown list {}, which no condition names with `|in`{}",
                              quote(key->text), suggest(key->text, list_names)));
    }
  }
}

// A Sigma rule is given as the policy file that says the same.
Node read_top(const pb::Policy::File &file) {
  const NodePtr root = parse_yaml(file.name(), file.text());
  // Most likely caught half way through being saved, so it must not replace a good policy.
  if (root->kind == Node::Kind::null && file.text().find('#') == std::string::npos) {
    throw Invalid(file.name() + ":1", "the file is empty; a policy starts with `version: 1`");
  }
  Node top = is_sigma_rule(*root) ? from_sigma(*root) : *root;
  std::erase_if(top.entries, [](const Node::Entry &entry) {
    return entry.key->text.starts_with("x-"); // a home for anchors
  });
  if (const Node *version = top.find("version");
      version != nullptr && parse_number(version->scalar("`version`")) != 1.0) {
    version->refuse("unknown version " + quote(version->text) +
                    "; this release reads `version: 1`");
  }
  top.expect_keys("a policy file",
                  {"version", "lists", "agents", "sandboxes", "rules", "exceptions", "while_down"});
  return top;
}

void add_file(const pb::Policy::File &file, const Node &top, Document &document) {
  document.cost.reading_shipped = file.shipped();
  if (const Node *agents = top.find("agents")) {
    for (const Node *node : agents->list()) {
      pay_for_nodes(*node, "agents", node->find("name"), document.cost);
      read_agent(*node, document);
    }
  }
  if (const Node *profiles = top.find("sandboxes")) {
    for (const Node *node : profiles->list()) {
      pay_for_nodes(*node, "name", node->find("name"), document.cost);
      if (file.shipped()) {
        document.ancestry.add_shipped(*node);
      } else {
        add_profile(*node, document);
      }
    }
  }
  if (const Node *rules = top.find("rules")) {
    for (const Node *node : rules->list()) {
      pay_for_nodes(*node, "id", node->find("id"), document.cost);
      read_rule(*node, file.shipped(), document);
    }
  }
}

void check_responses(const Document &document) {
  const std::set<std::string_view> keys = rule_keys(document);
  for (const Profile &profile : document.profiles) {
    for (const Profile::Response &response : profile.respond) {
      if (!keys.contains(response.key)) {
        const std::vector<std::string_view> words(keys.begin(), keys.end());
        throw Invalid(response.where, "unknown rule or family " + quote(response.key) +
                                          suggest(response.key, words));
      }
    }
  }
}

void read_while_down(const Node &top, Document &document) {
  const Node *node = top.find("while_down");
  if (node == nullptr) {
    return;
  }
  if (!document.while_down.empty()) {
    node->refuse("`while_down` is already set, in another file");
  }
  document.while_down = node->scalar("`while_down`");
  std::vector<std::string_view> names;
  for (const Profile &profile : document.profiles) {
    if (!profile.supervisor) {
      names.push_back(profile.name);
    }
  }
  if (std::ranges::count(names, document.while_down) == 0) {
    node->refuse(fmt::format("`while_down` must name a profile that is no supervisor, not {}{}",
                             quote(node->text), suggest(node->text, names)));
  }
}

// Each rule's conditions are gone through for each profile, a few times over.
void pay_for_profiles(const Rule &rule, std::size_t name_bytes, Document &document) {
  const std::size_t count = document.profiles.size();
  const EntryId entry = document.cost.find("id", rule.id);
  for (const Line &line : lines_of(rule)) {
    const bool on_name = line->field == FieldId::sandbox_profile;
    document.cost.spend(entry,
                        count * (10 + (on_name ? 2 * line->work_on(name_bytes / count) : 0)));
  }
}

void check_profile_names(Document &document) {
  std::vector<std::string_view> names;
  std::size_t name_bytes = 0;
  std::map<std::string, const Profile *> by_cgroup;
  for (const Profile &profile : document.profiles) {
    names.push_back(profile.name);
    name_bytes += profile.name.size();
    const auto [other, added] = by_cgroup.try_emplace(exec_cgroup_prefix(profile.name), &profile);
    if (!added) {
      throw Invalid(profile.where, fmt::format("profiles {} and {} differ only in punctuation, so "
                                               "`bulkhead exec` could not tell them apart",
                                               quote(other->second->name), quote(profile.name)));
    }
  }
  for (const Rule &rule : document.rules) {
    pay_for_profiles(rule, name_bytes, document);
    for (const Line &condition : lines_of(rule.match)) {
      if (condition->field == FieldId::sandbox_profile && !condition->texts.empty() &&
          std::ranges::none_of(names, [&](auto name) { return condition->holds_text(name); })) {
        const std::string &wanted = condition->texts.front();
        document.cost.spend(document.cost.find("id", rule.id),
                            3 * name_bytes * std::min<std::size_t>(wanted.size(), 64));
        document.warnings.push_back(fmt::format("{}: no profile is named {}{}", condition->where,
                                                quote(wanted), suggest(wanted, names)));
      }
    }
  }
}

} // namespace

std::set<std::string_view> rule_keys(const Document &document) {
  std::set<std::string_view> keys;
  for (const Rule &rule : document.rules) {
    for (std::string_view id = rule.id; keys.insert(id).second;) {
      id = id.substr(0, id.rfind('.'));
    }
  }
  return keys;
}

Endpoint read_endpoint(const Node &node, const std::string &text) {
  const auto endpoint = parse_endpoint(text);
  if (!endpoint) {
    node.refuse(quote(node.text) +
                " is not a destination. Write a name, an address or a network with an "
                "optional port, as in mirror.example:443, 127.0.0.1:3128, 10.8.0.0/16:443, "
                "\"[::1]:8080\", loopback or unix:/run/x.sock");
  }
  return *endpoint;
}

Document read_document(const pb::Policy &source, bool is_stored) {
  Document document;
  document.is_stored = is_stored;
  std::size_t size_bytes = 0;
  for (const pb::Policy::File &file : source.files()) {
    size_bytes += file.text().size();
    if (size_bytes > max_policy_bytes) {
      throw Invalid(file.name() + ":1", "the policy passes the limit of 16 MiB");
    }
  }
  document.cost.limit =
      is_stored ? std::numeric_limits<Work>::max() / 2 : max_work + (work_per_byte * size_bytes);
  // Lists add up across files, so they are read before any rule that names one.
  std::vector<Node> tops;
  for (const pb::Policy::File &file : source.files()) {
    document.cost.reading_shipped = file.shipped();
    const Node &top = tops.emplace_back(read_top(file));
    if (const Node *lists = top.find("lists")) {
      for (const auto &[key, value] : lists->map("`lists`")) {
        add_list(*key, *value, document);
      }
    }
  }
  for (int index = 0; index < source.files_size(); ++index) {
    add_file(source.files(index), tops[index], document);
  }
  for (const Node &top : tops) {
    const Node *exceptions = top.find("exceptions");
    for (const Node *node :
         exceptions != nullptr ? exceptions->list() : std::vector<const Node *>()) {
      pay_for_nodes(*node, "rule", node->find("rule"), document.cost);
      read_exception(*node, document);
    }
  }
  for (const Node &top : tops) {
    check_lists_are_used(top, document);
  }
  const auto redefined = std::ranges::find(document.profiles, default_profile_name, &Profile::name);
  if (redefined != document.profiles.end()) {
    std::rotate(redefined, redefined + 1, document.profiles.end());
  } else {
    document.profiles.emplace_back().name = default_profile_name;
    document.profiles.back().where = "(built in)";
  }
  check_responses(document);
  check_profile_names(document);
  for (const Node &top : tops) {
    read_while_down(top, document);
  }
  warn_about_shadows(document);
  for (const pb::Alias &alias : source.aliases()) {
    if (alias.resolved().starts_with('/')) {
      document.aliases.emplace(alias.written(), alias.resolved());
    }
  }
  for (const std::string &path : source.sensor_paths()) {
    const std::string_view clean = std::string_view(path).substr(0, path.find_last_not_of('/') + 1);
    if (clean.starts_with('/')) {
      document.sensor_paths.push_back(escape_glob(clean));
    }
  }
  return document;
}

} // namespace bulkhead::policy
