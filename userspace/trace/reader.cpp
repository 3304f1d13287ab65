#include "trace/reader.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "schema/reuse.hpp"

namespace bulkhead::trace {
namespace {

constexpr std::size_t max_fingerprints = 1 << 20;

bool parse_record(std::string_view bytes, pb::Record &record) {
  return record.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
}

Result<std::unique_ptr<Reader>> named(const std::string &name, const Error &error) {
  return fail(name + ": " + error.message, error.status);
}

} // namespace

Reader::Reader(ByteSource source, std::string name, std::uint64_t size_bytes)
    : blocks_(std::move(source)), name_(std::move(name)), size_bytes_(size_bytes) {}

Result<std::unique_ptr<Reader>> Reader::open(const std::string &path) {
  const std::string name = path == "-" ? "standard input" : path;
  return from_file(Fd(path == "-" ? ::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                  : ::open(path.c_str(), O_RDONLY | O_CLOEXEC)),
                   name);
}

Result<std::unique_ptr<Reader>> Reader::from_file(Fd opened, const std::string &name) {
  const auto file = std::make_shared<Fd>(std::move(opened));
  struct stat status{};
  if (!*file || ::fstat(file->get(), &status) != 0) {
    return fail_errno("cannot open " + name);
  }
  const auto read = [file](std::span<char> buffer) -> Result<std::size_t> {
    const ssize_t got = TEMP_FAILURE_RETRY(::read(file->get(), buffer.data(), buffer.size()));
    if (got < 0) {
      return fail_errno("cannot read");
    }
    return static_cast<std::size_t>(got);
  };
  auto reader = std::make_unique<Reader>(read, name, S_ISREG(status.st_mode) ? status.st_size : 0);
  struct flock held{};
  held.l_type = F_RDLCK;
  reader->has_writer_ = ::fcntl(file->get(), F_OFD_GETLK, &held) == 0 && held.l_type != F_UNLCK;
  if (const Result<> started = reader->blocks_.start(); !started) {
    return named(name, started.error());
  }
  return reader;
}

Result<std::unique_ptr<Reader>> Reader::from_memory(std::string_view bytes) {
  const auto read = [rest = bytes](std::span<char> buffer) mutable -> Result<std::size_t> {
    const std::size_t size = rest.copy(buffer.data(), buffer.size());
    rest.remove_prefix(size);
    return size;
  };
  auto reader = std::make_unique<Reader>(read, "trace", bytes.size());
  if (const Result<> started = reader->blocks_.start(); !started) {
    return named(reader->name(), started.error());
  }
  return reader;
}

// False for a policy or sensor that is already in force: loading it again would disturb the engine.
bool Reader::is_news(const pb::Record &record) {
  if (record.has_policy()) {
    const std::uint32_t sum = checksum(record.policy().SerializeAsString());
    return std::exchange(policy_checksum_, sum) != sum;
  }
  if (record.has_sensor()) {
    return std::exchange(run_id_, record.sensor().run_id()) != record.sensor().run_id();
  }
  return true;
}

// Freeing one event's strings and allocating the next one's would be a third of a replay's time.
// So an event is parsed into the emptied messages of the one before.
bool Reader::parse_reusing(std::string_view bytes) {
  if (!record_.event().has_process() || !record_.event().has_parent()) {
    return parse_record(bytes, record_);
  }
  pb::Event *const emptied = record_.release_event();
  record_.Clear();
  record_.set_allocated_event(emptied);
  clear_for_reuse(*emptied);
  if (!record_.MergeFromString(copy_.assign(bytes))) {
    return false;
  }
  // An empty message may be one that the bytes do not have at all; only a fresh parse can tell.
  const pb::Event &parsed = record_.event();
  return !record_.has_event() || (parsed.process().pid() != 0 && parsed.parent().pid() != 0) ||
         parse_record(bytes, record_);
}

bool Reader::accept_record(std::string_view bytes) {
  if (!parse_reusing(bytes)) {
    blocks_.reject_payload("a record does not parse");
    return false;
  }
  if (record_.body_case() == pb::Record::BODY_NOT_SET) {
    blocks_.count_unknown_record();
    return false;
  }
  if (record_.has_checkpoint()) {
    const auto &restated = record_.checkpoint().records();
    if (std::ranges::any_of(restated, &pb::Record::has_checkpoint)) {
      blocks_.reject_payload("a checkpoint holds another");
      return false;
    }
    for (const pb::Record &record : restated) {
      is_news(record);
    }
  }
  is_news(record_);
  return true;
}

bool Reader::accept_spare(std::string_view bytes) {
  if (integrity().gaps == 0) {
    return false;
  }
  pb::Checkpoint &checkpoint = *record_.mutable_checkpoint();
  checkpoint.Clear();
  checkpoint.set_reason("damage");
  pb::Record &spare = *checkpoint.add_records();
  return parse_record(bytes, spare) && !spare.has_checkpoint() && is_news(spare);
}

// Before there were seals, only a file's first checkpoint told.
void Reader::find_origin() {
  if (std::exchange(origin_file_, blocks_.files()) == blocks_.files()) {
    return;
  }
  const std::string &sealed = blocks_.opening().origin();
  const std::string &said = sealed.empty() ? record_.checkpoint().reason() : sealed;
  origin_ =
      said == origin_record || said == origin_incident || said == origin_export ? said : origin_run;
}

const pb::Record *Reader::next() {
  fingerprints_.clear();
  while (true) {
    if (payload_.empty()) {
      const std::optional<std::string_view> payload = blocks_.next();
      if (!payload) {
        return nullptr;
      }
      payload_ = *payload;
      resumed_ = integrity().gaps != 0;
      continue;
    }
    const std::optional<EntryView> entry = take_entry(payload_);
    if (!entry) {
      blocks_.reject_payload("a block's records are malformed");
      payload_ = {};
      continue;
    }
    record_bytes_ = entry->bytes.size();
    switch (entry->type) {
    case Entry::record:
      if (accept_record(entry->bytes)) {
        find_origin();
        return &record_;
      }
      break;
    case Entry::spare:
      if (accept_spare(entry->bytes)) {
        return &record_;
      }
      break;
    case Entry::fingerprint:
      if (fingerprints_.size() < max_fingerprints) {
        fingerprints_.push_back(read_u32(entry->bytes));
      }
      break;
    default:
      blocks_.count_unknown_record();
    }
  }
}

bool Reader::is_being_written() const {
  const Integrity &found = integrity();
  return has_writer_ && !resumed_ && std::ranges::all_of(found.damage, [&](const Damage &damage) {
           return damage.offset + damage.size_bytes >= found.bytes;
         });
}

Result<> Reader::verdict() const {
  const Integrity &found = integrity();
  if (found.damaged_places == 0) {
    return {};
  }
  constexpr std::size_t most_shown = 10;
  const std::size_t shown = std::min(found.damage.size(), most_shown);
  std::string message = name_ + " is damaged; everything readable was delivered";
  for (std::size_t i = 0; i < shown; ++i) {
    message += "\n  " + describe(found.damage[i]);
  }
  if (found.damaged_places > shown) {
    message += "\n  and " + std::to_string(found.damaged_places - shown) + " more places";
  }
  return fail(std::move(message), Status::damaged);
}

} // namespace bulkhead::trace
