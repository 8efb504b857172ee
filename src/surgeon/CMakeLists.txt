find_package(Protobuf CONFIG REQUIRED)
find_package(ONNX REQUIRED)

tenon_module(surgeon LINKS ONNX::onnx protobuf::libprotobuf)
tenon_match_libonnx()
