# Architectures and sizes of training sample, each with a short training.
datasets:
  ttH: {files: ttH_particle_test.root}
models:
  - gcn_200k.onnx
  - deep_sets_200k.onnx
  - covariant_2k.onnx
  - covariant_10k.onnx
  - covariant_50k.onnx
  - covariant_200k.onnx
  - non_covariant_2k.onnx
  - non_covariant_10k.onnx
  - non_covariant_50k.onnx
  - non_covariant_200k.onnx
