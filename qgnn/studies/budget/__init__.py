"""``qgnn budget``: which noisy locations hurt a trained model, and which help it."""
