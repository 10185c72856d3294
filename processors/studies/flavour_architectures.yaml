# Networks that had the same samples and a quarter of an hour each. Ratios are drawn to the last model.
datasets:
  tt: {files: tt_tracks_test.root}
  zprime: {files: zprime_tracks_test.root}
  tt_other_shower: {files: tt_other_shower_test.root}
  tt_hl_lhc: {files: tt_hl_lhc_test.root}
models: [gn2_short.onnx, gn1, gn2_no_aux.onnx, likelihood.onnx, deep_sets_short.onnx]
style:
  labels:
    tt: '$t\bar{t}$'
    zprime: "$Z'$"
    tt_other_shower: '$t\bar{t}$, tune 4C'
    tt_hl_lhc: '$t\bar{t}$, 200 collisions'
