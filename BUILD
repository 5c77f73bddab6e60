# The public targets.
