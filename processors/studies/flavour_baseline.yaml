# gn2, and deep sets that were trained on the same samples.
datasets:
  tt: {files: tt_tracks_test.root}
models: [gn2, deep_sets.onnx]
style:
  labels:
    tt: '$t\bar{t}$'
