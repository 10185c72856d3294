# The pseudo-data is 1,500 simulated events, which is what this luminosity gives.
luminosity: 1.8
datasets:
  tt: {files: tt.root, cross_section: 833.3}
  pseudo_data: {files: pseudo_data.root, data: true}
jet_variations:
  jes: {scale: 0.03}
style:
  energy: 13
  labels: {tt: '$t\bar{t}$'}
