find_program(BPF_CLANG NAMES clang-19 clang REQUIRED)
set(SYSTEM_HEADERS -I${CMAKE_SYSROOT}/usr/include/${CMAKE_LIBRARY_ARCHITECTURE} --sysroot=${CMAKE_SYSROOT}/)
include(arch/call_numbers.cmake)
foreach(folder IN ITEMS abi abi/reader arch/${ARCH} lib
    events/lifecycle events/exec events/file events/mount events/network events/packet events/process
    events/capability events/scan events)
  add_subdirectory(${folder})
endforeach()

# Every file of every family is part of the one object.
file(GLOB families CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} events/*/*.h)
list(TRANSFORM families REPLACE ".+" "#include \"\\0\"\n")
string(CONCAT families ${families})
file(CONFIGURE OUTPUT ${GENERATED}/events/families.h CONTENT "${families}")

find_program(BPF_STRIP NAMES llvm-strip-19 llvm-strip REQUIRED)
find_program(BPFTOOL NAMES bpftool PATHS /usr/sbin REQUIRED)
set(flags -target bpf -mcpu=v3 -O2 -I${CMAKE_CURRENT_SOURCE_DIR} -I${CMAKE_CURRENT_SOURCE_DIR}/arch/${ARCH}
          -I${GENERATED} ${SYSTEM_HEADERS})
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/bpf_flags CONTENT "${flags};-DTYPED_CASTS=1") # for the linter
set(names sensor typed_sensor) # see lib/basics.h
foreach(name IN LISTS names)
  list(FIND names ${name} typed_casts)
  set(object ${PROJECT_BINARY_DIR}/${name}.bpf.o)
  add_custom_command(
    OUTPUT ${object}
    COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} ${BPF_CLANG} ${flags} -DTYPED_CASTS=${typed_casts} -g
            -Wall -Wextra -Werror -ffile-prefix-map=${PROJECT_SOURCE_DIR}=. -MD -MF ${object}.d
            -c ${CMAKE_CURRENT_SOURCE_DIR}/sensor.bpf.c -o ${object}
    COMMAND ${BPF_STRIP} --strip-debug ${object}
    DEPENDS sensor.bpf.c check_includes
    DEPFILE ${object}.d)
  add_custom_command(
    OUTPUT ${GENERATED}/${name}.skel.h
    COMMAND ${BPFTOOL} gen skeleton ${object} name ${name}_bpf > ${GENERATED}/${name}.skel.h
    DEPENDS ${object})
endforeach()
add_custom_target(skeleton DEPENDS ${GENERATED}/sensor.skel.h ${GENERATED}/typed_sensor.skel.h)
add_dependencies(generated skeleton)
