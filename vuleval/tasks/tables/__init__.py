"""What the tables of every task are made of."""
