#include "policy/compile/automaton.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

namespace bulkhead::policy {
namespace {

using NodeId = PatternSet::NodeId;
using NodeSet = std::vector<NodeId>;
using Way = PatternSet::Way;
using StateId = std::uint32_t;

// These bound the memory and time that a hopeless construction takes before it is given up. Each
// grows with the patterns.
constexpr std::size_t least_states_allowed = 1 << 16;
constexpr std::size_t states_for_each_node = 4;
constexpr std::size_t nodes_for_each_state = 64;

struct HashIds {
  std::size_t operator()(const std::vector<std::uint32_t> &ids) const {
    std::uint64_t hash = 0;
    for (const std::uint32_t id : ids) {
      hash = bh_mix(hash, id + 1);
    }
    return hash;
  }
};

// Bytes that no wide set tells apart are of one class.
struct ByteClasses {
  explicit ByteClasses(const std::vector<ByteSet> &sets) : of_set(sets.size()) {
    std::vector<ByteSet> parts{ByteSet().set()};
    for (const ByteSet &set : sets) {
      for (std::size_t i = 0, count = parts.size(); i < count; ++i) {
        if (const ByteSet inside = parts[i] & set; inside.any() && inside != parts[i]) {
          parts.push_back(parts[i] ^ inside);
          parts[i] = inside;
        }
      }
    }
    size = parts.size();
    for (std::size_t number = 0; number < size; ++number) {
      for (std::size_t byte = 0; number != 0 && byte < of_byte.size(); ++byte) {
        of_byte[byte] = parts[number][byte] ? number : of_byte[byte];
      }
      for (std::size_t id = 0; id < sets.size(); ++id) {
        if ((parts[number] & sets[id]).any()) {
          of_set[id].push_back(number);
        }
      }
    }
    for (unsigned byte = 0; size > 1 && byte < of_byte.size(); ++byte) {
      if (of_byte[byte] != usual()) {
        first_unusual = std::min(first_unusual, byte);
        last_unusual = byte;
      }
    }
  }

  [[nodiscard]] std::uint8_t usual() const { return of_byte.back(); }

  std::size_t size = 0;
  std::array<std::uint8_t, 256> of_byte{};
  std::vector<std::vector<std::uint8_t>> of_set;
  unsigned first_unusual = 256;
  unsigned last_unusual = 0;
};

class Construction {
public:
  Construction(const PatternSet &patterns, const RowOf &row_of, TableWriter &table)
      : patterns_(patterns), row_of_(row_of), table_(table), classes_(patterns.wide_sets),
        uses_(patterns.nodes.size()), in_set_(patterns.nodes.size()), by_class_(classes_.size),
        way_of_class_(classes_.size) {
    work = 1000 + (patterns.wide_sets.size() * (500 + (20 * classes_.size)));
    state_of(set_);
  }

  std::optional<bh_shared> run(Work limit) {
    for (const auto &[group, root] : patterns_.roots) {
      set_.push_back(root);
    }
    const StateId start = state_of(set_);
    const std::size_t most = least_states_allowed + (states_for_each_node * patterns_.nodes.size());
    for (StateId state = 1; state < sets_.size(); ++state) {
      if (!write_state(state) || work > limit || sets_.size() > most ||
          stored_nodes_ > nodes_for_each_state * most || table_.size_bytes() > max_table_bytes) {
        return std::nullopt;
      }
    }
    for (const auto &[address, state] : references_) {
      table_.set_word(address, addresses_[state]);
    }
    const Row plain = row_of_({}, work);
    const bool says_nothing = std::ranges::count(plain, 0) == std::ssize(plain);
    return bh_shared{start == 0 ? BH_DEAD_STATE : addresses_[start],
                     says_nothing ? 0 : table_.add_row(plain)};
  }

  [[nodiscard]] Burden burden() const {
    std::vector<std::size_t> from_root(uses_.size());
    for (std::size_t id = 0; id < uses_.size(); ++id) {
      from_root[id] = from_root[patterns_.nodes[id].parent] + uses_[id];
    }
    Burden heaviest;
    for (const auto &[node, entry] : patterns_.ends) {
      heaviest = from_root[node] > heaviest.states ? Burden{from_root[node], entry} : heaviest;
    }
    return heaviest;
  }

  Work work = 0;

private:
  template <typename Visit> void for_each_edge(NodeId node, const Visit &visit) {
    for (auto at = patterns_.nodes[node].first_edge; at != PatternSet::no_edge;
         at = patterns_.edges[at].next, work += 3) {
      visit(patterns_.edges[at]);
    }
  }

  // Follows free moves, and drops repeats and what is silenced.
  void settle(NodeSet &set) {
    const auto is_repeat = [this](NodeId id) { return std::exchange(in_set_[id], 1) != 0; };
    std::erase_if(set, is_repeat);
    unsigned silenced = 0;
    for (std::size_t i = 0; i < set.size(); ++i) {
      silenced |= patterns_.nodes[set[i]].silences;
      if (patterns_.nodes[set[i]].moves_freely) {
        for_each_edge(set[i], [&](const PatternSet::Edge &edge) {
          if (!edge.takes_byte() && edge.way != Way::tag && !is_repeat(edge.target)) {
            set.push_back(edge.target);
          }
        });
      }
    }
    work += 20 + (set.size() * (8 + (3 * std::bit_width(set.size()))));
    for (const NodeId id : set) {
      in_set_[id] = 0;
    }
    std::erase_if(set,
                  [&](NodeId id) { return ((silenced >> patterns_.nodes[id].group) & 1) != 0; });
    std::ranges::sort(set);
  }

  StateId state_of(NodeSet &set) {
    settle(set);
    const auto [found, added] = state_ids_.try_emplace(set, sets_.size());
    if (added) {
      sets_.push_back(&found->first);
      addresses_.push_back(BH_DEAD_STATE);
      stored_nodes_ += set.size();
      work += 150;
    }
    return found->second;
  }

  // Most of a large policy is the ends of plain entries, where one node leads to one other.
  void write_only_bytes() {
    while (set_.size() == 1) {
      const auto at = patterns_.nodes[set_[0]].first_edge;
      const PatternSet::Edge &edge = patterns_.edges[at];
      if (edge.next != PatternSet::no_edge || edge.way != Way::one ||
          edge.bytes >= PatternSet::first_wide_set || !table_.add_only_byte(edge.bytes)) {
        return;
      }
      work += 10;
      ++uses_[std::exchange(set_[0], edge.target)];
      if (const PatternSet::Node &node = patterns_.nodes[edge.target];
          node.moves_freely || node.silences != 0) {
        settle(set_);
      }
    }
  }

  void collect_moves() {
    tags_.clear();
    literals_.clear();
    for (NodeSet &targets : by_class_) {
      targets.clear();
    }
    for (const NodeId id : set_) {
      ++uses_[id];
      for_each_edge(id, [this](const PatternSet::Edge &edge) {
        if (edge.way == Way::tag) {
          tags_.push_back(edge.target);
        } else if (edge.takes_byte() && edge.bytes < PatternSet::first_wide_set) {
          literals_.emplace_back(unsigned{edge.bytes}, edge.target);
        } else if (edge.takes_byte()) {
          for (const auto number : classes_.of_set[edge.bytes - PatternSet::first_wide_set]) {
            by_class_[number].push_back(edge.target);
            work += 2;
          }
        }
      });
    }
    std::ranges::sort(literals_);
    std::ranges::sort(tags_);
    tags_.erase(std::unique(tags_.begin(), tags_.end()), tags_.end());
    work += 200 + (5 * by_class_.size()) + (10 * (tags_.size() + literals_.size()));
  }

  std::size_t way_to(NodeSet &targets) {
    const StateId state = targets.empty() ? 0 : state_of(targets);
    const auto way = static_cast<std::size_t>(std::ranges::find(ways_, state) - ways_.begin());
    if (way == ways_.size()) {
      ways_.push_back(state);
    }
    return way;
  }

  std::size_t way_of_class(std::size_t number) {
    std::optional<std::size_t> &way = way_of_class_[number];
    if (!way) {
      // Most classes are followed by the same wildcards and nothing else.
      const bool is_usual =
          number != classes_.usual() && by_class_[number] == by_class_[classes_.usual()];
      way = is_usual ? 0 : way_to(targets_ = by_class_[number]);
    }
    return *way;
  }

  // Fills ways_ and map_, and returns the byte that the map starts at.
  unsigned find_ways() {
    ways_.clear();
    map_.clear();
    std::ranges::fill(way_of_class_, std::nullopt);
    way_of_class(classes_.usual());
    const bool is_wide = std::ranges::any_of(by_class_, [](auto &some) { return !some.empty(); });
    unsigned first = is_wide ? classes_.first_unusual : 256;
    unsigned last = is_wide ? classes_.last_unusual : 0;
    if (!literals_.empty()) {
      first = std::min(first, literals_.front().first);
      last = std::max(last, literals_.back().first);
    }
    auto literal = literals_.begin();
    for (unsigned byte = first; byte <= last; ++byte) {
      std::size_t way = 0;
      if (literal != literals_.end() && literal->first == byte) {
        targets_ = by_class_[classes_.of_byte[byte]];
        for (; literal != literals_.end() && literal->first == byte; ++literal) {
          targets_.push_back(literal->second);
        }
        way = way_to(targets_);
      } else if (is_wide) {
        way = way_of_class(classes_.of_byte[byte]);
      }
      map_.push_back(static_cast<char>(way));
    }
    work += 2 * map_.size();
    map_.erase(map_.find_last_not_of('\0') + 1);
    const std::size_t usual = std::min(map_.find_first_not_of('\0'), map_.size());
    map_.erase(0, usual);
    return first + usual;
  }

  bool write_state(StateId state) {
    const std::uint32_t address = addresses_[state] = table_.begin_state();
    set_ = *sets_[state];
    write_only_bytes();
    collect_moves();
    const unsigned first = find_ways();
    if (ways_.size() > 256) {
      return false;
    }
    const bool is_final = table_.size_bytes() == address && ways_.size() == 1 && ways_[0] == state;
    const std::uint32_t node =
        table_.add_node(is_final ? BH_FINAL : BH_BRANCH, ways_.size(), first, map_);
    for (std::size_t way = 0; way < ways_.size(); ++way) {
      references_.emplace_back(node + BH_N_NEXT + (4 * way), ways_[way]);
    }
    if (!tags_.empty()) {
      const auto [row, is_new] = rows_.try_emplace(tags_);
      row->second = is_new ? table_.add_row(row_of_(tags_, work)) : row->second;
      table_.set_word(node + BH_N_ROW, row->second);
    }
    return true;
  }

  const PatternSet &patterns_;
  const RowOf &row_of_;
  TableWriter &table_;
  ByteClasses classes_;
  std::unordered_map<NodeSet, StateId, HashIds> state_ids_; // the empty set is 0
  std::vector<const NodeSet *> sets_;                       // by state
  std::vector<std::uint32_t> addresses_;                    // likewise
  std::vector<std::pair<std::uint32_t, StateId>> references_;
  std::unordered_map<std::vector<Tag>, std::uint32_t, HashIds> rows_;
  std::vector<std::uint32_t> uses_;  // by node: the states that it is part of
  std::vector<std::uint8_t> in_set_; // by node; all zero outside settle()
  std::size_t stored_nodes_ = 0;

  // Of the state in hand.
  NodeSet set_;
  NodeSet targets_;
  std::vector<Tag> tags_;
  std::vector<std::pair<unsigned, NodeId>> literals_;
  std::vector<NodeSet> by_class_;
  std::vector<std::optional<std::size_t>> way_of_class_;
  std::vector<StateId> ways_;
  std::string map_;
};

} // namespace

std::optional<bh_shared> Automata::build(const PatternSet &patterns, const RowOf &row_of) {
  Construction construction(patterns, row_of, table);
  const std::optional<bh_shared> built = construction.run(cost_.left());
  burden = construction.burden();
  cost_.spend(burden.entry, construction.work);
  return built;
}

} // namespace bulkhead::policy
