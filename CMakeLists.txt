cmake_minimum_required(VERSION 3.20)
project(redpoll VERSION 0.1.0 LANGUAGES C)

option(REDPOLL_WERROR "Treat warnings as errors" OFF)
option(REDPOLL_TESTS "Build the C tests" OFF)
set(REDPOLL_SANITIZE "" CACHE STRING "Value for -fsanitize=, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_FLAGS_RELEASE "-O2")
set(CMAKE_C_FLAGS_SANITIZE "-O1")
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# A contraction by the C compiler would make results depend on that compiler.
add_compile_options(-ffp-contract=off -Wall -Wextra -Wshadow -Wstrict-prototypes
                    -Wmissing-prototypes -Wvla -Wno-missing-field-initializers)
add_compile_definitions(_GNU_SOURCE RP_VERSION="${PROJECT_VERSION}")
if(APPLE)
  add_compile_definitions(_REENTRANT) # For lgammal_r.
endif()
if(REDPOLL_WERROR)
  add_compile_options(-Werror)
endif()
if(REDPOLL_SANITIZE)
  add_compile_options(-g -fsanitize=${REDPOLL_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${REDPOLL_SANITIZE})
endif()

find_package(Threads REQUIRED)

# All that an object file from `redpoll compile` needs.
file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS src/*.c)
set(runtime_sources ${core_sources})
list(FILTER runtime_sources INCLUDE REGEX "/src/(base|target|routines|runtime|aot)/[^/]*$")
add_library(redpoll_runtime STATIC ${runtime_sources})
target_include_directories(redpoll_runtime PUBLIC src)
target_link_libraries(redpoll_runtime PUBLIC Threads::Threads m ${CMAKE_DL_LIBS})

list(REMOVE_ITEM core_sources ${runtime_sources})
list(FILTER core_sources EXCLUDE REGEX "/src/(pjrt|pjrt/gpu|cli)/[^/]*$")
add_library(redpoll_core STATIC ${core_sources})
target_link_libraries(redpoll_core PUBLIC redpoll_runtime)
if(APPLE) # Elsewhere it is part of the C library.
  target_link_libraries(redpoll_core PUBLIC iconv)
endif()

# The plugin is never unloaded, because its threads outlive any client.
file(GLOB plugin_sources CONFIGURE_DEPENDS src/pjrt/*.c)
add_library(redpoll_adapter OBJECT ${plugin_sources})
target_link_libraries(redpoll_adapter PUBLIC redpoll_core)
function(add_plugin name)
  add_library(${name} SHARED ${ARGN})
  target_link_libraries(${name} PRIVATE redpoll_adapter)
  set(exports ${PROJECT_SOURCE_DIR}/src/pjrt/exports.map)
  if(APPLE)
    # The same exports. The file keeps its name too, so that nothing has to look for two.
    file(STRINGS ${exports} globals REGEX "global:")
    string(REPLACE "global:" "" globals "${globals}")
    string(REGEX MATCHALL "[A-Za-z_]+" symbols "${globals}")
    list(TRANSFORM symbols PREPEND "LINKER:-exported_symbol,_")
    target_link_options(${name} PRIVATE ${symbols})
    set_target_properties(${name} PROPERTIES SUFFIX .so)
  else()
    target_link_options(${name} PRIVATE -Wl,--version-script=${exports} -Wl,-z,nodelete)
  endif()
  set_target_properties(${name} PROPERTIES LINK_DEPENDS ${exports})
  set(plugins ${plugins} ${name} PARENT_SCOPE)
endfunction()
add_plugin(redpoll_pjrt)
foreach(platform cuda rocm opencl)
  add_plugin(redpoll_pjrt_${platform} src/pjrt/gpu/plugin.c)
  target_compile_definitions(redpoll_pjrt_${platform} PRIVATE RP_DRIVER=rp_${platform}_driver)
endforeach()
add_custom_target(plugins DEPENDS ${plugins})

file(GLOB command_sources CONFIGURE_DEPENDS src/cli/*.c)
if(NOT APPLE) # It writes ELF, and watches its children in a way that only Linux has.
  set(command redpoll)
  add_executable(redpoll ${command_sources})
  target_link_libraries(redpoll PRIVATE redpoll_core)
endif()

include(cmake/install.cmake)

if(REDPOLL_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
