"""The flat arrays that ``staging`` writes and the kernel reads.

Each amplitude of a state is a vector of real parts and one of imaginary parts, with a lane for each job.

CNOTs move nothing. Each wire has a *flip*, which is XORed into an index to flip the wire, and a *sign*,
whose parity with an index is the wire's bit. A CNOT only XORs these among its wires.

A stage is a run of operations whose flips span few enough indices to stay in the cache. It copies each such
block of the state out, runs the operations on it and copies it back.

A *walk* visits the 2ᵏ XORs of k masks. It is stored as k + 1 strides, of which the n-th move takes the one
numbered by n's trailing zeros.
"""

# A plan's header. Stages and operations follow it, then their numbers. Sizes count vectors.
WIDTH, STAGES, OPERATIONS, BLOCK_SIZE, MATRICES_SIZE, TABLE_SIZE, WIDEST, HEADER = range(8)

# A stage. Unless it is of the whole state, its walks go through a block, and through the blocks.
FIRST, END, BITS, INNER_WALK, OUTER_WALK, STAGE_SIZE = range(6)

# An operation. At NUMBERS lie the wires' flips within a block, their signs, then the walk over the rest.
# Its COUNT factors begin at FACTOR. At MATRICES lie its matrix, inverse, adjoint and what the gradient sums.
KIND, WIRES, NUMBERS, FACTOR, COUNT, MATRICES, OPERATION_SIZE = range(7)
TURN, DENSE, VARYING, MEASURE = range(4)
# A measurement's numbers are its wires, its table's walk as the state's index counts up, then COUNT pairs
# (output, place). A varying matrix's FACTOR is its place among a job's values, with its inverse after it.

# A factor, as float64: a rotation's axis and source, or 0 and the number of a channel.
AXIS, POSITION, SCALE, OFFSET, FACTOR_SIZE = range(5)
