// Any number of tagged patterns, as one graph of nodes. They share their leading tokens.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <unordered_map>
#include <vector>

#include "policy/glob.hpp"
#include "policy/read/cost.hpp"

namespace bulkhead::policy {

using Tag = std::uint32_t;

class PatternSet {
public:
  using NodeId = std::uint32_t;
  using SetId = std::uint32_t; // of bytes; one below 256 stands for that byte alone
  static constexpr SetId first_wide_set = 256;
  static constexpr std::uint32_t no_edge = UINT32_MAX;

  struct Options {
    bool subtree = false; // also matches everything below what it matches
    // Independent wildcards multiply states. To prevent that, a pattern that has got through
    // `silences_after` tokens can end the matching of other groups (one bit each).
    std::uint8_t group = 0;
    std::uint8_t silences = 0;
    std::size_t silences_after = 0;
    // That many tokens are a tail: each such pattern of its tag may end in any of their tails.
    std::size_t tail = 0;
    EntryId entry = no_entry;
  };

  // The first three lead to the node of a pattern's next token, and are its Token::Kind.
  enum class Way : std::uint8_t { one, run, levels, byte, free, tag };
  struct Edge {
    std::uint32_t next; // of the same node
    std::uint32_t target;
    SetId bytes : 24;
    Way way : 8;

    [[nodiscard]] bool takes_byte() const { return way == Way::one || way == Way::byte; }
  };
  struct Node {
    std::uint32_t first_edge = no_edge;
    NodeId parent = 0; // itself, for a root
    std::uint8_t group = 0;
    std::uint8_t silences = 0;
    bool moves_freely = false;
  };

  // Returns the work done.
  Work add(const Pattern &pattern, Tag tag, const Options &options);
  void add(const Pattern &pattern, Tag tag) { add(pattern, tag, Options{}); }

  // The same for sets that were given the same, in the same order.
  [[nodiscard]] std::uint64_t fingerprint() const { return fingerprint_; }

  std::vector<Node> nodes;
  std::vector<Edge> edges;
  std::vector<ByteSet> wide_sets;
  std::map<std::uint8_t, NodeId> roots;         // by group
  std::vector<std::pair<NodeId, EntryId>> ends; // of the user's patterns

private:
  NodeId new_node(std::uint8_t group);
  SetId intern(const ByteSet &bytes);
  void link(NodeId from, Way way, std::uint32_t target, SetId bytes = 0);
  void link_once(NodeId from, Way way, std::uint32_t target, SetId bytes = 0);
  NodeId step(NodeId from, Token::Kind kind, SetId bytes);
  NodeId go_to_tails(NodeId from, Tag tag);
  NodeId match_the_rest(Tag tag, std::uint8_t group);

  std::unordered_map<Tag, NodeId> rests_;
  std::unordered_map<Tag, NodeId> tails_;
  std::unordered_map<ByteSet, SetId> set_ids_;
  std::uint64_t fingerprint_ = 0;
  Work work_ = 0;
};

// Whether it has a wildcard that the pattern goes on after.
bool is_wild(const Pattern &pattern);

} // namespace bulkhead::policy
