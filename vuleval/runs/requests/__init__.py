"""What a user asks for in one command or call, carried out from its methods to its ensembles and its name."""
