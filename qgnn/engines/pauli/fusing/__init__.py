"""From primitives to blocks on one or two wires, multiplied out symbolically."""
