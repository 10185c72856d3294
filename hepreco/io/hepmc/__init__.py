"""A generator's own records, in the text formats of HepMC3 and HepMC2, as a stream.

HepMC's library is not used: it would rewrite each event that it passes on, takes a cut-off file for a whole one,
and needs nearly as long to build an event as some generators do.
"""
