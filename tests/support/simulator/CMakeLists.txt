# One library answers to the names of all five. Tests put this folder on LD_LIBRARY_PATH.
add_library(simulator MODULE driver.c)
target_link_libraries(simulator PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
target_compile_options(simulator PRIVATE -fno-sanitize=all) # They cannot follow its coroutines.
foreach(name cuda.so.1 nvrtc.so.13 cublas.so.13 amdhip64.so.7 hiprtc.so.7)
  file(CREATE_LINK libsimulator.so ${CMAKE_CURRENT_BINARY_DIR}/lib${name} SYMBOLIC)
endforeach()
