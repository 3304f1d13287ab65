#include "trace/read_ahead.hpp"

namespace bulkhead::trace {
namespace {

constexpr std::size_t batches_ahead = 8;
constexpr std::size_t batch_records = 256;
constexpr std::size_t batch_bytes = 128 << 10;

} // namespace

ReadAhead::ReadAhead(Reader &reader, bool on_thread) : reader_(reader) {
  if (on_thread) {
    batches_.resize(batches_ahead);
    thread_ = std::thread([this] { fill_batches(); });
  }
}

ReadAhead::~ReadAhead() {
  if (thread_.joinable()) {
    {
      const std::scoped_lock lock(mutex_);
      stopping_ = true;
    }
    changed_.notify_one();
    thread_.join();
  }
}

void ReadAhead::read(Step &step) {
  step.record = reader_.next();
  step.fingerprints.assign(reader_.fingerprints().begin(), reader_.fingerprints().end());
  step.bytes = reader_.integrity().bytes;
  step.files = reader_.blocks().files();
  step.has_gap = reader_.integrity().gaps != 0;
  step.is_excerpt = reader_.is_excerpt();
}

// False once it holds the end.
bool ReadAhead::fill(Batch &batch) {
  batch.items.resize(batch_records);
  batch.size = 0;
  for (std::size_t bytes = 0; batch.size < batch_records && bytes < batch_bytes;) {
    Item &item = batch.items[batch.size++];
    read(item.step);
    if (item.step.record == nullptr) {
      return false;
    }
    bytes += reader_.exchange_record(item.record);
    item.step.record = &item.record;
  }
  // A message keeps the memory of the largest record that it has held.
  if (batch.size < batch_records) {
    batch.items.resize(batch.size);
  }
  return true;
}

void ReadAhead::fill_batches() {
  for (bool goes_on = true; goes_on;) {
    goes_on = fill(batches_[filled_ % batches_ahead]);
    std::unique_lock lock(mutex_);
    ++filled_;
    changed_.notify_one();
    // Waking is dear, so once all are full it waits until half are free.
    if (filled_ - taken_ + 1 >= batches_ahead) {
      changed_.wait(lock, [this] { return stopping_ || filled_ - taken_ <= batches_ahead / 2; });
    }
    goes_on = goes_on && !stopping_;
  }
}

void ReadAhead::take_batch() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return filled_ > taken_; });
  const Batch &batch = batches_[taken_++ % batches_ahead];
  in_hand_ = std::span(batch.items).first(batch.size);
  if (filled_ - taken_ == batches_ahead / 2) {
    changed_.notify_one();
  }
}

const ReadAhead::Step &ReadAhead::next() {
  if (!thread_.joinable()) {
    read(only_);
    return only_;
  }
  if (in_hand_.empty()) {
    take_batch();
  }
  last_ = &in_hand_.front().step;
  in_hand_ = in_hand_.subspan(1);
  return *last_;
}

} // namespace bulkhead::trace
