# The repeats give each event its true probability of passing, and so the best possible filter.
skim: {repeats: 400}
