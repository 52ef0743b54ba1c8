"""What a model's checkpoint holds, and opening it safely."""
