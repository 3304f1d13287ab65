// The records of a trace, in order, in bounded memory. Damage does not stop it: check `integrity()`
// or `verdict()` at the end.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <google/protobuf/stubs/logging.h>

#include "base/fd.hpp"
#include "base/result.hpp"
#include "schema/record.pb.h"
#include "trace/block_reader.hpp"

namespace bulkhead::trace {

class Reader {
public:
  // "-" is standard input. Fails if this is not a trace, or is of a newer major version.
  static Result<std::unique_ptr<Reader>> open(const std::string &path);
  static Result<std::unique_ptr<Reader>> from_file(Fd file, const std::string &name);
  // `bytes` must outlive the reader.
  static Result<std::unique_ptr<Reader>> from_memory(std::string_view bytes);

  Reader(ByteSource source, std::string name, std::uint64_t size_bytes);

  // Null at the end. The record is valid until the next call. After a lost block, what is known
  // about the missing state comes as Checkpoint records with the reason "damage".
  const pb::Record *next();
  // Takes that record, and leaves a spent one to be parsed into. Returns its size in the trace.
  std::size_t exchange_record(pb::Record &spent) {
    record_.Swap(&spent);
    return record_bytes_;
  }

  // Fingerprints of the alerts that the live sensor raised on the record *before* the last
  // `next()`.
  [[nodiscard]] std::span<const std::uint32_t> fingerprints() const { return fingerprints_; }
  [[nodiscard]] const Integrity &integrity() const { return blocks_.integrity(); }
  // An error with Status::damaged that locates the damage, if there has been any.
  Result<> verdict() const;
  // A sensor had the file open when this was made, and all that is wrong is that it has no end.
  [[nodiscard]] bool is_being_written() const;
  [[nodiscard]] BlockReader &blocks() { return blocks_; }
  // Of the file that the last record is in: one of the origins in seal.hpp.
  [[nodiscard]] const std::string &origin() const { return origin_; }
  [[nodiscard]] bool is_excerpt() const { return origin_ != origin_run; }
  // True once a record has been read beyond a lost block.
  [[nodiscard]] bool has_resumed() const { return resumed_; }
  [[nodiscard]] const std::string &name() const { return name_; }
  // 0 for a pipe.
  [[nodiscard]] std::uint64_t size_bytes() const { return size_bytes_; }

private:
  bool parse_reusing(std::string_view bytes);
  bool accept_record(std::string_view bytes);
  bool accept_spare(std::string_view bytes);
  bool is_news(const pb::Record &record);
  void find_origin();

  google::protobuf::LogSilencer quiet_; // a record that does not parse is reported as damage
  BlockReader blocks_;
  std::string name_;
  std::uint64_t size_bytes_;
  std::string_view payload_;
  pb::Record record_;
  std::size_t record_bytes_ = 0;
  std::string copy_;
  std::vector<std::uint32_t> fingerprints_;
  std::uint32_t policy_checksum_ = 0;
  std::string run_id_;
  std::string origin_ = origin_run;
  std::uint64_t origin_file_ = 0;
  bool resumed_ = false;
  bool has_writer_ = false;
};

} // namespace bulkhead::trace
