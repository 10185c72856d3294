"""Top quarks: their four-vectors and decay products, from an event's jets, leptons and missing momentum."""
