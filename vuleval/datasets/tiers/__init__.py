"""How far each vulnerable label can be trusted, from git and advisories alone."""
