# The High-Luminosity LHC: 200 collisions a crossing, and a tracker out to |eta| = 4.
energy: 14000
tracks: true
detector: {pileup: [200, 200]}
tracker: {max_eta: 4}
