if(SKBUILD)
  install(TARGETS ${plugins} redpoll_runtime DESTINATION jax_plugins/redpoll)
  install(TARGETS redpoll RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR})
  install(FILES python/redpoll_mpiexec.pth DESTINATION .)
  return()
endif()

include(GNUInstallDirs)
install(TARGETS ${plugins} redpoll_runtime redpoll)

# The files find the prefix from their own place, so `cmake --install --prefix` works.
file(RELATIVE_PATH pkgconfig_to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
string(REGEX REPLACE "/$" "" pkgconfig_to_prefix ${pkgconfig_to_prefix})
set(pkgconfig_libdir "\${prefix}")
cmake_path(APPEND pkgconfig_libdir ${CMAKE_INSTALL_LIBDIR})

function(install_pkgconfig package description libraries)
  configure_file(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/redpoll.pc.in ${package}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${package}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

install_pkgconfig(redpoll "A PJRT plugin that compiles StableHLO for CPUs" "-lredpoll_pjrt")
install_pkgconfig(redpoll-runtime "The runtime of object files from redpoll compile"
                  "-lredpoll_runtime -lm -lpthread -ldl")
