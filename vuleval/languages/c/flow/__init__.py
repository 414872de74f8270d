"""Control flow, control dependence and reaching definitions of one function, from its text alone."""
