# What `cmake --install`, the .deb and the wheel hold. The programs and libraries find share/opcost from their
# own place, so the folders are fixed and an installation can be moved.
install(TARGETS opcost DESTINATION bin)
install(DIRECTORY models/ DESTINATION share/opcost)

set(docs share/doc/opcost)
install(FILES cmake/package/NOTICE DESTINATION ${docs})
foreach(package libboost-graph-dev libcli11-dev libeigen3-dev libfmt-dev libfp16-dev libonnx-dev libprotobuf-dev
                libjemalloc-dev libjs-chart.js libnanoflann-dev libsqlite3-dev libsqlitecpp-dev libyaml-dev
                libstdc++6 nlohmann-json3-dev rapidjson-dev)
  file(REAL_PATH /usr/share/doc/${package}/copyright terms)
  install(FILES ${terms} DESTINATION ${docs}/licenses RENAME ${package} OPTIONAL)
endforeach()
# Debian's files point to these for the full text.
install(FILES /usr/share/common-licenses/Apache-2.0 /usr/share/common-licenses/GPL-3
              /usr/share/common-licenses/MPL-2.0
        DESTINATION ${docs}/licenses OPTIONAL)

if(TARGET opcost-worker)
  # CMake pads the library path of a program that it installs with an empty entry, which stands for the working
  # directory. So the worker in the build folder is not the one that is installed.
  add_executable(installed-worker tuner/cuda/worker_main.cpp)
  target_link_libraries(installed-worker PRIVATE opcost_cuda)
  set_target_properties(installed-worker PROPERTIES OUTPUT_NAME opcost-worker RUNTIME_OUTPUT_DIRECTORY package)
  if(SKBUILD)
    # NVIDIA's wheels lie beside ours, in site-packages.
    set(rpath $ORIGIN/../../nvidia/cu13/lib $ORIGIN/../../nvidia/cudnn/lib)
  else()
    set_target_properties(installed-worker PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  endif()
  set_property(TARGET installed-worker PROPERTY INSTALL_RPATH ${rpath} /usr/local/cuda/lib64)
  install(TARGETS installed-worker DESTINATION bin)
  file(GLOB terms ${FRONTEND_INCLUDE_DIR}/../nvidia_cudnn_frontend-*.dist-info/licenses/*)
  install(FILES ${terms} DESTINATION ${docs}/licenses/nvidia-cudnn-frontend)
endif()

if(SKBUILD)
  file(GLOB terms ${nanobind_DIR}/../../nanobind-*.dist-info/licenses/LICENSE)
  install(FILES ${terms} DESTINATION ${docs}/licenses RENAME nanobind)
  # Its licence comes only at the head of its source.
  install(FILES ${nanobind_DIR}/../ext/robin_map/include/tsl/robin_growth_policy.h DESTINATION ${docs}/licenses
          RENAME robin-map)
  return()
endif()

include(CMakePackageConfigHelpers)
write_basic_package_version_file(opcostConfigVersion.cmake COMPATIBILITY SameMinorVersion)
configure_file(cmake/package/opcost.pc.in opcost.pc @ONLY)
install(TARGETS opcost_c EXPORT opcost DESTINATION lib)
install(FILES tools/c/opcost.h DESTINATION include)
install(EXPORT opcost NAMESPACE opcost:: FILE opcostConfig.cmake DESTINATION lib/cmake/opcost)
install(FILES ${PROJECT_BINARY_DIR}/opcostConfigVersion.cmake DESTINATION lib/cmake/opcost)
install(FILES ${PROJECT_BINARY_DIR}/opcost.pc DESTINATION lib/pkgconfig)
install(FILES cmake/package/completion.bash DESTINATION share/bash-completion/completions RENAME opcost)
install(FILES README.md DESTINATION ${docs})
install(DIRECTORY docs examples DESTINATION ${docs})

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_MAINTAINER "The opcost project")
set(CPACK_PACKAGE_DESCRIPTION "It holds the opcost command, its GPU worker, the C library and the model zoo.")
# Reading costs needs no CUDA, and NVIDIA's libraries are no packages of Debian's, so they are not depended on.
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
foreach(library ${CUDNN_LIBRARY} ${CUBLASLT_LIBRARY} ${NVRTC_LIBRARY} ${CUDART_LIBRARY})
  cmake_path(GET library PARENT_PATH folder)
  list(APPEND CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ${folder})
endforeach()
include(CPack)
