"""The networks, and what each needs to predict and to learn."""
