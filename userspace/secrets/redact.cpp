// Any argument may be a script, and any word of that another. Each layer is searched without its
// quoting, and what is found is traced back to the bytes that it came from.
#include "secrets/redact.hpp"

#include <numeric>

#include "schema/record.pb.h"
#include "secrets/secret_finders.hpp"
#include "secrets/shell_words.hpp"

namespace bulkhead::secrets {
namespace {

constexpr int max_script_depth = 6;

// Offsets into the joined arguments.
using SecretSpans = std::vector<std::pair<std::uint32_t, std::uint32_t>>;

void find_in_layer(const ShellWords &layer, int depth, SecretSpans &spans) {
  const std::string_view bytes = layer.bytes;
  Views secrets;
  if (depth == 0) {
    find_secret_shapes(bytes, layer.cut, secrets);
  }
  Views command;
  for (const ShellWords::Word &word : layer.words) {
    const std::string_view text = bytes.substr(word.begin, word.size);
    const bool cut = layer.cut && &word == &layer.words.back();
    command.push_back(text);
    if (word.ends_command) {
      find_secret_options(command, depth > 0, cut, secrets);
      command.clear();
    }
    if (!word.was_quoted) { // the layer above saw the same bytes
      continue;
    }
    find_secret_pairs(text, cut, secrets);
    if (depth < max_script_depth &&
        std::ranges::any_of(
            text, [](char byte) { return is_space(byte) || is_quote(byte) || byte == ';'; })) {
      const auto origins = std::span(layer.origins).subspan(word.begin, word.size);
      find_in_layer(split_shell_words(text, origins, cut), depth + 1, spans);
    }
  }
  for (const std::string_view secret : secrets) {
    const auto begin = static_cast<std::size_t>(secret.data() - bytes.data());
    spans.emplace_back(layer.origins[begin], layer.origins[begin + secret.size() - 1] + 1);
  }
}

template <typename Strings> ShellWords as_layer(const Strings &arguments, bool cut) {
  ShellWords layer;
  for (const std::string &argument : arguments) {
    layer.bytes.append(layer.words.empty() ? 0 : 1, '\0');
    layer.words.push_back({.begin = static_cast<std::uint32_t>(layer.bytes.size()),
                           .size = static_cast<std::uint32_t>(argument.size()),
                           .was_quoted = true});
    layer.bytes += argument;
  }
  layer.words.back().ends_command = true;
  layer.origins.resize(layer.bytes.size());
  std::iota(layer.origins.begin(), layer.origins.end(), 0);
  layer.cut = cut;
  return layer;
}

template <typename Strings> void redact_strings(Strings &arguments, bool cut) {
  if (arguments.empty()) {
    return;
  }
  const ShellWords layer = as_layer(arguments, cut);
  SecretSpans spans;
  find_in_layer(layer, 0, spans);
  std::ranges::sort(spans);
  auto span = spans.begin();
  auto argument = arguments.begin();
  for (const ShellWords::Word &word : layer.words) {
    const std::uint32_t end = word.begin + word.size;
    std::uint32_t done = word.begin;
    std::string out;
    for (; span != spans.end() && span->first < end; ++span) {
      if (out.empty() || span->first > done) {
        out.append(layer.bytes, done, span->first - done).append("[REDACTED]");
      }
      done = std::max(done, span->second);
    }
    if (!out.empty()) {
      *argument = std::move(out.append(layer.bytes, done, end - done));
    }
    ++argument;
  }
}

} // namespace

void redact(pb::Process &process) {
  redact_strings(*process.mutable_args(), process.args_cut());
}

void Redactor::redact(pb::Process &process) {
  if (process.args().empty()) {
    return;
  }
  Clean &clean = by_last_[std::hash<std::string>()(*process.args().rbegin()) % by_last_.size()];
  if (clean.cut == process.args_cut() && std::ranges::equal(clean.arguments, process.args())) {
    return;
  }
  clean = {{process.args().begin(), process.args().end()}, process.args_cut()};
  secrets::redact(process);
  if (!std::ranges::equal(clean.arguments, process.args())) {
    clean = {};
  }
}

void redact_arguments(std::vector<std::string> &arguments, bool cut) {
  redact_strings(arguments, cut);
}

} // namespace bulkhead::secrets
