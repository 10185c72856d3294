"""The Covariant Particle Transformer, its loss, and the networks that it is compared with."""
