find_package(Protobuf CONFIG REQUIRED)
find_package(ONNX REQUIRED)

# ONNX::onnx_proto must stay out: with it, the descriptors register twice and the process aborts.
tenon_module(onnx LINKS ONNX::onnx protobuf::libprotobuf)
tenon_match_libonnx()
