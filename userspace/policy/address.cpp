#include "policy/address.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <charconv>

#include <re2/re2.h>

#include "policy/profile.hpp"

namespace bulkhead::policy {
namespace {

constexpr std::string_view hex_digits = "0123456789abcdef";
constexpr Address mapped_prefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
constexpr unsigned mapped_bits = 96;

std::optional<unsigned> number_up_to(std::string_view text, unsigned most) {
  unsigned value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc{} && end == text.end() && value <= most ? std::optional(value)
                                                                    : std::nullopt;
}

unsigned nibble_at(const Address &address, unsigned index) {
  return (address[index / 2] >> (index % 2 == 0 ? 4 : 0)) & 15U;
}

// The hex digits that share the leading `fixed_bits` of `nibble`.
Token nibble_token(unsigned nibble, unsigned fixed_bits) {
  const unsigned size = 1U << (4 - std::min(fixed_bits, 4U));
  return one_of(hex_digits.substr(nibble & ~(size - 1), size));
}

} // namespace

bool Network::contains(const Address &other) const {
  for (unsigned bit = 0; bit < prefix_bits; bit += 8) {
    const unsigned ignored = 8 - std::min(prefix_bits - bit, 8U);
    if (((address[bit / 8] ^ other[bit / 8]) >> ignored) != 0) {
      return false;
    }
  }
  return true;
}

std::optional<Address> parse_address(std::string_view text) {
  std::array<char, INET6_ADDRSTRLEN + 1> terminated{};
  if (text.size() >= terminated.size()) {
    return std::nullopt;
  }
  std::ranges::copy(text, terminated.begin());
  Address address = mapped_prefix;
  if (inet_pton(AF_INET, terminated.data(), &address[mapped_bits / 8]) == 1 ||
      inet_pton(AF_INET6, terminated.data(), address.data()) == 1) {
    return address;
  }
  return std::nullopt;
}

std::optional<Network> parse_network(std::string_view text) {
  const std::size_t slash = text.find('/');
  const auto address = parse_address(text.substr(0, slash));
  if (!address) {
    return std::nullopt;
  }
  if (slash == std::string_view::npos) {
    return Network{*address, 128};
  }
  const unsigned offset = text.find(':') == std::string_view::npos ? mapped_bits : 0;
  const auto bits = number_up_to(text.substr(slash + 1), 128 - offset);
  return bits ? std::optional(Network{*address, offset + *bits}) : std::nullopt;
}

std::optional<Endpoint> parse_endpoint(std::string_view text) {
  if (const auto network = parse_network(text)) {
    return Endpoint{*network};
  }
  const std::size_t colon = text.rfind(':');
  const bool has_ports = colon != std::string_view::npos && !text.ends_with(']');
  std::string host(text.substr(0, has_ports ? colon : text.size()));
  if (const std::size_t close = host.find(']');
      host.starts_with('[') && close != std::string::npos) {
    host.erase(close, 1).erase(0, 1);
  }
  const auto network = host == "*" ? Network{} : parse_network(host);
  if (!network) {
    return std::nullopt;
  }
  const std::string_view ports = has_ports ? text.substr(colon + 1) : "*";
  if (ports == "*") {
    return Endpoint{*network};
  }
  const std::size_t dash = ports.find('-');
  const auto first = number_up_to(ports.substr(0, dash), 0xffff);
  const auto last =
      dash == std::string_view::npos ? first : number_up_to(ports.substr(dash + 1), 0xffff);
  if (!first || !last || *first > *last) {
    return std::nullopt;
  }
  return Endpoint{*network, static_cast<std::uint16_t>(*first), static_cast<std::uint16_t>(*last)};
}

std::optional<NamedEndpoint> parse_named_endpoint(std::string_view text) {
  static const re2::RE2 shape(R"(((?:[-\w*?]+\.)*[-\w*?]*[a-z][-\w*?]*(?:\.\*)?)\.?(:[-\d*]+)?)");
  std::string name;
  std::string ports;
  const auto endpoint = re2::RE2::FullMatch(std::string(text), shape, &name, &ports)
                            ? parse_endpoint('*' + ports)
                            : std::nullopt;
  return endpoint ? std::optional(NamedEndpoint{name, *endpoint}) : std::nullopt;
}

std::optional<NamedEndpoint> name_in(std::string_view entry) {
  if (entry == loopback_entry || entry.starts_with("unix:") || parse_endpoint(entry)) {
    return std::nullopt;
  }
  const std::string_view name = entry.substr(0, entry.find(':'));
  const auto ports = parse_endpoint("*" + std::string(entry.substr(name.size())));
  return ports ? std::optional(NamedEndpoint{std::string(name), *ports}) : std::nullopt;
}

bool has_names(const std::vector<std::string> &entries) {
  return std::ranges::any_of(entries, [](const auto &entry) { return name_in(entry).has_value(); });
}

Address address_of(std::string_view bytes) {
  Address address{};
  if (bytes.size() == address.size()) {
    std::ranges::copy(bytes, address.begin());
  }
  return address;
}

bool is_ipv4(const Address &address) {
  return Network{mapped_prefix, mapped_bits}.contains(address);
}

void format_address(const Address &address, std::string &text) {
  std::array<char, INET6_ADDRSTRLEN> buffer{};
  const bool v4 = is_ipv4(address);
  inet_ntop(v4 ? AF_INET : AF_INET6, &address[v4 ? mapped_bits / 8 : 0], buffer.data(),
            buffer.size());
  text = buffer.data();
}

std::string format_endpoint(const Address &address, std::uint64_t port) {
  std::string text;
  format_address(address, text);
  return (is_ipv4(address) ? text : '[' + text + ']') + ':' + std::to_string(port);
}

std::array<char, 36> inet_subject(const Address &address, std::uint16_t port) {
  std::array<char, 36> subject{};
  for (unsigned i = 0; i < 32; ++i) {
    subject[i] = hex_digits[nibble_at(address, i)];
  }
  for (unsigned i = 0; i < 4; ++i) {
    subject[32 + i] = hex_digits[(port >> (12 - (4 * i))) & 15U];
  }
  return subject;
}

std::vector<Pattern> inet_patterns(const Endpoint &endpoint) {
  const Network &network = endpoint.network;
  Pattern host;
  for (unsigned bit = 0; bit < network.prefix_bits; bit += 4) {
    host.push_back(nibble_token(nibble_at(network.address, bit / 4), network.prefix_bits - bit));
  }
  if (endpoint.first_port == 0 && endpoint.last_port == 0xffff) {
    return {host + Pattern{any_run()}};
  }
  host.resize(32, nibble_token(0, 0));
  std::vector<Pattern> patterns = port_patterns(endpoint);
  for (Pattern &pattern : patterns) {
    pattern = host + pattern;
  }
  return patterns;
}

// A range is a few aligned blocks, each of which is a prefix.
std::vector<Pattern> port_patterns(const Endpoint &endpoint) {
  std::vector<Pattern> patterns;
  for (unsigned port = endpoint.first_port; port <= endpoint.last_port;) {
    unsigned free_bits = 0;
    while (port % (2U << free_bits) == 0 && port + (2U << free_bits) - 1 <= endpoint.last_port) {
      ++free_bits;
    }
    Pattern &pattern = patterns.emplace_back();
    for (unsigned bit = 0; bit < 16; bit += 4) {
      const unsigned fixed_bits = 16 - free_bits > bit ? 16 - free_bits - bit : 0;
      pattern.push_back(nibble_token((port >> (12 - bit)) & 15U, fixed_bits));
    }
    port += 1U << free_bits;
  }
  return patterns;
}

} // namespace bulkhead::policy
