"""Top-quark reconstruction with ONNX models, from NanoAOD files to paper plots."""
