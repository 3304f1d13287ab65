// Gives a reader's records, each with how far the reader had then got. It can do the reading on
// another thread.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "trace/reader.hpp"

namespace bulkhead::trace {

class ReadAhead {
public:
  struct Step {
    const pb::Record *record = nullptr;      // null at the end
    std::vector<std::uint32_t> fingerprints; // see Reader
    std::uint64_t bytes = 0;
    std::uint64_t files = 0;
    bool has_gap = false;
    bool is_excerpt = false;
  };

  // With a thread, nothing else may use the reader until the end has come.
  ReadAhead(Reader &reader, bool on_thread);
  ReadAhead(const ReadAhead &) = delete;
  ReadAhead &operator=(const ReadAhead &) = delete;
  ~ReadAhead();

  // Valid until the next call, which must not follow the end.
  const Step &next();
  [[nodiscard]] const Step &last() const { return *last_; }

private:
  struct Item {
    Step step;
    pb::Record record;
  };
  struct Batch {
    std::vector<Item> items;
    std::size_t size = 0;
  };

  void read(Step &step);
  bool fill(Batch &batch);
  void fill_batches();
  void take_batch();

  Reader &reader_;
  Step only_;
  const Step *last_ = &only_;
  std::span<const Item> in_hand_;
  std::vector<Batch> batches_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::uint64_t filled_ = 0;
  std::uint64_t taken_ = 0; // the last of them is in hand
  bool stopping_ = false;
  std::thread thread_;
};

} // namespace bulkhead::trace
