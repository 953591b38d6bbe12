# Defines opcost::cuda where CUDA 13 and cuDNN 9 are found. Our kernels are compiled at run time by NVRTC, so
# headers and libraries suffice, from a toolkit or from NVIDIA's Python packages; nvcc is not needed.
set(cuda_roots ${CUDAToolkit_ROOT} ${CUDNN_ROOT})
# For a wheel, the prefixes are the folders where pip has put what the build requires.
foreach(packages ${CMAKE_PREFIX_PATH} ${PROJECT_SOURCE_DIR}/.deps/cuda)
  list(APPEND cuda_roots ${packages}/nvidia/cu13 ${packages}/nvidia/cudnn)
endforeach()
list(APPEND cuda_roots $ENV{CUDA_HOME} /usr/local/cuda)

find_path(CUDA_INCLUDE_DIR cuda_runtime_api.h HINTS ${cuda_roots} PATH_SUFFIXES include)
find_path(CUDNN_INCLUDE_DIR cudnn_graph.h HINTS ${cuda_roots} PATH_SUFFIXES include)
find_library(CUDART_LIBRARY libcudart.so.13 HINTS ${cuda_roots} PATH_SUFFIXES lib64 lib)
find_library(NVRTC_LIBRARY libnvrtc.so.13 HINTS ${cuda_roots} PATH_SUFFIXES lib64 lib)
find_library(CUBLASLT_LIBRARY libcublasLt.so.13 HINTS ${cuda_roots} PATH_SUFFIXES lib64 lib)
find_library(CUDNN_LIBRARY libcudnn.so.9 HINTS ${cuda_roots} PATH_SUFFIXES lib64 lib)

if(CUDA_INCLUDE_DIR AND CUDNN_INCLUDE_DIR AND CUDART_LIBRARY AND NVRTC_LIBRARY AND CUBLASLT_LIBRARY
   AND CUDNN_LIBRARY)
  # cuDNN's header-only frontend builds the attention graphs. Only NVIDIA's Python package has it.
  set(frontend_version 1.36.0)
  set(frontend ${PROJECT_SOURCE_DIR}/.deps/frontend-${frontend_version})
  find_path(FRONTEND_INCLUDE_DIR cudnn_frontend.h HINTS ${frontend}/include)
  if(NOT FRONTEND_INCLUDE_DIR)
    execute_process(COMMAND python3 -m pip install --quiet --no-deps --target ${frontend}
                            nvidia-cudnn-frontend==${frontend_version})
    find_path(FRONTEND_INCLUDE_DIR cudnn_frontend.h HINTS ${frontend}/include REQUIRED)
  endif()

  add_library(opcost::cuda INTERFACE IMPORTED)
  target_include_directories(opcost::cuda INTERFACE ${CUDA_INCLUDE_DIR} ${CUDNN_INCLUDE_DIR})
  target_link_libraries(opcost::cuda INTERFACE ${CUDNN_LIBRARY} ${CUBLASLT_LIBRARY} ${NVRTC_LIBRARY}
                                               ${CUDART_LIBRARY} ${CMAKE_DL_LIBS})
  # Some linkers write an RPATH unless told otherwise, and that would overrule LD_LIBRARY_PATH and so `--cudnn`.
  target_link_options(opcost::cuda INTERFACE LINKER:--enable-new-dtags)
else()
  message(STATUS "CUDA 13 with cuDNN 9 was not found: opcost will read costs but not measure them")
endif()
