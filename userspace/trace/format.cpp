#include "trace/format.hpp"

#include <zlib.h>

#include "base/delimited.hpp"

namespace bulkhead::trace {
namespace {

constexpr unsigned length_delimited = 2;

// True if the last four bytes are the checksum of the rest.
bool is_sealed(std::string_view bytes) {
  const std::size_t body_bytes = bytes.size() - sizeof(std::uint32_t);
  return checksum(bytes.substr(0, body_bytes)) == read_u32(bytes.substr(body_bytes));
}

} // namespace

void append_u32(std::string &out, std::uint32_t value) {
  for (unsigned shift = 0; shift < 32; shift += 8) {
    out.push_back(static_cast<char>(value >> shift));
  }
}

std::uint32_t read_u32(std::string_view bytes) {
  std::uint32_t value = 0;
  for (std::size_t i = 0; i < sizeof value && i < bytes.size(); ++i) {
    value |= std::uint32_t{static_cast<unsigned char>(bytes[i])} << (8 * i);
  }
  return value;
}

std::uint32_t checksum(std::string_view bytes, std::uint32_t so_far) {
  // zlib takes a null pointer, which an empty view may hold, as a request to start again.
  return bytes.empty() ? so_far
                       : static_cast<std::uint32_t>(crc32_z(
                             so_far, reinterpret_cast<const Bytef *>(bytes.data()), bytes.size()));
}

std::string encode_file_header(std::uint16_t minor) {
  std::string out(file_magic);
  append_u32(out, format_major | std::uint32_t{minor} << 16);
  append_u32(out, checksum(out));
  return out;
}

std::optional<FileHeader> decode_file_header(std::string_view bytes) {
  if (bytes.size() < file_header_bytes || !bytes.starts_with(file_magic)) {
    return std::nullopt;
  }
  const std::uint32_t version = read_u32(bytes.substr(file_magic.size()));
  return FileHeader{.major = static_cast<std::uint16_t>(version),
                    .minor = static_cast<std::uint16_t>(version >> 16),
                    .intact = is_sealed(bytes.substr(0, file_header_bytes))};
}

std::string encode_block_header(const BlockHeader &header) {
  std::string out(block_magic);
  for (const std::uint32_t word :
       {header.file_id, header.sequence, header.stored_bytes, header.raw_bytes, header.check.crc,
        header.check.sum, header.check.weighted_sum}) {
    append_u32(out, word);
  }
  append_u32(out, checksum(out));
  return out;
}

std::optional<BlockHeader> decode_block_header(std::string_view bytes) {
  if (bytes.size() < block_header_bytes || !bytes.starts_with(block_magic) ||
      !is_sealed(bytes.substr(0, block_header_bytes))) {
    return std::nullopt;
  }
  const auto word = [bytes](std::size_t index) { return read_u32(bytes.substr(4 * index)); };
  return BlockHeader{.file_id = word(1),
                     .sequence = word(2),
                     .stored_bytes = word(3),
                     .raw_bytes = word(4),
                     .check = {.crc = word(5), .sum = word(6), .weighted_sum = word(7)}};
}

PayloadCheck check_of(std::string_view payload) {
  PayloadCheck check{.crc = checksum(payload)};
  std::uint32_t weight = 0;
  for (const char byte : payload) {
    check.sum += static_cast<unsigned char>(byte);
    check.weighted_sum += ++weight * static_cast<unsigned char>(byte);
  }
  return check;
}

std::optional<std::size_t> repair_block_header(std::span<char> bytes) {
  if (bytes.size() < block_header_bytes) {
    return std::nullopt;
  }
  for (std::size_t at = 0; at < block_header_bytes; ++at) {
    const char found = bytes[at];
    for (unsigned flipped = 1; flipped < 256; ++flipped) {
      bytes[at] = static_cast<char>(static_cast<unsigned char>(found) ^ flipped);
      if (decode_block_header({bytes.data(), bytes.size()})) {
        return at;
      }
    }
    bytes[at] = found;
  }
  return std::nullopt;
}

std::optional<std::size_t> repair_payload(std::span<char> payload, const PayloadCheck &expected) {
  // Past the first 8 MiB, one byte's effect need not fit 31 bits. The checksum then says no.
  const std::string_view view(payload.data(), payload.size());
  const PayloadCheck found = check_of(view);
  const std::int64_t change = static_cast<std::int32_t>(expected.sum - found.sum);
  const std::int64_t moment = static_cast<std::int32_t>(expected.weighted_sum - found.weighted_sum);
  if (change == 0 || moment / change < 1 ||
      moment / change > static_cast<std::int64_t>(payload.size())) {
    return std::nullopt;
  }
  const auto at = static_cast<std::size_t>(moment / change - 1);
  const char wrong = payload[at];
  payload[at] = static_cast<char>(wrong + change);
  if (checksum(view) == expected.crc) {
    return at;
  }
  payload[at] = wrong;
  return std::nullopt;
}

void append_entry(std::string &payload, Entry type, std::string_view bytes) {
  payload.push_back(static_cast<char>(static_cast<unsigned>(type) << 3 | length_delimited));
  append_delimited(payload, bytes);
}

void append_fingerprint(std::string &payload, std::uint32_t fingerprint) {
  std::string bytes;
  append_u32(bytes, fingerprint);
  append_entry(payload, Entry::fingerprint, bytes);
}

std::optional<EntryView> take_entry(std::string_view &payload) {
  if (payload.empty() || (static_cast<unsigned char>(payload[0]) & 0x87) != length_delimited) {
    return std::nullopt;
  }
  std::string_view rest = payload.substr(1);
  const std::optional<std::string_view> bytes = take_delimited(rest);
  if (!bytes) {
    return std::nullopt;
  }
  const EntryView entry{static_cast<Entry>(payload[0] >> 3), *bytes};
  payload = rest;
  return entry;
}

} // namespace bulkhead::trace
