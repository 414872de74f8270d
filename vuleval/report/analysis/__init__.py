"""What a report computes beyond the stored scores."""
