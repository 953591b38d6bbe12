# Against an installed opcost: cmake -S examples -B examples-build -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 4.4)
project(opcost_examples LANGUAGES C CXX)

if(NOT TARGET opcost::opcost)
  find_package(opcost 0.1 REQUIRED)
endif()

add_executable(pipeline-stages pipeline_stages.cpp)
target_compile_features(pipeline-stages PRIVATE cxx_std_23)
target_link_libraries(pipeline-stages PRIVATE opcost::opcost)

find_path(CUDA_INCLUDE_DIR cuda_runtime_api.h HINTS /usr/local/cuda/include)
find_path(CUDNN_INCLUDE_DIR cudnn_graph.h HINTS /usr/local/cuda/include)
find_library(CUDART_LIBRARY libcudart.so.13 HINTS /usr/local/cuda/lib64)
find_library(CUDNN_LIBRARY libcudnn.so.9 HINTS /usr/local/cuda/lib64)
if(CUDA_INCLUDE_DIR AND CUDNN_INCLUDE_DIR AND CUDART_LIBRARY AND CUDNN_LIBRARY)
  add_executable(rebuild-plan rebuild_plan.c)
  target_compile_features(rebuild-plan PRIVATE c_std_23)
  target_include_directories(rebuild-plan SYSTEM PRIVATE ${CUDA_INCLUDE_DIR} ${CUDNN_INCLUDE_DIR})
  target_link_libraries(rebuild-plan PRIVATE opcost::opcost ${CUDNN_LIBRARY} ${CUDART_LIBRARY})
  # So that LD_LIBRARY_PATH can choose the cuDNN that the plan was measured with.
  target_link_options(rebuild-plan PRIVATE LINKER:--enable-new-dtags)
endif()
