#include "policy/read/files.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <set>

#include <fmt/format.h>

#include "base/clock.hpp"
#include "base/fd.hpp"
#include "policy/read/shipped.hpp"
#include "policy/read/yaml.hpp"
#include "schema/words.hpp"

namespace bulkhead::policy {
namespace {

namespace fs = std::filesystem;

tl::unexpected<Error> unreadable(const std::string &path, int error_number) {
  return fail(Error{.message = path + ": cannot read the policy: " + describe_errno(error_number),
                    .status = Status::invalid,
                    .error_number = error_number});
}

// Reads a little past the limit, which load() then reports. A pipe works, if it has a writer.
Result<std::string> read_text(const std::string &path) {
  const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
  if (!file || ::fcntl(file.get(), F_SETFL, 0) != 0) {
    return unreadable(path, errno);
  }
  std::string text;
  std::array<char, 16384> buffer{};
  while (text.size() <= max_policy_bytes) {
    const ssize_t length = ::read(file.get(), buffer.data(), buffer.size());
    if (length == 0) {
      break;
    }
    if (length < 0 && errno != EINTR) {
      return unreadable(path, errno);
    }
    text.append(buffer.data(), std::max<ssize_t>(length, 0));
  }
  return text;
}

Result<std::vector<std::string>> files_at(const std::string &path) {
  std::error_code error;
  if (!fs::is_directory(path, error)) {
    return std::vector{path};
  }
  std::vector<std::string> names;
  for (fs::directory_iterator entry(path, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    const std::string extension = lower_case(entry->path().extension().string());
    if ((extension == ".yaml" || extension == ".yml") &&
        !entry->path().filename().string().starts_with('.')) {
      names.push_back(entry->path().string());
    }
  }
  if (error) {
    return unreadable(path, error.value());
  }
  std::ranges::sort(names);
  return names;
}

} // namespace

pb::Policy shipped_files() {
  pb::Policy source;
  for (const auto &[name, text] : embedded::shipped_rules) {
    pb::Policy::File &file = *source.add_files();
    file.set_name(fmt::format("(shipped)/{}", name));
    file.set_text(std::string(text));
    file.set_shipped(true);
  }
  return source;
}

std::string stamp_files(const std::vector<std::string> &paths) {
  std::string stamp;
  for (const std::string &path : paths) {
    for (const std::string &name : files_at(path).value_or(std::vector<std::string>())) {
      if (struct stat about{}; ::stat(name.c_str(), &about) == 0 && S_ISREG(about.st_mode)) {
        stamp +=
            fmt::format("{} {} {} {}\n", name, about.st_ino, about.st_size, in_ns(about.st_ctim));
      }
    }
  }
  return stamp;
}

Result<pb::Policy> read_files(const std::vector<std::string> &paths) {
  pb::Policy source = shipped_files();
  std::set<fs::path> seen;
  std::size_t size_bytes = 0;
  for (const std::string &path : paths) {
    const auto names = files_at(path);
    if (!names) {
      return fail(names.error());
    }
    for (const std::string &name : *names) {
      std::error_code error;
      const fs::path real = fs::canonical(name, error);
      if (!error && !seen.insert(real).second) {
        continue;
      }
      auto text = read_text(name);
      if (!text) {
        return fail(text.error());
      }
      size_bytes += text->size();
      if (size_bytes > max_policy_bytes || seen.size() > max_policy_files) {
        return fail(fmt::format("{}:1: the policy passes the limit of 16 MiB or {} files", name,
                                max_policy_files),
                    Status::invalid);
      }
      pb::Policy::File &file = *source.add_files();
      // The record's name must be UTF-8, which a file's need not be.
      for (const char byte : name) {
        const auto code = static_cast<unsigned char>(byte);
        *file.mutable_name() +=
            code < ' ' || code > '~' ? fmt::format("\\x{:02x}", code) : std::string{byte};
      }
      file.set_text(*std::move(text));
    }
  }
  return source;
}

} // namespace bulkhead::policy
