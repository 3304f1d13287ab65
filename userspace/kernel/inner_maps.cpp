#include "kernel/inner_maps.hpp"

#include <bpf/bpf.h>

namespace bulkhead::kernel {

MapShape shape_of(const Fd &map) {
  bpf_map_info info{};
  std::uint32_t size = sizeof(info);
  bpf_obj_get_info_by_fd(map.get(), &info, &size);
  return {info.type, info.key_size, info.value_size, info.max_entries, info.map_flags};
}

Result<Fd> InnerMaps::make(std::uint32_t entries) const {
  bpf_map_create_opts options{};
  options.sz = sizeof(options);
  options.map_flags = shape.flags;
  Fd map(bpf_map_create(static_cast<bpf_map_type>(shape.type), name.c_str(), shape.key_bytes,
                        shape.value_bytes, entries, &options));
  return map ? Result<Fd>(std::move(map)) : fail_errno("cannot make room in the map " + name);
}

Result<> InnerMaps::set(std::uint32_t index, const Fd &inner) const {
  const int fd = inner.get();
  if (bpf_map_update_elem(outer->get(), &index, &fd, BPF_ANY) != 0) {
    return fail_errno("cannot add to the map " + name);
  }
  return {};
}

Fd InnerMaps::get(std::uint32_t index) const {
  std::uint32_t id = 0;
  return Fd(bpf_map_lookup_elem(outer->get(), &index, &id) == 0 ? bpf_map_get_fd_by_id(id) : -1);
}

} // namespace bulkhead::kernel
