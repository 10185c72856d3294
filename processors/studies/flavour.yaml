# The shipped taggers, and gn2 after a short training on one tracker. Ratios are drawn to the last model.
datasets:
  tt: {files: tt_tracks_test.root}
  zprime: {files: zprime_tracks_test.root}
  tt_worn_tracker: {files: tt_worn_tracker_test.root}
models: [gn2, gn1, gn2_short.onnx]
style:
  labels:
    tt: '$t\bar{t}$'
    zprime: "$Z'$"
    tt_worn_tracker: '$t\bar{t}$, worn tracker'
