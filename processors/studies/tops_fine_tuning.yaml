# On another detector: cpt as it is, cpt fine-tuned on 20,000 events, and a network that saw nothing but those.
datasets:
  tt: {files: tt_coarse_test.root}
models: [cpt, fine_tuned.onnx, from_nothing.onnx]
