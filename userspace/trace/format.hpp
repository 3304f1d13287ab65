// The bytes of a trace file. docs/traces.md describes them for other tools.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace bulkhead::trace {

inline constexpr std::string_view file_magic = "\x89"
                                               "BHTRC\r\n";
inline constexpr std::string_view block_magic = "\xb7"
                                                "BLK";
inline constexpr std::uint16_t format_major = 1;
inline constexpr std::uint16_t format_minor = 3;
inline constexpr std::uint16_t first_sealed_minor = 3;
inline constexpr std::size_t file_header_bytes = 16;
inline constexpr std::size_t block_header_bytes = 36;

// The limit on a block, compressed or not. Writers aim at the smaller figure.
inline constexpr std::size_t max_block_bytes = 32 << 20;
inline constexpr std::size_t usual_block_bytes = 64 << 10;
inline constexpr std::size_t max_record_bytes = 24 << 20;

// A block's payload is a run of length-delimited protobuf fields with these numbers.
enum class Entry : std::uint8_t {
  record = 1,
  fingerprint = 2, // of an alert that the live sensor raised on the preceding record
  spare = 3,       // a copy of an earlier record, used only if a block has been lost
};

struct FileHeader {
  std::uint16_t major = 0;
  std::uint16_t minor = 0;
  bool intact = false;
};

// The checksum detects damage. The two sums say where a single wrong byte is, and what it was.
struct PayloadCheck {
  std::uint32_t crc = 0;
  std::uint32_t sum = 0;
  std::uint32_t weighted_sum = 0;
};

struct BlockHeader {
  std::uint32_t file_id = 0; // random, so that text from a sandbox cannot pose as a block
  std::uint32_t sequence = 0;
  std::uint32_t stored_bytes = 0; // 0 marks the end of the file
  std::uint32_t raw_bytes = 0;
  PayloadCheck check = {};
};

std::uint32_t checksum(std::string_view bytes, std::uint32_t so_far = 0);

std::string encode_file_header(std::uint16_t minor = format_minor);
std::optional<FileHeader> decode_file_header(std::string_view bytes);

std::string encode_block_header(const BlockHeader &header);
std::optional<BlockHeader> decode_block_header(std::string_view bytes);
PayloadCheck check_of(std::string_view payload);

// Each corrects one wrong byte in place and returns its position, or changes nothing.
std::optional<std::size_t> repair_block_header(std::span<char> bytes);
std::optional<std::size_t> repair_payload(std::span<char> payload, const PayloadCheck &expected);

void append_entry(std::string &payload, Entry type, std::string_view bytes);
void append_fingerprint(std::string &payload, std::uint32_t fingerprint);

struct EntryView {
  Entry type;
  std::string_view bytes;
};

// Takes the first entry off `payload`. Empty if it is malformed.
std::optional<EntryView> take_entry(std::string_view &payload);

void append_u32(std::string &out, std::uint32_t value);
std::uint32_t read_u32(std::string_view bytes);

} // namespace bulkhead::trace
