#include "policy/compile/patterns.hpp"

#include <algorithm>
#include <utility>

#include "abi/policy.h"

namespace bulkhead::policy {
namespace {

bool is_rest(const Pattern &pattern, std::size_t at) {
  return at + 1 == pattern.size() && pattern[at].kind == Token::Kind::run &&
         pattern[at].bytes.all();
}

} // namespace

bool is_wild(const Pattern &pattern) {
  const auto wildcard = std::ranges::find_if(
      pattern, [](const Token &token) { return token.kind != Token::Kind::one; });
  return wildcard != pattern.end() && !is_rest(pattern, wildcard - pattern.begin());
}

PatternSet::NodeId PatternSet::new_node(std::uint8_t group) {
  const auto id = static_cast<NodeId>(nodes.size());
  nodes.push_back({.parent = id, .group = group});
  work_ += 20;
  return id;
}

PatternSet::SetId PatternSet::intern(const ByteSet &bytes) {
  if (const std::optional<std::uint8_t> byte = only_byte(bytes)) {
    return *byte;
  }
  const auto [known, is_new] = set_ids_.try_emplace(bytes, first_wide_set + wide_sets.size());
  if (is_new) {
    wide_sets.push_back(bytes);
    fingerprint_ = bh_mix(fingerprint_, std::hash<ByteSet>{}(bytes));
  }
  work_ += 20;
  return known->second;
}

void PatternSet::link(NodeId from, Way way, std::uint32_t target, SetId bytes) {
  edges.push_back({std::exchange(nodes[from].first_edge, edges.size()), target, bytes, way});
  nodes[from].moves_freely |= !edges.back().takes_byte() && way != Way::tag;
}

void PatternSet::link_once(NodeId from, Way way, std::uint32_t target, SetId bytes) {
  for (auto at = nodes[from].first_edge; at != no_edge; at = edges[at].next, ++work_) {
    if (edges[at].way == way && edges[at].target == target) {
      return;
    }
  }
  link(from, way, target, bytes);
}

PatternSet::NodeId PatternSet::step(NodeId from, Token::Kind kind, SetId bytes) {
  const auto way = static_cast<Way>(kind);
  for (auto *at = &nodes[from].first_edge; *at != no_edge; at = &edges[*at].next, ++work_) {
    if (Edge &edge = edges[*at]; edge.way == way && edge.bytes == bytes) {
      // To the front, since the next pattern is likely to start as this one does.
      const std::uint32_t found = std::exchange(*at, edge.next);
      edge.next = std::exchange(nodes[from].first_edge, found);
      return edge.target;
    }
  }
  const NodeId first = new_node(nodes[from].group);
  nodes[first].parent = from;
  if (way != Way::one) {
    link(first, Way::byte, first, bytes);
  }
  NodeId to = first;
  if (way == Way::levels) {
    to = new_node(nodes[from].group);
    nodes[to].parent = first;
    link(from, Way::free, first);
    link(first, Way::byte, to, '/');
  }
  link(from, way, to, bytes);
  return to;
}

PatternSet::NodeId PatternSet::go_to_tails(NodeId from, Tag tag) {
  const auto [tails, added] = tails_.try_emplace(tag);
  tails->second = added ? new_node(nodes[from].group) : tails->second;
  link_once(from, Way::free, tails->second);
  return tails->second;
}

// One node for each tag, or the automaton would remember which of its patterns had matched.
PatternSet::NodeId PatternSet::match_the_rest(Tag tag, std::uint8_t group) {
  const auto [rest, added] = rests_.try_emplace(tag);
  if (added) {
    rest->second = new_node(group);
    link(rest->second, Way::byte, rest->second, intern(any_byte().bytes));
    link(rest->second, Way::tag, tag);
  }
  return rest->second;
}

Work PatternSet::add(const Pattern &pattern, Tag tag, const Options &options) {
  work_ = 150 + (10 * pattern.size());
  if (!roots.contains(options.group)) {
    roots[options.group] = new_node(options.group);
  }
  NodeId node = roots[options.group];
  bool has_ended = false;
  for (std::size_t i = 0; i < pattern.size(); ++i) {
    const SetId bytes = intern(pattern[i].bytes);
    fingerprint_ = bh_mix(fingerprint_, (bytes << 2) | static_cast<unsigned>(pattern[i].kind));
    node = i + options.tail == pattern.size() ? go_to_tails(node, tag) : node;
    has_ended = is_rest(pattern, i);
    const NodeId next =
        has_ended ? match_the_rest(tag, options.group) : step(node, pattern[i].kind, bytes);
    if (i + 1 >= options.silences_after) {
      nodes[next].silences |= options.silences;
    }
    if (has_ended) {
      link_once(node, Way::free, next);
    }
    node = has_ended ? node : next;
  }
  if (!has_ended) {
    link_once(node, Way::tag, tag);
  }
  if (!has_ended && options.subtree) {
    link_once(node, Way::byte, match_the_rest(tag, options.group), '/');
  }
  if (options.entry != no_entry) {
    ends.emplace_back(node, options.entry);
  }
  fingerprint_ = bh_mix(bh_mix(fingerprint_, ~((options.tail << 32) | tag)),
                        (options.silences_after << 17) | (options.silences << 9) |
                            (options.group << 1) | (options.subtree ? 1 : 0));
  return work_;
}

} // namespace bulkhead::policy
