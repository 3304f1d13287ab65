// What the lists and profiles say about addresses, hosts' names and listeners.
#include <algorithm>

#include "policy/compile/marker.hpp"

namespace bulkhead::policy {
namespace {

void add_endpoint(Marker &marker, const Endpoint &endpoint, EntryId entry, const Effect &effect) {
  for (const Pattern &pattern : inet_patterns(endpoint)) {
    marker.add(pattern, effect, {.entry = entry});
  }
}

void add_loopback(Marker &marker, const Effect &effect) {
  for (const char *network : {"127.0.0.0/8", "[::1]"}) {
    add_endpoint(marker, *parse_endpoint(network), no_entry, effect);
  }
}

void add_addresses(Marker &marker, std::string_view key, const std::vector<std::string> &entries,
                   const Effect &effect) {
  for (const std::string &entry : entries) {
    if (entry == loopback_entry) {
      add_loopback(marker, {.profile = effect.profile,
                            .marks = effect.marks & ~BH_M_EXEMPT,
                            .allows = effect.allows});
    } else if (const auto endpoint = parse_endpoint(entry)) {
      Effect exact = effect;
      exact.specificity = effect.allows && endpoint->network.prefix_bits == 128 ? 1 : 0;
      add_endpoint(marker, *endpoint, marker.cost.find(key, entry), exact);
    }
  }
}

void mark_addresses(Marker &marker) {
  for (const auto &[text, entry] : marker.places(List::control_ports)) {
    add_endpoint(marker, *parse_endpoint(text), entry, {.marks = BH_M_LISTED});
  }
  // Only an entry for the very address opens a metadata service: 0.0.0.0/0:80 does not.
  for (const auto &[text, entry] : marker.places(List::metadata_addresses)) {
    add_endpoint(marker, *parse_endpoint(text), entry,
                 {.marks = BH_M_METADATA, .yields = true, .specificity = 1});
  }
  for (const Profile &profile : marker.document.profiles) {
    add_addresses(marker, "deny.connect", profile.deny_connect,
                  {.profile = profile.index, .marks = BH_M_DENIED});
    if (profile.allow_connect) {
      marker.unless_allowed(profile, BH_M_NOT_ALLOWED);
      add_addresses(marker, "allow.connect", *profile.allow_connect,
                    {.profile = profile.index, .marks = BH_M_EXEMPT, .allows = true});
    }
  }
}

// Programs differ in which of the two addresses they use for "all", so each stands for both.
void mark_listeners(Marker &marker) {
  for (const Profile &profile : marker.document.profiles) {
    if (!profile.allow_listen) {
      continue;
    }
    const Effect allowed{.profile = profile.index, .allows = true};
    marker.unless_allowed(profile, BH_M_NOT_ALLOWED);
    add_addresses(marker, "allow.listen", *profile.allow_listen, allowed);
    const Address any_ipv4 = *parse_address("0.0.0.0");
    for (const std::string &entry : *profile.allow_listen) {
      auto other = parse_endpoint(entry);
      if (other && (other->network.contains(any_ipv4) || other->network.contains({}))) {
        other->network = {other->network.contains({}) ? any_ipv4 : Address{}, 128};
        add_endpoint(marker, *other, no_entry, allowed);
      }
    }
  }
}

// Backwards, since names share their ends and have their wildcards in front. A label may hold a
// slash, which would stop a glob's `*`. It counts as an underscore.
Pattern name_pattern(std::string_view glob) {
  Pattern pattern = glob_pattern(glob);
  for (Token &token : pattern) {
    token.bytes['/'] = token.bytes['_'];
  }
  std::ranges::reverse(pattern);
  return pattern;
}

void add_lookup(Marker &marker, const std::string &glob, EntryId entry, const Effect &effect,
                std::size_t tail = 0) {
  marker.add(literal_pattern(std::string{BH_LOOKED_UP}) + name_pattern(glob), effect,
             {.tail = tail, .entry = entry});
}

void add_names(Marker &marker, std::string_view key, const std::vector<std::string> &entries,
               const Effect &effect) {
  for (const std::string &text : entries) {
    const auto named = name_in(text);
    const EntryId entry = named ? marker.cost.find(key, text) : no_entry;
    for (const Pattern &port : named ? port_patterns(named->ports) : std::vector<Pattern>()) {
      marker.add(port + name_pattern(named->name), effect, {.entry = entry});
    }
    if (named && effect.marks == BH_N_ALLOWED) {
      add_lookup(marker, named->name, entry,
                 {.profile = effect.profile, .marks = BH_N_ALLOWED | BH_N_DESTINATION});
      // apt asks where the service is before it asks for the host.
      for (const std::string service : {"_http._tcp.", "_https._tcp."}) {
        if (!named->name.starts_with('*')) {
          add_lookup(marker, service + named->name, entry, effect, service.size());
        }
      }
    }
  }
}

void mark_names(Marker &marker, bool compact) {
  for (const Profile &profile : marker.document.profiles) {
    const Effect allowed{.profile = profile.index, .marks = BH_N_ALLOWED};
    const Effect denied{.profile = profile.index, .marks = BH_M_DENIED};
    add_names(marker, "deny.connect", profile.deny_connect, denied);
    if (profile.lists_names) {
      add_names(marker, "allow.connect", *profile.allow_connect, allowed);
      add_lookup(marker, "localhost", no_entry, allowed);
      for (const char *reverse : {"*.in-addr.arpa", "*.ip6.arpa"}) {
        add_lookup(marker, reverse, no_entry, {.profile = profile.index, .marks = BH_N_REVERSE});
      }
    }
    for (const std::string &glob : profile.deny_dns) {
      add_lookup(marker, glob, marker.cost.find("deny.dns", glob), denied);
    }
    const std::vector<std::string> lookups = profile.allow_dns.value_or(std::vector<std::string>());
    if (compact && !lookups.empty()) {
      add_lookup(marker, "*", no_entry, {.profile = profile.index, .marks = BH_N_UNSORTED});
      continue;
    }
    for (const std::string &glob : lookups) {
      add_lookup(marker, glob, marker.cost.find("allow.dns", glob), allowed);
    }
  }
}

} // namespace

void mark_network(bh_subject subject, bool compact, Marker &marker) {
  if (subject == BH_S_NAME) {
    return mark_names(marker, compact);
  }
  return subject == BH_S_INET ? mark_addresses(marker) : mark_listeners(marker);
}

} // namespace bulkhead::policy
