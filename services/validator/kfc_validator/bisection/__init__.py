"""What a bisection asks of the validator: its commits, and what one of them does."""
