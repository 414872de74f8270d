"""Everything that knows how C and C++ are spelled. Methods take their patterns from here."""
