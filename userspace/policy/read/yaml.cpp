#include "policy/read/yaml.hpp"

#include <algorithm>
#include <cctype>
#include <map>
#include <numeric>
#include <sstream>
#include <utility>

#include <fmt/format.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/mark.h>
#include <yaml-cpp/parser.h>

namespace bulkhead::policy {
namespace {

constexpr std::size_t text_bytes_per_node = 32;

// yaml-cpp's own tree hides duplicate keys and does not merge, so this one is built from events.
class TreeBuilder : public YAML::EventHandler {
public:
  TreeBuilder(const std::string &file, std::string_view text)
      : file_(std::make_shared<std::string>(file)), text_(text) {}

  NodePtr root() { return root_ ? root_ : make(Node::Kind::null, YAML::Mark()); }

  void OnDocumentStart(const YAML::Mark &mark) override {
    // yaml-cpp yields empty documents for ever after some stray characters.
    if (++documents_ > max_nesting) {
      make(Node::Kind::null, mark)->refuse("unexpected text after the end of the policy");
    }
  }
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark &mark, YAML::anchor_t anchor) override {
    auto node = make(Node::Kind::null, mark);
    // The mark of a missing value is that of whatever follows it.
    if (!open_.empty() && open_.back().key) {
      node->line = open_.back().key->line;
    } else if (text_.substr(std::min<std::size_t>(mark.pos, text_.size())).starts_with('~')) {
      node->text = "~"; // in a list of paths it is the home
    }
    place(node, anchor);
  }
  void OnAlias(const YAML::Mark &mark, YAML::anchor_t anchor) override {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) {
      make(Node::Kind::null, mark)->refuse("an alias cannot refer to a node that contains it");
    }
    count(found->second->weight, mark);
    place(found->second, YAML::NullAnchor);
  }
  void OnScalar(const YAML::Mark &mark, const std::string &tag, YAML::anchor_t anchor,
                const std::string &value) override {
    auto node = make(Node::Kind::scalar, mark);
    if (tag.size() > 1 && !tag.starts_with("tag:yaml.org")) {
      node->refuse("YAML reads " + quote(tag) + " as a tag; put the value in quotes");
    }
    node->text = value;
    node->weight += value.size() / text_bytes_per_node;
    count(node->weight - 1, mark);
    place(node, anchor);
  }
  void OnSequenceStart(const YAML::Mark &mark, const std::string & /*tag*/, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    open(Node::Kind::list, mark, anchor);
  }
  void OnMapStart(const YAML::Mark &mark, const std::string & /*tag*/, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    open(Node::Kind::map, mark, anchor);
  }
  void OnSequenceEnd() override { close(); }
  void OnMapEnd() override { close(); }

private:
  struct Open {
    std::shared_ptr<Node> node;
    YAML::anchor_t anchor = YAML::NullAnchor;
    NodePtr key = {};
    NodePtr merged = {};
    std::map<std::string, int> key_lines = {};
  };

  void count(std::size_t nodes, const YAML::Mark &mark) {
    expanded_ += nodes;
    if (expanded_ > max_expanded_nodes) {
      throw Invalid(fmt::format("{}:{}", *file_, mark.line + 1),
                    fmt::format("the file passes the limit of {} nodes once aliases are expanded",
                                max_expanded_nodes));
    }
  }

  std::shared_ptr<Node> make(Node::Kind kind, const YAML::Mark &mark) {
    count(1, mark);
    auto node = std::make_shared<Node>();
    node->kind = kind;
    node->file = file_;
    node->line = mark.line + 1;
    node->column = mark.column;
    return node;
  }

  void open(Node::Kind kind, const YAML::Mark &mark, YAML::anchor_t anchor) {
    open_.push_back({make(kind, mark), anchor});
    if (open_.size() > max_nesting) {
      open_.back().node->refuse(fmt::format("nesting passes the limit of {} levels", max_nesting));
    }
  }

  void close() {
    Open done = std::move(open_.back());
    open_.pop_back();
    for (const Node *source : done.merged ? done.merged->list() : std::vector<const Node *>{}) {
      for (const Node::Entry &entry : source->map("what `<<` merges")) {
        if (done.key_lines.try_emplace(entry.key->text).second) {
          done.node->entries.push_back(entry);
        }
      }
    }
    place(done.node, done.anchor);
  }

  void place(const NodePtr &node, YAML::anchor_t anchor) {
    if (anchor != YAML::NullAnchor) {
      anchors_[anchor] = node;
    }
    if (open_.empty()) {
      if (node->kind != Node::Kind::null && std::exchange(root_, node)) {
        node->refuse("a second YAML document starts here; give each policy its own file");
      }
      return;
    }
    Open &parent = open_.back();
    parent.node->weight += node->weight;
    if (parent.node->kind == Node::Kind::list) {
      parent.node->items.push_back(node);
    } else if (!parent.key) {
      const auto [first, added] = parent.key_lines.try_emplace(node->scalar("a key"), node->line);
      if (!added) {
        node->refuse(fmt::format("duplicate key {}, first given on line {}", quote(node->text),
                                 first->second));
      }
      parent.key = node;
    } else if (NodePtr key = std::exchange(parent.key, nullptr); key->text == "<<") {
      parent.merged = node;
    } else {
      parent.node->entries.push_back({std::move(key), node});
    }
  }

  std::shared_ptr<const std::string> file_;
  std::string_view text_;
  std::vector<Open> open_;
  std::map<YAML::anchor_t, NodePtr> anchors_;
  NodePtr root_;
  std::size_t expanded_ = 0;
  std::size_t documents_ = 0;
};

std::string normalised(const std::string &file_name, std::string_view text) {
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    return std::string(text); // UTF-16, which yaml-cpp decodes
  }
  std::string clean;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    if (byte < ' ' && byte != '\t' && byte != '\n' && byte != '\r') {
      throw Invalid(fmt::format("{}:{}", file_name, std::ranges::count(clean, '\n') + 1),
                    fmt::format("control byte 0x{:02x}; a policy is YAML text in UTF-8", byte));
    }
    if (!text.substr(i).starts_with("\r\n")) {
      clean += byte == '\r' ? '\n' : text[i];
    }
  }
  // yaml-cpp lets an unclosed quote swallow the rest of a file that ends in a line break.
  return clean + (clean.ends_with('\n') ? "#" : "\n#");
}

// yaml-cpp's messages name its own state, and some slips cannot be seen in an editor.
std::string_view likely_slip(std::string_view message, std::string_view text, int line) {
  for (int skipped = 2; skipped < line; ++skipped) {
    text.remove_prefix(text.find('\n') + 1);
  }
  const std::string_view nearby = text.substr(0, text.find('\n', text.find('\n') + 1));
  const auto has = [](std::string_view whole, std::string_view part) {
    return whole.find(part) != std::string_view::npos;
  };
  if (message == YAML::ErrorMsg::EOF_IN_SCALAR) {
    return "; a quote on or before this line is never closed";
  }
  if (has(message, "anchor") || has(message, "alias")) {
    return "; a glob that starts with * needs quotes";
  }
  if (has(nearby, "\t")) {
    return "; indent with spaces, not tabs";
  }
  if (has(nearby, "\xc2\xa0")) {
    return "; replace the no-break space on or just before this line";
  }
  return has(nearby, "```") ? "; remove the Markdown fence" : "";
}

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char left : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 0; j < b.size(); ++j) {
      const bool same = std::tolower(static_cast<unsigned char>(left)) ==
                        std::tolower(static_cast<unsigned char>(b[j]));
      diagonal = std::exchange(row[j + 1],
                               std::min({row[j] + 1, row[j + 1] + 1, diagonal + (same ? 0 : 1)}));
    }
  }
  return row.back();
}

} // namespace

std::string quote(std::string_view text) {
  constexpr std::size_t shown_bytes = 120;
  std::string shown = "`";
  for (const char c : text.substr(0, shown_bytes)) {
    const auto byte = static_cast<unsigned char>(c);
    shown += byte < ' ' || byte > '~' ? fmt::format("\\x{:02x}", byte) : std::string{c};
  }
  return shown + (text.size() > shown_bytes ? "...`" : "`");
}

std::string suggest(std::string_view word, Words words) {
  word = word.substr(0, 64);
  std::string_view nearest;
  std::size_t best = std::string_view::npos;
  std::vector<std::string_view> valid;
  for (const std::string_view candidate : words) {
    if (candidate.empty()) {
      continue;
    }
    valid.push_back(candidate);
    // A word that is part of a valid one is as good as two slips away from it.
    const bool part = word.size() > 2 && candidate.find(word) != std::string_view::npos;
    const std::size_t distance = std::min(edit_distance(word, candidate), part ? 2 : best);
    if (distance < best) {
      best = distance;
      nearest = candidate;
    }
  }
  if (valid.empty()) {
    return {};
  }
  const std::string guess = "; did you mean " + quote(nearest) + "?";
  return best > 2 && valid.size() <= 24 ? fmt::format("{} Valid: {}", guess, fmt::join(valid, ", "))
                                        : guess;
}

Node Node::with_text(std::string other) const {
  Node node;
  node.kind = Kind::scalar;
  node.file = file;
  node.line = line;
  node.column = column;
  node.text = std::move(other);
  return node;
}

Node Node::of_flag(const std::string &flag, std::string text) {
  Node node;
  node.file = std::make_shared<const std::string>(flag);
  node.line = -1;
  return node.with_text(std::move(text));
}

std::string Node::where() const {
  return line < 0 ? *file : fmt::format("{}:{}", *file, line);
}

void Node::refuse(const std::string &cause) const {
  throw Invalid(where(), cause);
}

const std::string &Node::scalar(std::string_view what) const {
  if (kind == Kind::list || kind == Kind::map) {
    refuse(fmt::format("{} must be a single value, not a {}", what,
                       kind == Kind::list ? "list" : "map"));
  }
  if (text.empty()) {
    refuse(fmt::format("{} is empty", what));
  }
  return text;
}

const std::vector<Node::Entry> &Node::map(std::string_view what) const {
  if (kind != Kind::map && kind != Kind::null) {
    refuse(fmt::format("{} must be a map of `key: value`, not {}", what,
                       kind == Kind::list ? "a list" : quote(text)));
  }
  return entries;
}

void Node::expect_keys(std::string_view what, std::initializer_list<std::string_view> keys) const {
  for (const Entry &entry : map(what)) {
    if (std::ranges::find(keys, entry.key->text) == keys.end()) {
      entry.key->refuse(fmt::format("unknown key {} in {}{}", quote(entry.key->text), what,
                                    suggest(entry.key->text, keys)));
    }
  }
}

std::vector<const Node *> Node::list() const {
  std::vector<const Node *> nodes;
  if (kind == Kind::scalar || kind == Kind::map) {
    nodes.push_back(this);
  }
  for (const NodePtr &item : items) {
    // A list within a list comes from an alias: [*common, /srv/more].
    const auto inner = item->kind == Kind::list ? item->list() : std::vector{item.get()};
    nodes.insert(nodes.end(), inner.begin(), inner.end());
  }
  return nodes;
}

const Node *Node::find(std::string_view key) const {
  const auto entry =
      std::ranges::find_if(entries, [&](const Entry &each) { return each.key->text == key; });
  return entry == entries.end() ? nullptr : entry->value.get();
}

const Node &Node::require(std::string_view key, std::string_view what) const {
  const Node *value = find(key);
  if (value == nullptr) {
    refuse(fmt::format("{} needs `{}`", what, key));
  }
  return *value;
}

std::size_t Node::choice(std::string_view what, Words words) const {
  const auto word = std::ranges::find(words, scalar(what));
  if (word == words.end()) {
    refuse(fmt::format("unknown {} {}{}", what, quote(text), suggest(text, words)));
  }
  return static_cast<std::size_t>(word - words.begin());
}

NodePtr parse_yaml(const std::string &file_name, std::string_view text) {
  if (text.size() > max_policy_bytes) {
    throw Invalid(file_name + ":1", "the file is larger than the limit of 16 MiB");
  }
  const std::string clean = normalised(file_name, text);
  std::istringstream stream(clean);
  TreeBuilder builder(file_name, clean);
  try {
    YAML::Parser parser(stream);
    while (parser.HandleNextDocument(builder)) {
    }
  } catch (const YAML::Exception &error) {
    const auto last_line = static_cast<int>(std::ranges::count(clean, '\n'));
    const int line = std::max(1, std::min(error.mark.line + 1, last_line));
    const std::string cause = quote(error.msg);
    throw Invalid(fmt::format("{}:{}", file_name, line),
                  fmt::format("not valid YAML: {}{}", cause.substr(1, cause.size() - 2),
                              likely_slip(error.msg, clean, line)));
  }
  return builder.root();
}

} // namespace bulkhead::policy
