"""The flat arrays that the planner writes and both executors read.

A template is int32: a header, then its terms (d, c, a, b), then its entries (row, column, register), then its
constants' terms. A term adds constant c times register a times register b to register d. The registers are
1, then cos and sin of each angle, then the plain inputs, then what the terms compute, one after another.

Its constants are 1, then its rates, then what their terms compute in the same way, c being the place of a
float64 among the template's numbers. These begin with the places of its rates among those of a job.

An instance, one int64 row, is a template with its own inputs. All instances' registers start the memory.

A plan is int32: a header, its steps, each output's place in the last tensor (−1 for a zero), then tables.
A step computes C[i, j] = Σₖ A[i, k] B[k, j] for a sparse A. Each tensor has two addresses: one that it keeps,
for a pass with gradients, and a brief one that later tensors reuse, for its adjoint or a pass without.
A step's tables are the J offsets at which B[0, j] lies, then A's rows as panels, then its columns.

A panel is up to four entries of a line of A, and of its twin: a line with entries in the same places, or
else the line itself. A row lies in C and its partners in B; a column lies in B and its partners in C.

A plan in stages has no steps of its own: its header, the outputs' places in the last state, its stages, then
their plans and tables. A stage's plan begins with a slice of the state before it, after the registers.
The states lie after all the lanes' memory, one number an entry, and also have a kept and a brief address.
The first state has a source for each entry.
"""

import numpy as np

# NumPy scalars, because Numba would compile a function anew for each Python literal.
KEPT, BRIEF = np.arange(2)
SLICE_LANES = 8

# A template's header.
ANGLES, PLAIN_INPUTS, REGISTERS, CONSTANTS, RATES, TERMS, ENTRIES, CONSTANT_TERMS, TEMPLATE_HEADER = range(9)

# An instance. BUILD and UNBUILD are the addresses of machine code that replaces its terms, or 0.
TEMPLATE_ADDRESS, NUMBERS_ADDRESS, FIRST_REGISTER, FIRST_CONSTANT, FIRST_SOURCE = range(5)
BUILD, UNBUILD, INSTANCE_SIZE = range(5, 8)

# A plan's header. Sizes count numbers a lane, the registers included.
INSTANCES, STEPS, STAGES, OUTPUTS, ALL_REGISTERS, ALL_CONSTANTS, KEPT_SIZE, BRIEF_SIZE, PLAN_HEADER = range(9)

# A program's needs, one int64 row, so that those of a batch are gathered in one call. Sizes count numbers a
# lane, and states those of a job in stages, without gradients and with them.
PLAN_ADDRESS, INSTANCES_ADDRESS, SOURCES_ADDRESS = range(3)
FORWARD_SIZE, GRADIENT_SIZE, FORWARD_STATES, GRADIENT_STATES, NEEDS_SIZE = range(3, 8)

# A stage, and its view of the state before it and after it. A view begins with the state's two addresses.
# OFFSETS has pairs (k, offset), by rising offset: entry k of slice s lies at STARTS[s] + offset. The last
# start is repeated to fill SLICE_LANES.
SLICE_SIZE, SLICE_OFFSETS, SLICE_STARTS, VIEW_SIZE = range(2, 6)
STAGE_PLAN, SLICES, BEFORE = range(3)
AFTER, STAGE_SIZE = BEFORE + VIEW_SIZE, BEFORE + 2 * VIEW_SIZE

# A step. A brief address follows its kept one. A_DENSE is A's size if it is a tensor, 0 if it is a block.
A_KEPT, A_BRIEF, B_KEPT, B_BRIEF, C_KEPT, C_BRIEF, A_DENSE, A_ENTRIES, I_SIZE, J_SIZE = range(10)
OFFSETS, ROW_PANELS, COLUMN_PANELS, TABLES_END = range(10, 14)
# Likewise for its panels. Each is one int64.
FORWARD, BACKWARD, STEP_SIZE = range(14, 20, 2)

# A panel, and each of its COUNT terms. ADDING says that an earlier panel has begun its lines.
COUNT, ADDING, LINE, TWIN_LINE, PANEL_HEADER = range(5)
PARTNER, ENTRY, TWIN_ENTRY, TERM_SIZE = range(4)
