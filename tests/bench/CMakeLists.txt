add_executable(bench_operations operations.cpp)
target_link_options(bench_operations PRIVATE -s)
find_package(benchmark REQUIRED)
add_executable(bench_stages stages.cpp)
target_link_libraries(bench_stages PRIVATE everything benchmark::benchmark_main)
set(floor ${PROJECT_BINARY_DIR}/floor.bpf.o)
add_custom_command(
  OUTPUT ${floor}
  COMMAND ${BPF_CLANG} -target bpf -O2 -g -Wall -Werror -c ${CMAKE_CURRENT_SOURCE_DIR}/floor.bpf.c -o ${floor}
  DEPENDS floor.bpf.c)
add_custom_target(bench_floor ALL DEPENDS ${floor})
