# The shipped top model.
epochs: 18
