# Each NAME_test.c is one program. All of them share the files in support/.
file(GLOB test_sources CONFIGURE_DEPENDS */*_test.c)
file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${support_sources})
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC redpoll_core)
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  # Lazy binding saves the registers of the real CPU's size, which is too small under Bochs.
  target_link_options(test_support PUBLIC -Wl,-z,now)
endif()

add_custom_target(c_tests)
foreach(source ${test_sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE test_support)
  if(name MATCHES "^pjrt_")
    target_link_libraries(${name} PRIVATE redpoll_adapter)
  endif()
  add_dependencies(c_tests ${name})
  add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
endforeach()

if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  foreach(function rp_malloc rp_calloc rp_free mmap munmap pthread_create)
    target_link_options(pjrt_exhaustion_test PRIVATE -Wl,--wrap=${function})
  endforeach()
endif()

if(REDPOLL_SANITIZE MATCHES fuzzer-no-link)
  add_executable(fuzzer fuzz/fuzzer.c fuzz/tokens.c support/fuzz_targets.c)
  target_include_directories(fuzzer PRIVATE .)
  target_link_libraries(fuzzer PRIVATE redpoll_core -fsanitize=fuzzer)
endif()

add_executable(schedule_bench ${PROJECT_SOURCE_DIR}/bench/schedule.c)
target_link_libraries(schedule_bench PRIVATE test_support)

# A sample of each of these runs again on AVX-512, under Bochs if this CPU lacks it. The number is
# the share, as REDPOLL_TEST_ONE_IN. Sanitizers object to the way that memory travels there.
function(add_avx512_test name one_in)
  add_test(NAME ${name}_avx512 COMMAND ${name} --emulate WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${name}_avx512 PROPERTIES SKIP_RETURN_CODE 77
                       ENVIRONMENT REDPOLL_TEST_ONE_IN=${one_in})
endfunction()
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64 AND NOT REDPOLL_SANITIZE AND NOT CMAKE_CROSSCOMPILING)
  add_avx512_test(random_loops_test 10)
  add_avx512_test(random_programs_test 8)
  add_avx512_test(elements_test 50)
endif()

# Random programs on each GPU platform; without an argument, on CUDA. PoCL is not for sanitizers.
add_subdirectory(support/simulator simulator)
add_dependencies(gpu_programs_test simulator)
function(add_gpu_test platform)
  add_test(NAME gpu_programs_test_${platform} COMMAND gpu_programs_test ${platform})
  set_tests_properties(gpu_programs_test_${platform} PROPERTIES SKIP_RETURN_CODE 77)
endfunction()
add_gpu_test(rocm)
set_tests_properties(gpu_programs_test gpu_programs_test_rocm PROPERTIES
                     ENVIRONMENT LD_LIBRARY_PATH=${CMAKE_CURRENT_BINARY_DIR}/simulator)
if(NOT REDPOLL_SANITIZE)
  add_gpu_test(opencl)
endif()

add_subdirectory(ffi)

# For the tests of `redpoll reduce`.
add_library(faulty_plugin MODULE support/plugins/faulty.c)
target_include_directories(faulty_plugin PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(faulty_plugin PRIVATE ${CMAKE_DL_LIBS})

# For tests/cross.
add_executable(run_programs cross/run_programs.c)
target_link_libraries(run_programs PRIVATE test_support)
file(WRITE ${PROJECT_BINARY_DIR}/emulator.txt "${CMAKE_CROSSCOMPILING_EMULATOR}")
