"""The GN1 and GN2 taggers, and the taggers that they are compared with."""
