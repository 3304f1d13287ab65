# The libraries, and the headers by which each is known. tools/packages/build-linked.txt lists the
# packages whose code ends up in the binary, for their licence notices.
find_package(PkgConfig REQUIRED)
find_package(Protobuf REQUIRED)
find_package(Threads REQUIRED)

# link_package(NAME PACKAGE [ALSO library...]) makes the target linked_NAME. ALSO has what its
# archive needs and pkg-config leaves out.
function(link_package name package)
  cmake_parse_arguments(arg "" "" ALSO ${ARGN})
  pkg_check_modules(${name} REQUIRED IMPORTED_TARGET ${package})
  add_library(linked_${name} INTERFACE)
  if(BULKHEAD_STATIC)
    set(archives ${${name}_STATIC_LIBRARIES} ${arg_ALSO})
    list(REMOVE_ITEM archives m dl rt pthread) # glibc's
    list(TRANSFORM archives REPLACE ".+" "-l:lib\\0.a")
    target_link_libraries(linked_${name} INTERFACE ${archives})
    target_link_directories(linked_${name} INTERFACE ${${name}_STATIC_LIBRARY_DIRS})
    target_include_directories(linked_${name} SYSTEM INTERFACE ${${name}_INCLUDE_DIRS})
  else()
    target_link_libraries(linked_${name} INTERFACE PkgConfig::${name})
  endif()
endfunction()

function(packaged_library name package)
  cmake_parse_arguments(arg "" "" ALSO ${ARGN})
  link_package(${name} "${package}" ALSO ${arg_ALSO})
  library(${name} HEADERS ${arg_UNPARSED_ARGUMENTS} LINK linked_${name})
endfunction()

# Any folder may use protobuf, fmt and tl::expected.
link_package(protobuf protobuf-lite)
add_library(common INTERFACE)
target_include_directories(common INTERFACE userspace bpf)
target_include_directories(common SYSTEM INTERFACE ${GENERATED})
target_compile_definitions(common INTERFACE FMT_HEADER_ONLY SPDLOG_FMT_EXTERNAL=)
target_link_libraries(common INTERFACE linked_protobuf Threads::Threads)

packaged_library(libbpf libbpf bpf/ sensor.skel.h typed_sensor.skel.h)
packaged_library(libevent "libevent_extra;libevent_core" event2/)
packaged_library(libpsl libpsl libpsl.h ALSO idn2 unistring)
packaged_library(libseccomp libseccomp seccomp.h)
packaged_library(libsodium libsodium sodium.h)
packaged_library(re2 re2 re2/)
packaged_library(sqlite sqlite3 sqlite3.h)
packaged_library(yaml_cpp yaml-cpp yaml-cpp/)
packaged_library(zlib zlib zlib.h)
packaged_library(zstd libzstd zstd.h)

# Headers alone.
library(cli11 HEADERS CLI/)
library(nlohmann_json HEADERS nlohmann/)
library(spdlog HEADERS spdlog/)
library(toml HEADERS toml++/)

# Loaded when they are needed.
library(libcurl HEADERS curl/ LINK ${CMAKE_DL_LIBS})
library(libsystemd HEADERS systemd/ LINK ${CMAKE_DL_LIBS})
