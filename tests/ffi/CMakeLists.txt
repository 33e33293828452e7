# Built here so that the warnings and linters reach it.
add_executable(user_data ${PROJECT_SOURCE_DIR}/examples/user_data.c)
target_include_directories(user_data PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(user_data PRIVATE ${CMAKE_DL_LIBS})

# The handlers that the FFI tests load. Without jaxlib or a C++ compiler, those tests skip.
find_program(CXX_PROGRAM c++)
execute_process(COMMAND python3 -c "import jaxlib; print(jaxlib.__path__[0], end='')"
                OUTPUT_VARIABLE jaxlib ERROR_QUIET)
if(NOT CXX_PROGRAM OR NOT EXISTS "${jaxlib}/include/xla/ffi/api/ffi.h")
  return()
endif()

set(library ${CMAKE_CURRENT_BINARY_DIR}/libhandlers.so)
if(REDPOLL_SANITIZE)
  set(sanitize -fsanitize=${REDPOLL_SANITIZE})
endif()
add_custom_command(OUTPUT ${library} DEPENDS handlers.cc ${jaxlib}/include/xla/ffi/api/ffi.h
                   COMMAND ${CXX_PROGRAM} -std=c++17 -shared -fPIC -pthread ${sanitize}
                           -isystem ${jaxlib}/include ${CMAKE_CURRENT_SOURCE_DIR}/handlers.cc
                           -o ${library})
add_custom_target(ffi_handlers DEPENDS ${library})
add_dependencies(pjrt_ffi_test ffi_handlers)
target_compile_definitions(pjrt_ffi_test PRIVATE HANDLERS_PATH="${library}")
