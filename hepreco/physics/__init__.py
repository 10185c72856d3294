"""Selection, truth and systematic variations: arrays in, arrays out."""
