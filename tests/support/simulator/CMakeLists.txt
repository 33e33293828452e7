# One library answers to all these names. Tests put this folder on LD_LIBRARY_PATH.
add_library(simulator MODULE driver.c blas.c fft.c solver.c)
target_link_libraries(simulator PRIVATE Threads::Threads m ${CMAKE_DL_LIBS})
target_compile_options(simulator PRIVATE -fno-sanitize=all) # They cannot follow its coroutines.
foreach(name cuda.so.1 nvrtc.so.13 cublas.so.13 cusolver.so.12 cufft.so.12 amdhip64.so.7
             hiprtc.so.7)
  file(CREATE_LINK libsimulator.so ${CMAKE_CURRENT_BINARY_DIR}/lib${name} SYMBOLIC)
endforeach()
