"""What a solve returns, and what can be said about it."""
