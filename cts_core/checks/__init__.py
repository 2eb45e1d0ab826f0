"""What a column is like, and whether another sample of it is on the same scale."""
