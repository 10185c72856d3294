# cpt after the same further training with and without augmentation, under a wrong jet scale.
datasets:
  tt: {files: tt_small_test.root}
models: [cpt_nominal.onnx, cpt_augmented.onnx]
scan: {jet_scale: [-0.1, -0.05, 0.05, 0.1]}
style:
  energy: 13
  labels:
    tt: '$t\bar{t}$'
