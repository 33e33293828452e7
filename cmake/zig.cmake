# Cross-compiles with the clang and the system headers that Zig carries (`pip install ziglang`).
# ZIG_TARGET is a triple such as aarch64-macos.11.0, or x86_64-linux-gnu.2.27 for that glibc.
if(NOT ZIG_TARGET MATCHES "^([^-]+)-(linux|macos)")
  message(FATAL_ERROR "set ZIG_TARGET to a triple for Linux or macOS")
endif()
set(CMAKE_SYSTEM_PROCESSOR ${CMAKE_MATCH_1})
set(zig_system ${CMAKE_MATCH_2})
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES ZIG_TARGET ZIG)

if(NOT ZIG)
  execute_process(COMMAND python -c "import ziglang; print(ziglang.__path__[0], end='/zig')"
                  OUTPUT_VARIABLE zig_path COMMAND_ERROR_IS_FATAL ANY)
  set(ZIG ${zig_path} CACHE FILEPATH "The zig command")
endif()
set(CMAKE_C_COMPILER ${ZIG} cc -target ${ZIG_TARGET})
set(CMAKE_C_ARCHIVE_CREATE "\"${ZIG}\" ar qcs <TARGET> <OBJECTS>")
set(CMAKE_C_ARCHIVE_APPEND ${CMAKE_C_ARCHIVE_CREATE})
set(CMAKE_C_ARCHIVE_FINISH "")

# Zig adds debug information and checks unless told not to.
set(CMAKE_C_FLAGS_INIT "-g0 -fno-sanitize=undefined")

if(zig_system STREQUAL linux)
  set(CMAKE_SYSTEM_NAME Linux)
  # Zig's runtime library would replace glibc's memcpy, expl and more with its own. So complex and
  # long double arithmetic come from GCC's.
  execute_process(COMMAND ${CMAKE_SYSTEM_PROCESSOR}-linux-gnu-gcc -print-libgcc-file-name
                  OUTPUT_VARIABLE CMAKE_C_STANDARD_LIBRARIES_INIT OUTPUT_STRIP_TRAILING_WHITESPACE)
  if(NOT CMAKE_C_STANDARD_LIBRARIES_INIT)
    message(FATAL_ERROR "this build needs the libgcc of ${CMAKE_SYSTEM_PROCESSOR}-linux-gnu-gcc")
  endif()
  set(zig_link_flags "-rtlib=none -Wl,-z,defs")
else()
  set(CMAKE_SYSTEM_NAME Darwin)
  set(CMAKE_INSTALL_NAME_TOOL false) # CMake asks for it, but only installing would run it.
  # Zig describes only libSystem to the linker.
  file(WRITE ${CMAKE_BINARY_DIR}/stubs/libiconv.tbd "--- !tapi-tbd
tbd-version: 4
targets: [ arm64-macos ]
install-name: '/usr/lib/libiconv.2.dylib'
exports:
  - targets: [ arm64-macos ]
    symbols: [ _iconv, _iconv_close, _iconv_open ]
...
")
  set(zig_link_flags "-L\"${CMAKE_BINARY_DIR}/stubs\"")
endif()
set(CMAKE_EXE_LINKER_FLAGS_INIT ${zig_link_flags})
set(CMAKE_SHARED_LINKER_FLAGS_INIT ${zig_link_flags})
