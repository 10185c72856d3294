# A tracker that is worse than any that `vary_tracker` draws, in each of these settings.
tracks: true
detector: {pileup: [120, 160]}
tracker:
  hit_efficiency: 0.92
  efficiency: [0.8, 0.8]
  d0_resolution: [1.7, 1.7]
  z0_resolution: [1.7, 1.7]
  pull_width: 1.4
  tail_fractions: [0.14, 0.018]
  fake_rate: 0.025
  interaction_rate: 0.025
