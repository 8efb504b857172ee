target_compile_definitions(onnx_test PRIVATE TENON_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
