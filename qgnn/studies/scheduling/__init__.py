"""From settings to trials, and from trials to stacks that keep the workers busy."""
